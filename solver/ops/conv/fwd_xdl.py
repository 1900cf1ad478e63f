"""The XDL forward convolution, for every GPU with matrix cores. It has two special cases.

With one input channel to a group, as in a depthwise convolution, NumGroupsToMerge puts several
groups in one GEMM. That multiplies M and N by their number and keeps only the diagonal of the
result, but lets the image be loaded in vectors that run across groups, along dimension 1.

With channels first, a 1x1 filter of stride 1, and the image loaded along dimension 1, nothing is
transposed. CK exchanges A with B instead, so that the output's vectors run along the pixels. The
output stage then sees M and N exchanged.
"""

from dataclasses import replace
from math import prod

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import gridwise_pipeline, xdl
from cktune.solver.kernels.matrix.block_transfer import K1, ROWS, Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.matrix.waves import Side
from cktune.solver.model.parameter import Parameter, is_power_of_two
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Complaint, Kind, derived
from cktune.solver.model.signature import Signature
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import conv, forward_transposes, large_tensors
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_fwd_multiple_abd_xdl_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_multiple_d_xdl_cshuffle.hpp"
MERGE = "NumGroupsToMerge"

a, b = Copy(0, "AK1", any_extra=True), Copy(1, "BK1", any_extra=True)
shuffle = Shuffle(xdl.TILE, "CDEBlockTransfer")


@derived("problem", MERGE)
def gemm(problem: Problem, merged: int) -> Mnk:
    m, n, k = problem.gemm
    return Mnk(m * merged, n * merged, k)


@derived("signature", a.dim, MERGE)
def is_exchanged(signature: ConvSignature, dim: int, merged: int) -> bool:
    is_plain_gemm = signature.specialization == "Filter1x1Stride1Pad0"
    return signature.is_channels_first and is_plain_gemm and (dim, merged) == (ROWS, 1)


@derived("signature", is_exchanged)
def is_transposed(signature: ConvSignature, exchanged: bool) -> bool:
    return signature.is_channels_first and not exchanged


@derived("problem", a.dim, MERGE, is_exchanged)
def image_run(problem: Conv, dim: int, merged: int, exchanged: bool) -> tuple[int, str]:
    if exchanged:
        return prod(problem.input), "the input's pixels"
    return (merged, MERGE) if dim == ROWS else (problem.C, "C")


@derived("problem", MERGE, is_exchanged)
def output_run(problem: Conv, merged: int, exchanged: bool) -> tuple[int, str]:
    return (prod(problem.output), "the output's pixels") if exchanged else (problem.K, "K")


@derived(output_run, MERGE, is_exchanged, "signature")
def output_alignment(
    run: tuple[int, str], merged: int, exchanged: bool, signature: ConvSignature
) -> int:
    return 1 if merged > 1 or (exchanged and signature.elementwise != "PassThrough") else run[0]


@derived(xdl.sides, is_exchanged)
def output_sides(sides: tuple[Side, Side], exchanged: bool) -> tuple[Side, ...]:
    return sides[::-1] if exchanged else sides


a.run, a.alignment = image_run, derived(image_run)(lambda run: run[0])
shuffle.sides, shuffle.run, shuffle.alignment = output_sides, output_run, output_alignment
kernel = Kernel(xdl.TILE, (a, b), shuffle, GRIDWISE, gemm, ideal_mode=lambda *_: {MERGE: 1})
rules = kernel.rules
xdl.add_rules(rules)
conv.add_problem_rules(rules, GRIDWISE, gemm)
common.add_whole_tiles(rules, "K", GRIDWISE)
large_tensors.add_batch_rule(rules, conv.TRANSFORM)
forward_transposes.add(
    kernel, (CHANNELS_FIRST, forward_transposes.WEIGHTS_LAST), is_transposed, DEVICE_OP
)
b.require_dimension(rules, DEVICE_OP)


@rules.add(Kind.TEMPLATE, "a-load-along", [a.dim, "signature"], DEVICE_OP)
def _(dim: int, signature: ConvSignature) -> Complaint:
    """Loads of the image run along the channels, dimension 2, or along dimension 1. The latter is
    not for GNHWC."""
    legal = (K1,) if signature.layout.startswith("G") else (ROWS, K1)
    return dim not in legal and f"{a.dim} is {dim}, not {' or '.join(map(str, legal))}"


