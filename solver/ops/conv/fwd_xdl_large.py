"""The XDL forward convolution for images beyond 2 GiB. It halves an image until 32-bit offsets
reach all of each piece, and computes the pieces in one launch. cktune proposes it by name, or where
no other family can take the problem."""

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import gridwise_pipeline, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.matrix.waves import Side
from cktune.solver.model.rules import Complaint, Kind
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import conv, large_tensors
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_fwd_multiple_d_xdl_large_tensor_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_multiple_d_xdl_cshuffle.hpp"

kernel = Kernel(
    xdl.TILE,
    (Copy(0, "AK1", any_extra=True), Copy(1, "BK1", any_extra=True)),
    Shuffle(xdl.TILE, "CDEBlockTransfer"),
    GRIDWISE,
)
rules = kernel.rules
xdl.add_rules(rules)
conv.add_channels_last_rule(rules, DEVICE_OP)
conv.add_problem_rules(rules, GRIDWISE)
common.add_whole_tiles(rules, "K", GRIDWISE)
for copy in kernel.copies:
    copy.require_dimension(rules, DEVICE_OP)


@rules.add(Kind.TEMPLATE, "repeats-n", ["NXdlPerWave", xdl.sides], DEVICE_OP)
def _(repeats: int, sides: tuple[Side, Side]) -> Complaint:
    """Unlike the other XDL ops, this one takes NXdlPerWave at its word. If that is not what the
    GPU's wave size makes it, CK calls the problem supported, and the kernel does nothing."""
    return repeats != sides[1].repeats and (
        f"NXdlPerWave is {repeats}, but with this GPU's waves it is {sides[1].repeats}"
    )


@rules.add(Kind.TEMPLATE, "filter-3x3", ["signature"], DEVICE_OP)
def _(signature: ConvSignature) -> Complaint:
    """Filter3x3 is not for GNHWC."""
    return (signature.specialization == "Filter3x3" and signature.layout.startswith("G")) and (
        f"Filter3x3 is not for {signature.layout}"
    )


@rules.add(Kind.PROBLEM, "no-bias", ["problem"], DEVICE_OP)
def _(problem: Conv) -> Complaint:
    """The epilogue's tensor has the output's strides, so it can be a residual but not a bias."""
    return problem.epilogue.startswith("bias") and "the large-tensor convolution has no bias"


def _fits(tile_m: int, problem: Conv) -> Complaint:
    """At most 15 cuts bring each piece of the input, and of the output with its padded rows, down
    to 2 GiB. The weights are at most that, and so is a whole tensor in GNHWC."""
    if problem.layout.startswith("G"):
        return conv.oversize(problem, problem.N, tile_m)
    pieces = large_tensors.pieces(problem)
    if pieces is None:
        return f"{large_tensors.MOST_CUTS} cuts do not bring an image down to 2 GiB"
    return next(filter(None, (conv.oversize(piece, piece.N, tile_m) for piece in pieces)), False)


rules.add(Kind.PROBLEM, "offsets-fit-32-bits", ("MPerBlock", "problem"), conv.TRANSFORM)(_fits)
rules.add(Kind.PROBLEM, "offsets-fit-32-bits", ["problem"], conv.TRANSFORM)(lambda p: _fits(1, p))

FAMILY = kernel.family(
    gridwise_pipeline.add(kernel, has_version=False),
    name="xdl-large",
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdMultipleD_Xdl_CShuffle_Large_Tensor",
    header=DEVICE_OP,
    introduction=(f"{__doc__}\n\n{conv.AS_GEMM}", xdl.__doc__),
    short_form=ConvSignature(),
    stock=(conv.STOCK + "*_xdl_large_tensor_instance.hpp",),
    fixed=conv.FIXED,
    optional=("AComputeDataType", "BComputeDataType", "LoopSched"),
    is_fallback=True,
)
