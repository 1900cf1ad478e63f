"""The XDL forward convolution, for every GPU with matrix cores.

With one input channel to a group, as in a depthwise convolution, NumGroupsToMerge puts several
groups in one GEMM. Merging multiplies M and N by the number of groups and keeps only the diagonal
of the result, but lets the image be loaded in vectors that run across groups, along dimension 1.
"""

from dataclasses import replace

from cktune.solver.kernels import common
from cktune.solver.kernels.common import Grid, Run
from cktune.solver.kernels.matrix import gridwise_pipeline, xdl
from cktune.solver.kernels.matrix.block_transfer import K1, ROWS, Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.type_support import WIDE_FLOATS, TypeSupport
from cktune.solver.model.element_types import FLOAT8
from cktune.solver.model.parameter import Parameter, is_power_of_two
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Complaint, RuleBook, derived
from cktune.solver.model.signature import Signature
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import channels_first, conv, forward_transposes, large_tensors
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_fwd_multiple_abd_xdl_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_multiple_d_xdl_cshuffle.hpp"
MERGE = "NumGroupsToMerge"


@derived("problem", MERGE)
def gemm(problem: Problem, merged: int) -> Mnk:
    m, n, k = problem.gemm
    return Mnk(m * merged, n * merged, k)


@derived(channels_first.is_exchanged, MERGE)
def is_exchanged(if_unmerged: bool, merged: int) -> bool:
    return if_unmerged and merged == 1


is_transposed = channels_first.is_transposed(is_exchanged)


@derived("problem", channels_first.A_DIM, MERGE, is_exchanged)
def image_run(problem: Conv, dim: int, merged: int, exchanged: bool) -> Run:
    if exchanged:
        return channels_first.input_pixels(problem)
    return (merged, MERGE) if dim == ROWS else (problem.C, "C")


@derived("problem", is_exchanged)
def output_run(problem: Conv, exchanged: bool) -> Run:
    return channels_first.output_pixels(problem) if exchanged else (problem.K, "K")


@derived(output_run, MERGE, is_exchanged, "signature")
def output_alignment(run: Run, merged: int, exchanged: bool, signature: ConvSignature) -> int:
    return 1 if merged > 1 or (exchanged and signature.elementwise != "PassThrough") else run[0]


a = Copy(0, "AK1", any_extra=True, own_run=image_run)
b = Copy(1, "BK1", any_extra=True, has_dense_k=True)
alignment = forward_transposes.store_alignment(output_alignment, is_transposed)
shuffle = Shuffle(
    xdl.TILE,
    "CDEBlockTransfer",
    output_run,
    alignment,
    channels_first.widest_alignment,
    is_exchanged,
)
groups = Parameter(MERGE, "Groups in one GEMM.", (1, 2, 4, 8, 16, 32), 64)
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=xdl.TILE,
    copies=(a, b),
    shuffle=shuffle,
    loop=gridwise_pipeline.loop(has_version=False),
    grid=Grid(gemm, (groups,), ideal=lambda *_: {MERGE: 1}),
    types=TypeSupport(
        b_differs=True, converts=True, has_pairs=True, outputs=(*WIDE_FLOATS, *FLOAT8)
    ),
    other_bytes=channels_first.transposed_bytes(is_transposed),
    least_other_bytes=channels_first.least_transposed_bytes,
)
rules = RuleBook(
    channels_first.one_type_rule(DEVICE_OP),
    conv.problem_rules("MN", GRIDWISE, gemm),
    common.whole_tiles("K", GRIDWISE),
    common.offsets_fit(large_tensors.fits_in_launches, conv.TRANSFORM),
    channels_first.layout_rule(channels_first.LAYOUTS, DEVICE_OP),
    forward_transposes.transpose_rules(shuffle, is_transposed, DEVICE_OP),
    channels_first.exchange_rule(is_exchanged, DEVICE_OP),
)
across_groups = rules.where([a.dim, is_exchanged], lambda dim, swap: dim == ROWS and not swap)
merging, exchanging = rules.where([MERGE], lambda merged: merged > 1), rules.where([is_exchanged])


