"""The XDL backward-weight convolution in two stages. The first stage leaves its sums in a workspace
in fp32, and the second rounds them to the weights' type. So splitting K costs no accuracy, and a
store may be a single element, as a network's first layer with C=3 needs.

In a depthwise convolution, NumGroupsToMerge puts several groups in one GEMM. Merging multiplies M
and N by the number of groups and keeps only the diagonal of the result, but lets loads run across
groups.
"""

from math import gcd, prod

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import split_k
from cktune.solver.kernels.common import TWO_GIB, Grid, Run
from cktune.solver.kernels.matrix import blockwise_pipeline, swizzle, waves, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy, Route, Way
from cktune.solver.kernels.matrix.blockwise_pipeline import SCHEDULER, VERSION
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import TYPE, WIDE, Shuffle
from cktune.solver.model.aliases import constant, renamed, same_as, with_aliases
from cktune.solver.model.parameter import Parameter, Values, is_power_of_two
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import backward, backward_transposes, channels_first
from cktune.solver.ops.conv.shared.backward_transposes import Cap
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_bwd_weight_two_stage_xdl_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_conv_v3.hpp"
TRANSFORM = "transform_conv_bwd_weight_to_gemm_v2.hpp"
MERGE = "NumGroupsToMerge"
_SUM_BYTES, _LONGEST_ADD = 4, 4  # the second in elements
_LOADS = (1, 2, 3, 4, 5, 6, 7, 8, 13, 16)
_SPLIT = """\
Split-K shares K out among KBatch blocks, which add their sums to the workspace atomically. KBatch
goes to `MakeArgument`, so one C++ type serves every value. `--max-error` does not limit it here."""


@derived(split_k.share, MERGE)
def gemm(share: Mnk, merged: int) -> Mnk:
    return Mnk(share.m * merged, share.n * merged, share.k)


@derived("problem", "KBatch")
def workspace_traffic(problem: Conv, split: int) -> int:
    """Each share reads and writes the sums, and the second stage reads them."""
    return 2 * split * _SUM_BYTES * problem.G * problem.gemm.m * problem.gemm.n


@derived("problem", MERGE)
def gradient_run(problem: Conv, merged: int) -> Run:
    return (merged, MERGE) if merged > 1 else (problem.K, "K")


@derived("problem", MERGE)
def image_run(problem: Conv, merged: int) -> Run:
    """With one group and no padding along W, a row of taps lies together in memory. CK forgets that
    a dilation parts them, and computes garbage."""
    if merged > 1:
        return merged, MERGE
    is_unpadded = problem.left_pads[-1] == problem.right_pads[-1] == 0
    if problem.G == 1 and is_unpadded and problem.dilations[-1] == 1 and problem.filter[-1] > 1:
        return problem.filter[-1] * problem.C, "X x C"
    return problem.C, "C"


def _routing(copy: Copy) -> Derived:
    @derived(copy.extra, "target")
    def route(extra: int, target: Target) -> Route:
        return Route(Way.PLAIN, 1) if extra or target.matrix == "gfx950" else Route(Way.SWIZZLED)

    return route


@rule_set
def _copy_rules(rules: RuleBook, copy: Copy) -> None:
    rules.include(swizzle.joined_rules(copy, GRIDWISE))
    rules.include(blockwise_pipeline.loads_to_schedule(copy, copy.load))

    @rules.template(f"{copy.prefix}-load-channels", [copy.dim], DEVICE_OP)
    def _(dim: int) -> Complaint:
        """Loads run along the channels, dimension 1."""
        return dim != 1 and f"{copy.dim} is {dim}, not 1"

    @rules.template(f"{copy.prefix}-load-type", [copy.load], "dtype_vector.hpp")
    def _(vector: int) -> Complaint:
        """A load has 1 to 8, 13 or 16 elements, the lengths of CK's vector types. CK makes an odd
        length from several loads."""
        return vector not in _LOADS and f"{copy.load} is {vector}, not 1 to 8, 13 or 16"


CAPS = (
    Cap("Src", "The length of a transpose's loads.", 1, channels_first.pixels, is_exact=True),
    Cap("Dst", "The length of a transpose's stores.", 0, channels_first.channels, is_exact=True),
)
a, b = (
    Copy(operand, k1, "K", "AddExtra", splits_k1=True, own_run=run, routing=_routing)
    for operand, (k1, run) in enumerate(zip(xdl.TILE.k1, (gradient_run, image_run), strict=True))
)
store_alignment = derived("problem")(lambda problem: gcd(problem.C, _LONGEST_ADD))
shuffle = Shuffle(xdl.TILE, "CBlockTransfer", alignment=store_alignment)
groups = Parameter(MERGE, "Groups in one GEMM.", (1, 2, 4, 8, 16), 64)
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=xdl.TILE,
    copies=(a, b),
    shuffle=shuffle,
    loop=blockwise_pipeline.loop(blockwise_pipeline.XDL_PIPELINES),
    grid=Grid(
        gemm,
        (groups, backward.WEIGHT_SHARES),
        ideal=lambda *block: {MERGE: 1, **split_k.GRID.ideal(*block)},
        other_bytes=workspace_traffic,
        rules=split_k.GRID.rules,
        introduction=_SPLIT,
    ),
    other_bytes=channels_first.transposed_bytes(channels_first.applies),
    is_calibrated=False,  # AMD's results have it only with transposes, and with small tiles
)
rules = RuleBook(
    xdl.v3_rules(),
    backward.weight_rules((2, 3), DEVICE_OP, GRIDWISE),
    backward_transposes.transpose_rules(kernel, channels_first.applies, CAPS, always_moves=True),
    *map(_copy_rules, kernel.copies),
)
merging = rules.where([MERGE], lambda merged: merged > 1)


