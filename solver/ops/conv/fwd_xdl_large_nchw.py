"""The XDL forward convolution for channels-first tensors beyond 2 GiB, as video models have. CK's
own transposes end at 2 GiB, so a header defines this op from two of CK's. `DeviceElementwiseImpl`
transposes the input and the weights into a workspace, piece by piece and element by element. The op
of `xdl-large` convolves there, and the output is transposed back, which also applies the epilogue.
Channels last saves the transposes.

cktune proposes this family only when asked for by name, or where no other family can take the
problem."""

from dataclasses import replace

from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.conv import fwd_xdl_large as large
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, layout_name
from cktune.solver.ops.conv.shared import channels_first, conv
from cktune.solver.ops.conv.signature import ConvSignature

kernel = replace(large.kernel, other_bytes=channels_first.transposed_bytes(channels_first.applies))
rules = RuleBook(large.any_layout_rules)


@rules.template("channels-first", ["signature"], large.DEVICE_OP)
def _(signature: ConvSignature) -> Complaint:
    """The convolution is 2D or 3D, and channels are first in input, weight and output."""
    known = [layout_name(CHANNELS_FIRST, ndim) for ndim in (2, 3)]
    return signature.layout not in known and (
        f"the layout is {signature.layout}, not {' or '.join(known)}"
    )


FAMILY = kernel.family(
    rules,
    name="xdl-large-nchw",
    op="conv-fwd",
    device_op="TransposedConvFwd_Large_Tensor",
    namespace="cktune",
    definition=("transposition.hpp", "transposed_conv.hpp"),
    introduction=[f"{__doc__}\n\n{conv.AS_GEMM}"],
    short_form=ConvSignature(layout=CHANNELS_FIRST),
    stock=(),
    compute_default="ADataType",
    fixed=conv.FIXED,
    optional=large.FAMILY.optional,
    is_fallback=True,
    is_meant_for=lambda problem: problem.layout.startswith("NGC"),
)
