"""The XDL backward-data convolution, for every GPU with matrix cores. One launch holds the GEMMs of
up to 32 phases.

With channels first, a 1x1 filter of stride 1, and A loaded along dimension 1, nothing is
transposed. CK exchanges A with B instead, so that the result's vectors run along the pixels. The
output stage then sees M and N exchanged.
"""

from math import gcd, prod

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import split_k
from cktune.solver.kernels.matrix import gridwise_pipeline, xdl
from cktune.solver.kernels.matrix.block_transfer import K1, ROWS, Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.matrix.waves import Side
from cktune.solver.model.rules import Complaint, Kind, derived
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import backward, backward_transposes, conv
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_bwd_data_multiple_d_xdl_cshuffle_v1.hpp"
GRIDWISE = "gridwise_gemm_multiple_d_xdl_cshuffle.hpp"

a, b = Copy(0, "AK1", any_extra=True), Copy(1, "BK1", any_extra=True)
shuffle = Shuffle(xdl.TILE, "CDEBlockTransfer")


@derived("signature", a.dim)
def is_exchanged(signature: ConvSignature, dim: int) -> bool:
    is_plain_gemm = signature.specialization == "Filter1x1Stride1Pad0"
    return signature.is_channels_first and is_plain_gemm and dim == ROWS


@derived("signature", is_exchanged)
def is_transposed(signature: ConvSignature, exchanged: bool) -> bool:
    return signature.is_channels_first and not exchanged


@derived("problem", is_exchanged)
def gradient_run(problem: Conv, exchanged: bool) -> tuple[int, str]:
    return (prod(problem.output), "the output's pixels") if exchanged else (problem.K, "K")


@derived("problem", is_exchanged)
def result_run(problem: Conv, exchanged: bool) -> tuple[int, str]:
    return (prod(problem.input), "the input's pixels") if exchanged else (problem.C, "C")


@derived(result_run, is_transposed, "problem")
def result_alignment(run: tuple[int, str], transposed: bool, problem: Conv) -> int:
    return gcd(run[0], problem.G * problem.K) if transposed else run[0]


@derived(xdl.sides, is_exchanged)
def result_sides(sides: tuple[Side, Side], exchanged: bool) -> tuple[Side, ...]:
    return sides[::-1] if exchanged else sides


a.run, a.alignment = gradient_run, derived(gradient_run)(lambda run: run[0])
shuffle.sides, shuffle.run, shuffle.alignment = result_sides, result_run, result_alignment
kernel = Kernel(xdl.TILE, (a, b), shuffle, GRIDWISE)
rules = kernel.rules
xdl.add_rules(rules)
conv.add_problem_rules(rules, GRIDWISE)
split_k.shorten(kernel)
backward_transposes.add(kernel, is_transposed, DEVICE_OP)
b.require_dimension(rules, DEVICE_OP)
loop = gridwise_pipeline.add(kernel, has_version=False)
backward.add_data_rules(rules, loop.stages, "KBatch", DEVICE_OP)


@rules.add(Kind.TEMPLATE, "a-load-along", [a.dim, is_exchanged], DEVICE_OP)
def _(dim: int, exchanged: bool) -> Complaint:
    """Loads of A run along the channels, dimension 2, unless A and B are exchanged."""
    return (dim != K1 and not exchanged) and f"{a.dim} is {dim}, not 2"


@rules.add(Kind.TEMPLATE, "epilogue-layout", ["signature"], DEVICE_OP)
def _(signature: ConvSignature) -> Complaint:
    """With channels first there is no epilogue."""
    return (signature.is_channels_first and signature.elementwise != "PassThrough") and (
        "with channels first, backward data has no bias and no residual"
    )


exchanging, transposing = (rules.where([each], bool) for each in (is_exchanged, is_transposed))
xdl.add_exchange_rule(exchanging, DEVICE_OP)


@transposing.add(Kind.PROBLEM, "transposed-channels", [shuffle.store, "problem"], DEVICE_OP)
def _(vector: int, problem: Conv) -> Complaint:
    """The result's vector also stores the transposed gradient, and so divides G x K."""
    channels = problem.G * problem.K
    return channels % vector != 0 and f"{shuffle.store}={vector} does not divide G x K={channels}"


split = rules.where(["KBatch"], lambda count: count > 1)
split_k.add_atomics_rules(split, shuffle.store, DEVICE_OP)


@split.add(Kind.TARGET, "split-allowed", ["signature", "target"], DEVICE_OP)
def _(signature: ConvSignature, target: Target) -> Complaint:
    """K is split only with MFMA, and with no epilogue."""
    return (target.wave != 64 or signature.elementwise != "PassThrough") and (
        f"KBatch must be 1 on {target.name} with the epilogue {signature.elementwise}"
    )


CAPS = tuple(
    backward_transposes.vector_cap(
        kernel, is_transposed, f"MaxTransposeTransfer{name}ScalarPerVector", meaning, 0, runs
    )
    for name, meaning, runs in (
        (
            "In",
            "The longest load of the gradient's transpose.",
            lambda problem: {"the output's pixels": prod(problem.output)},
        ),
        (
            "Out",
            "The longest store of the result's transpose.",
            lambda problem: {"the input's pixels": prod(problem.input)},
        ),
    )
)
FAMILY = kernel.family(
    loop,
    name="xdl",
    op="conv-bwd-data",
    device_op="DeviceGroupedConvBwdDataMultipleD_Xdl_CShuffle_v1",
    header=DEVICE_OP,
    introduction=(
        f"{__doc__}\n{backward.DATA_AS_GEMM}",
        *(xdl.__doc__, backward_transposes.__doc__, split_k.__doc__),
    ),
    stock=(backward.DATA_STOCK + "*_xdl_instance.hpp",),
    fixed=(*backward.DATA_FIXED, "DoPadGemmM", "DoPadGemmN"),
    optional=("LoopSched", "AComputeType", "BComputeType", *(cap.name for cap in CAPS)),
    with_shuffle=CAPS,
    more=(split_k.K_BATCH,),
    short_form=backward.short_form("bwd_data"),
)