across_groups = rules.where([a.dim, is_exchanged], lambda dim, swap: dim == ROWS and not swap)


@across_groups.add(Kind.TEMPLATE, "a-load-across-groups", [a.load, MERGE], conv.TRANSFORM)
def _(vector: int, merged: int) -> Complaint:
    """A load along dimension 1 runs across merged groups, so its length divides their number. CK
    checks it only against G, and computes garbage."""
    return merged % vector != 0 and (
        f"{a.load}={vector} runs along dimension 1, and does not divide {MERGE}={merged}"
    )


merging = rules.where([MERGE], lambda merged: merged > 1)


@merging.add(Kind.TEMPLATE, "merge-count", [MERGE, "signature"], conv.TRANSFORM)
def _(merged: int, signature: ConvSignature) -> Complaint:
    """The merged groups are a power of two up to 64, and the layout is not GNHWC."""
    if signature.layout.startswith("G"):
        return f"groups cannot be merged in {signature.layout}"
    return not (is_power_of_two(merged) and merged <= 64) and (
        f"{MERGE} is {merged}, not a power of two up to 64"
    )


@merging.add(Kind.TEMPLATE, "merge-stores", [shuffle.store], conv.TRANSFORM)
def _(vector: int) -> Complaint:
    """With merged groups, outputs are stored singly, because a row holds mostly elements off the
    diagonal. CK does not check this, and computes garbage."""
    return vector > 1 and f"with merged groups, {shuffle.store} is 1, not {vector}"


@merging.add(Kind.PROBLEM, "merge-groups", [MERGE, "problem"], DEVICE_OP)
def _(merged: int, problem: Conv) -> Complaint:
    """Merged groups have one input channel each, and their number divides G."""
    return (problem.C > 1 or problem.G % merged != 0) and (
        f"{MERGE}={merged} needs C=1 and to divide G, but C={problem.C} and G={problem.G}"
    )


exchanging = rules.where([is_exchanged], bool)


@exchanging.add(Kind.TEMPLATE, "exchanged-bias", [shuffle.store, "signature"], conv.TRANSFORM)
def _(vector: int, signature: ConvSignature) -> Complaint:
    """With A and B exchanged, a bias would be loaded in vectors along the pixels, where it does
    not change. So the vectors have one element."""
    return (signature.elementwise != "PassThrough" and vector > 1) and (
        f"with {signature.elementwise} and A and B exchanged, {shuffle.store} is 1, not {vector}"
    )


xdl.add_exchange_rule(exchanging, DEVICE_OP)


@rules.add(Kind.ADVICE, "special-cases", [a.dim, MERGE, is_exchanged, "problem"])
def _(dim: int, merged: int, exchanged: bool, problem: Conv) -> Complaint:
    """The image is loaded along dimension 1 exactly where groups are merged or A and B are
    exchanged, and only depthwise groups are merged."""
    can_merge = problem.C == 1 and problem.G % merged == 0
    return (
        (dim == ROWS) != (merged > 1 or exchanged) or (merged > 1 and not can_merge)
    ) and "no gain"


def _signature(problem: Problem) -> Signature:
    is_depthwise_3x3 = isinstance(problem, Conv) and problem.C == 1 and set(problem.filter) == {3}
    signature = problem.signature
    return replace(signature, specialization="Filter3x3") if is_depthwise_3x3 else signature


FAMILY = kernel.family(
    gridwise_pipeline.add(kernel, has_version=False),
    name="xdl",
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle",
    header=DEVICE_OP,
    introduction=(f"{__doc__}\n{conv.AS_GEMM}", xdl.__doc__, forward_transposes.__doc__),
    short_form=ConvSignature(),
    stock=(conv.STOCK + "*_xdl_instance.hpp", conv.STOCK + "*_xdl_merged_groups_instance.hpp"),
    fixed=conv.FIXED,
    optional=("AComputeDataType", "BComputeDataType", "LoopSched", MERGE),
    more=(Parameter(MERGE, "Groups in one GEMM.", (1, 2, 4, 8, 16, 32), 64),),
    signature=_signature,
)
