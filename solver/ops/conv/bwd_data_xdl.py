"""The XDL backward-data convolution, for every GPU with matrix cores. One launch holds the GEMMs of
up to 32 phases."""

from math import gcd

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import split_k
from cktune.solver.kernels.common import Run
from cktune.solver.kernels.matrix import gridwise_pipeline, xdl
from cktune.solver.kernels.matrix.block_transfer import K1, Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.type_support import TypeSupport
from cktune.solver.model.rules import Complaint, RuleBook, derived
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import backward, backward_transposes, channels_first
from cktune.solver.ops.conv.shared.backward_transposes import Cap
from cktune.solver.ops.conv.shared.channels_first import input_pixels, is_exchanged, output_pixels
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_bwd_data_multiple_d_xdl_cshuffle_v1.hpp"
GRIDWISE = "gridwise_gemm_multiple_d_xdl_cshuffle.hpp"
CAPS = (
    Cap("In", "The longest load of the gradient's transpose.", 0, lambda p: [output_pixels(p)]),
    Cap("Out", "The longest store of the result's transpose.", 0, lambda p: [input_pixels(p)]),
)
is_transposed = channels_first.is_transposed(is_exchanged)


@derived("problem", is_exchanged)
def gradient_run(problem: Conv, exchanged: bool) -> Run:
    return output_pixels(problem) if exchanged else (problem.K, "K")


@derived("problem", is_exchanged)
def result_run(problem: Conv, exchanged: bool) -> Run:
    return input_pixels(problem) if exchanged else (problem.C, "C")


@derived(result_run, is_transposed, "problem")
def result_alignment(run: Run, transposed: bool, problem: Conv) -> int:
    return gcd(run[0], problem.G * problem.K) if transposed else run[0]


a, b = Copy(0, "AK1", any_extra=True, own_run=gradient_run), Copy(1, "BK1", any_extra=True)
shuffle = Shuffle(
    xdl.TILE,
    "CDEBlockTransfer",
    result_run,
    result_alignment,
    channels_first.widest_alignment,
    is_exchanged,
)
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=xdl.TILE,
    copies=(a, b),
    shuffle=shuffle,
    loop=gridwise_pipeline.loop(has_version=False),
    grid=split_k.GRID,
    types=TypeSupport(converts=True, has_pairs=True),
    other_bytes=channels_first.transposed_bytes(is_transposed),
    least_other_bytes=channels_first.least_transposed_bytes,
)
rules = RuleBook(
    channels_first.one_type_rule(DEVICE_OP),
    backward.data_rules(kernel, split="KBatch"),
    backward_transposes.transpose_rules(kernel, is_transposed, CAPS),
    channels_first.exchange_rule(is_exchanged, DEVICE_OP),
)
transposing, split = rules.where([is_transposed]), rules.where([split_k.is_split])
split.include(split_k.atomics_rules(shuffle.store, DEVICE_OP))


@rules.template("a-load-along", [a.dim, is_exchanged], DEVICE_OP)
def _(dim: int, exchanged: bool) -> Complaint:
    """Loads of A run along the channels, dimension 2, unless A and B are exchanged."""
    return (dim != K1 and not exchanged) and f"{a.dim} is {dim}, not 2"


@rules.template("epilogue-layout", ["signature"], DEVICE_OP)
def _(signature: ConvSignature) -> Complaint:
    """With channels first there is no epilogue."""
    return (signature.is_channels_first and signature.elementwise != "PassThrough") and (
        "with channels first, backward data has no bias and no residual"
    )


@transposing.problem("transposed-channels", [shuffle.store, "problem"], DEVICE_OP)
def _(vector: int, problem: Conv) -> Complaint:
    """The result's vector also stores the transposed gradient, and so divides G x K."""
    channels = problem.G * problem.K
    return channels % vector != 0 and f"{shuffle.store}={vector} does not divide G x K={channels}"


@split.target("split-allowed", ["signature", "target"], DEVICE_OP)
def _(signature: ConvSignature, target: Target) -> Complaint:
    """K is split only with MFMA, and with no epilogue."""
    return (target.wave != 64 or signature.elementwise != "PassThrough") and (
        f"KBatch must be 1 on {target.name} with the epilogue {signature.elementwise}"
    )


FAMILY = kernel.family(
    rules,
    name="xdl",
    op="conv-bwd-data",
    device_op="DeviceGroupedConvBwdDataMultipleD_Xdl_CShuffle_v1",
    introduction=(
        f"{__doc__}\n{backward.DATA_AS_GEMM}",
        *(backward_transposes.__doc__, channels_first.__doc__),
    ),
    stock=(backward.DATA_STOCK + "*_xdl_instance.hpp",),
    compute_default="ADataType",
    fixed=(*backward.DATA_FIXED, "DoPadGemmM", "DoPadGemmN"),
    optional=("LoopSched", "AComputeType", "BComputeType", *(cap.parameter.name for cap in CAPS)),
    with_shuffle=tuple(cap.parameter for cap in CAPS),
    short_form=backward.short_form("bwd_data"),
)
