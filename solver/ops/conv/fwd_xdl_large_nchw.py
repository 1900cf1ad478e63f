"""The XDL forward convolution for channels-first tensors beyond 2 GiB, as video models have. CK's
own transposes end at 2 GiB, so a header defines this op from two of CK's. `DeviceElementwiseImpl`
transposes the input and the weights into a workspace, piece by piece and element by element. The op
of `xdl-large` convolves there, and the output is transposed back. Channels last saves that work.

cktune proposes this family only when asked for by name, or where no other family can take the
problem."""

from dataclasses import replace
from math import prod

from cktune.solver.kernels import common
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.conv import fwd_xdl_large as large
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, layout_name
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import channels_first, conv
from cktune.solver.ops.conv.signature import ConvSignature

_TRANSPOSE = "device_elementwise_dynamic_vector_dims_impl.hpp"
_LONGEST_LINE = 2**26  # bytes, as in transposed_conv.hpp

kernel = replace(large.kernel, other_bytes=channels_first.transposed_bytes(channels_first.applies))
rules = RuleBook(large.any_layout_rules, common.no_epilogue(large.DEVICE_OP))


@rules.template("channels-first", ["signature"], _TRANSPOSE)
def _(signature: ConvSignature) -> Complaint:
    """The convolution is 2D or 3D, and channels are first in input, weight and output."""
    known = [layout_name(CHANNELS_FIRST, ndim) for ndim in (2, 3)]
    return signature.layout not in known and (
        f"the layout is {signature.layout}, not {' or '.join(known)}"
    )


@rules.problem("transposes-fit-32-bits", ["problem"], _TRANSPOSE)
def _(problem: Conv) -> Complaint:
    """One channel of an image is at most 64 MiB, so that 32-bit offsets reach a transpose's
    tile."""
    size = max(prod(problem.input), prod(problem.output)) * problem.signature.size
    return size > _LONGEST_LINE and f"one channel of an image is {size:,} bytes, more than 64 MiB"


FAMILY = kernel.family(
    rules,
    name="xdl-large-nchw",
    op="conv-fwd",
    device_op="TransposedConvFwd_Large_Tensor",
    namespace="cktune",
    definition="transposed_conv.hpp",
    introduction=[f"{__doc__}\n\n{conv.AS_GEMM}"],
    short_form=ConvSignature(layout=CHANNELS_FIRST),
    stock=(),
    compute_default="ADataType",
    fixed=conv.FIXED,
    optional=large.FAMILY.optional,
    is_fallback=True,
    is_meant_for=lambda problem: problem.layout.startswith("NGC"),
)
