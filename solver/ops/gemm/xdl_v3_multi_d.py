"""The XDL V3 GEMM with row-wise scales or a bias. AITER's `gemm_a8w8` runs on this op."""

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import split_k
from cktune.solver.kernels.matrix import blockwise_pipeline, swizzle, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.type_support import ANY_WIDE_OUTPUT
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import d_tensors, shared

DEVICE_OP = "device_gemm_multiple_d_xdl_cshuffle_v3.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v3_multi_d.hpp"

tile = xdl.long_tile(xdl.V3_PACKING)
a, b = Copy(0, "AK1", routing=swizzle.multi_d_route), Copy(1, "BK1", routing=swizzle.multi_d_route)
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=tile,
    copies=(a, b),
    shuffle=d_tensors.shuffle(tile),
    loop=blockwise_pipeline.loop(blockwise_pipeline.XDL_PIPELINES),
    grid=split_k.GRID,
    checks_dim=False,
    types=ANY_WIDE_OUTPUT,
)
# The rules that hold for a batch too.
kernel_rules = RuleBook(
    xdl.v3_rules(),
    shared.inputs_rule(GRIDWISE, ("none", "rowwise")),
    shared.atomic_length(kernel),
    *(swizzle.along_k_rules(copy, GRIDWISE) for copy in (a, b)),
    *(swizzle.transposed_rules(copy, xdl.readers(copy.operand), GRIDWISE) for copy in (a, b)),
    *(blockwise_pipeline.loads_to_schedule(copy, copy.load) for copy in (a, b)),
)


@kernel_rules.template("one-bias", ["KBatch", "signature"], GRIDWISE)
def _(split: int, signature: Signature) -> Complaint:
    """With a bias, K is not split. Every share would run the epilogue, and add the bias again."""
    return (split > 1 and signature.elementwise != "PassThrough") and (
        f"KBatch={split} would add the bias {split} times"
    )


@kernel_rules.advice("forced-padding", [a.extra, "target"])
def _(extra: int, target: Target) -> Complaint:
    """On gfx950 CK pads LDS by one row whatever the parameters say, so proposals set the padding
    that CK uses."""
    return (target.matrix == "gfx950" and extra != 1) and "a duplicate"


FAMILY = d_tensors.v3_family(
    kernel,
    RuleBook(shared.one_gemm(DEVICE_OP), kernel_rules),
    name="xdl-v3-multi-d",
    device_op="DeviceGemmMultiD_Xdl_CShuffle_V3",
    introduction=(__doc__, swizzle.__doc__),
    stock=(shared.STOCK + "gemm_multiply_multiply/*/*.hpp",),
    fixed=d_tensors.fixed("ADataType", "BDataType"),
    optional=d_tensors.XDL_OPTIONAL,
    is_meant_for=shared.meant_for("biased", "rowwise"),
    short_form=d_tensors.ROWWISE,
)