@rules.template("groups-inside", ["signature"], DEVICE_OP)
def _(signature: ConvSignature) -> Complaint:
    """The layout is not GNHWC."""
    return signature.layout.startswith("G") and f"this op is not for {signature.problem_layout}"


@rules.where([split_k.is_split]).target("sum-atomics", ["target"], "device_base.hpp")
def _(target: Target) -> Complaint:
    """On gfx11, K is not split. CK calls the problem supported, and the kernel does nothing."""
    return target.matrix == "gfx11" and f"CK has no split-K for {target.name}"


@rules.template("sum-length", [shuffle.store, "target"], "amd_buffer_addressing.hpp")
def _(vector: int, target: Target) -> Complaint:
    """CK compiles the split-K kernel whatever KBatch is, and its atomic adds end at four sums.
    gfx11 has no such kernel."""
    return (vector > _LONGEST_ADD and target.matrix != "gfx11") and (
        f"a store of {vector} sums is more than 16 bytes"
    )


@rules.problem("sums-fit-32-bits", ["MPerBlock", "problem"], DEVICE_OP)
def _(tile_m: int, problem: Conv) -> Complaint:
    """The sums in the workspace, with a tile's rows to spare, are at most 2 GiB. CK checks their
    size in the weights' type."""
    size = _SUM_BYTES * (problem.G * problem.K + tile_m - 1) * problem.gemm.n
    return size > TWO_GIB and f"the sums are {size:,} bytes, more than 2 GiB"


@merging.template("merge-count", [MERGE], TRANSFORM)
def _(merged: int) -> Complaint:
    """The merged groups are a power of two up to 64."""
    return not (is_power_of_two(merged) and merged <= 64) and (
        f"{MERGE} is {merged}, not a power of two up to 64"
    )


@merging.problem("merge-groups", [MERGE, "problem"], DEVICE_OP)
def _(merged: int, problem: Conv) -> Complaint:
    """Merged groups have one input and one output channel each, and their number divides G."""
    return (problem.C * problem.K > 1 or problem.G % merged != 0) and (
        f"{MERGE}={merged} needs C=1, K=1 and to divide G, "
        f"but C={problem.C}, K={problem.K} and G={problem.G}"
    )


@merging.problem("merge-one-tile", [MERGE, "MPerBlock", "NPerBlock", "problem"], DEVICE_OP)
def _(merged: int, m: int, n: int, problem: Conv) -> Complaint:
    """The GEMM of the merged groups is at most one tile."""
    columns = merged * prod(problem.filter)
    return (merged > m or columns > n) and (
        f"the merged GEMM is {merged} x {columns}, more than a tile of {m} x {n}"
    )


@rules.advice("depthwise-only", [MERGE, "problem"])
def _(merged: int, problem: Conv) -> Complaint:
    """Only depthwise groups are merged."""
    return (merged > 1 and (problem.C * problem.K > 1 or problem.G % merged != 0)) and "no gain"


@rules.advice("enough-shares", ["KBatch", "MPerBlock", "NPerBlock", "problem", "target"])
def _(split: int, m: int, n: int, problem: Conv, target: Target) -> Complaint:
    """K is split more than a quarter as far as would fill the GPU."""
    filling = min(split_k.ideal(m, n, problem, target.chip), backward.MOST_SHARES)
    return (4 * split <= filling and target.matrix != "gfx11") and "idle compute units"


@rules.advice("forced-padding", [a.extra, "target"])
def _(extra: int, target: Target) -> Complaint:
    """On gfx950 CK pads LDS whatever the parameters say, so proposals set that padding."""
    return (target.matrix == "gfx950" and not extra) and "a duplicate"


def _is_unaligned(values: Values, problem: Problem) -> bool:
    """Loads of an odd length, or along a row of taps."""
    is_across_taps = values[MERGE] == 1 and problem.contiguous[1] % values[b.load] != 0
    return is_across_taps or not all(is_power_of_two(values[x.load]) for x in (a, b))


_USUAL_NAMES = kernel.family(
    rules,
    name="xdl-two-stage",
    op="conv-bwd-weight",
    device_op="DeviceGroupedConvBwdWeightTwoStage_Xdl_CShuffle",
    introduction=(
        f"{__doc__}\n{backward.WEIGHT_AS_GEMM}",
        *(backward_transposes.__doc__, swizzle.__doc__),
    ),
    stock=(backward.WEIGHT_STOCK + "*_two_stage_xdl_instance.hpp",),
    is_shipped=lambda x: x[SCHEDULER.name] == "Intrawave" and x[VERSION.name] in ("v1", "v2", "v5"),
    compute_default="ADataType",
    fixed=backward.WEIGHT_FIXED,
    optional=(
        *(SCHEDULER.name, VERSION.name, MERGE, "ComputeTypeA", "ComputeTypeB"),
        *(cap.parameter.name for cap in CAPS),
    ),
    with_shuffle=tuple(cap.parameter for cap in CAPS),
    short_form=backward.short_form("bwd_weight"),
    rounds_shares=False,
    is_unaligned=_is_unaligned,
)
FAMILY = with_aliases(
    _USUAL_NAMES,
    {
        TYPE: constant(WIDE),
        "AK1": renamed(waves.k1_parameter("K1", "A and B"), "K1"),
        "BK1": same_as("K1"),
        shuffle.store: renamed(shuffle.parameters[-1], backward.WEIGHT_STORE),
    },
    without=("bk1-length", *(f"{x}-load-{what}" for x in "ab" for what in ("length", "dimension"))),
)