@rules.template("a-load-along", [a.dim, "signature"], DEVICE_OP)
def _(dim: int, signature: ConvSignature) -> Complaint:
    """Loads of the image run along the channels, dimension 2, or along dimension 1. GNHWC allows
    only dimension 2."""
    legal = (K1,) if signature.layout.startswith("G") else (ROWS, K1)
    return dim not in legal and f"{a.dim} is {dim}, not {' or '.join(map(str, legal))}"


@across_groups.template("a-load-across-groups", [a.load, MERGE], conv.TRANSFORM)
def _(vector: int, merged: int) -> Complaint:
    """A load along dimension 1 runs across merged groups, so the load's length divides the number
    of merged groups. CK checks the length only against G, and computes garbage."""
    return merged % vector != 0 and (
        f"{a.load}={vector} runs along dimension 1, and does not divide {MERGE}={merged}"
    )


@merging.template("merge-count", [MERGE, "signature"], conv.TRANSFORM)
def _(merged: int, signature: ConvSignature) -> Complaint:
    """The merged groups are a power of two up to 64, and the layout is not GNHWC."""
    if signature.layout.startswith("G"):
        return f"groups cannot be merged in {signature.layout}"
    return not (is_power_of_two(merged) and merged <= 64) and (
        f"{MERGE} is {merged}, not a power of two up to 64"
    )


@merging.template("merge-stores", [shuffle.store], conv.TRANSFORM)
def _(vector: int) -> Complaint:
    """With merged groups, outputs are stored singly, because a row holds mostly elements off the
    diagonal. CK does not check this, and computes garbage."""
    return vector > 1 and f"with merged groups, {shuffle.store} is 1, not {vector}"


@merging.problem("merge-groups", [MERGE, "problem"], DEVICE_OP)
def _(merged: int, problem: Conv) -> Complaint:
    """Merged groups have one input channel each, and their number divides G."""
    return (problem.C > 1 or problem.G % merged != 0) and (
        f"{MERGE}={merged} needs C=1 and to divide G, but C={problem.C} and G={problem.G}"
    )


@exchanging.template("exchanged-bias", [shuffle.store, "signature"], conv.TRANSFORM)
def _(vector: int, signature: ConvSignature) -> Complaint:
    """With A and B exchanged, a bias would be loaded in vectors along the pixels, where the bias
    does not change. So the vectors have one element."""
    return (signature.elementwise != "PassThrough" and vector > 1) and (
        f"with {signature.elementwise} and A and B exchanged, {shuffle.store} is 1, not {vector}"
    )


@rules.advice("special-cases", [a.dim, MERGE, is_exchanged, "problem"])
def _(dim: int, merged: int, exchanged: bool, problem: Conv) -> Complaint:
    """The image is loaded along dimension 1 exactly where groups are merged or A and B are
    exchanged, and only depthwise groups are merged."""
    is_futile = merged > 1 and (problem.C > 1 or problem.G % merged != 0)
    return ((dim == ROWS) != (merged > 1 or exchanged) or is_futile) and "no gain"


def _signature(problem: Problem) -> Signature:
    is_depthwise_3x3 = isinstance(problem, Conv) and problem.C == 1 and set(problem.filter) == {3}
    signature = problem.signature
    return replace(signature, specialization="Filter3x3") if is_depthwise_3x3 else signature


FAMILY = kernel.family(
    rules,
    name="xdl",
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle",
    introduction=(f"{__doc__}\n{conv.AS_GEMM}", forward_transposes.__doc__, channels_first.__doc__),
    short_form=ConvSignature(),
    stock=(conv.STOCK + "*_xdl_instance.hpp", conv.STOCK + "*_xdl_merged_groups_instance.hpp"),
    compute_default="ADataType",
    fixed=conv.FIXED,
    optional=(*conv.COMPUTE_TYPES, "LoopSched", MERGE),
    signature=_signature,
)
