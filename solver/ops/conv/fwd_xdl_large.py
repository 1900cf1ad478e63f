"""The XDL forward convolution for images beyond 2 GiB. The op halves an image until 32-bit offsets
reach all of each piece, and computes the pieces in one launch. cktune proposes this family only
when asked for by name, or where no other family can take the problem."""

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import gridwise_pipeline, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.matrix.waves import Sides
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import conv, large_tensors
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_fwd_multiple_d_xdl_large_tensor_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_multiple_d_xdl_cshuffle.hpp"

kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=xdl.TILE,
    copies=(Copy(0, "AK1", any_extra=True), Copy(1, "BK1", any_extra=True, has_dense_k=True)),
    shuffle=Shuffle(xdl.TILE, "CDEBlockTransfer"),
    loop=gridwise_pipeline.loop(has_version=False),
)
any_layout_rules = RuleBook(
    conv.problem_rules("MNK", GRIDWISE),
    common.offsets_fit(large_tensors.fits_in_pieces, conv.TRANSFORM),
)


@any_layout_rules.template("repeats-n", ["NXdlPerWave", xdl.sides], DEVICE_OP)
def _(repeats: int, sides: Sides) -> Complaint:
    """Unlike the other XDL ops, this op uses NXdlPerWave as given. If the value is not the one that
    follows from the GPU's wave size, CK calls the problem supported, and the kernel does
    nothing."""
    return repeats != sides[1].repeats and (
        f"NXdlPerWave is {repeats}, but with this GPU's waves it is {sides[1].repeats}"
    )


rules = RuleBook(conv.channels_last(DEVICE_OP), any_layout_rules)


@rules.template("filter-3x3", ["signature"], DEVICE_OP)
def _(signature: ConvSignature) -> Complaint:
    """Filter3x3 is not for GNHWC."""
    return (signature.specialization == "Filter3x3" and signature.layout.startswith("G")) and (
        f"Filter3x3 is not for {signature.layout}"
    )


@rules.problem("no-bias", ["problem"], DEVICE_OP)
def _(problem: Conv) -> Complaint:
    """The epilogue's tensor has the output's strides, so that tensor can be a residual but not a
    bias."""
    return problem.epilogue.startswith("bias") and "the large-tensor convolution has no bias"


FAMILY = kernel.family(
    rules,
    name="xdl-large",
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdMultipleD_Xdl_CShuffle_Large_Tensor",
    introduction=[f"{__doc__}\n\n{conv.AS_GEMM}"],
    short_form=ConvSignature(),
    stock=(conv.STOCK + "*_xdl_large_tensor_instance.hpp",),
    compute_default="ADataType",
    fixed=conv.FIXED,
    optional=(*conv.COMPUTE_TYPES, "LoopSched"),
    is_fallback=True,
)
