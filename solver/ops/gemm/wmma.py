"""The WMMA GEMM, for gfx11 and gfx12.

Where no two waves need the same rows of an operand, this op skips LDS for it and loads it straight
into registers. For A, that is with one wave along N, a row-major A, one prefetch stage, and either
a K1 of 16 bytes or one repeat along M; B is alike. Of the copy's parameters, only the load's
dimension and length then have an effect.
"""

from cktune.solver.kernels import common
from cktune.solver.kernels.common import VECTOR_LENGTHS
from cktune.solver.kernels.matrix import gridwise_pipeline, waves, wmma
from cktune.solver.kernels.matrix.block_transfer import Copy, Route, Way, widest
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.model.parameter import Lengths
from cktune.solver.model.rules import Complaint, Kind, derived
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import shared

DEVICE_OP = "device_gemm_wmma.hpp"
GRIDWISE = "gridwise_gemm_wmma.hpp"
PREFETCH = "NumPrefetch"

kernel = Kernel(
    wmma.CLASSIC_TILE,
    (Copy(0, "K1", extra="AddExtra"), Copy(1, "K1", extra="AddExtra")),
    Shuffle(wmma.CLASSIC_TILE, "CShuffleBlockTransfer"),
    GRIDWISE,
)
rules = kernel.rules


def _add_bypass(copy: Copy, x: str) -> None:
    @derived(copy.extra, wmma.sides, "K1", PREFETCH, "signature")
    def route(
        extra: int, sides: tuple[waves.Side, ...], k1: int, prefetch: int, signature: Signature
    ) -> Route:
        is_private = sides[1 - copy.operand].waves == 1 and signature.runs_along_k(copy.operand)
        is_quick = k1 * signature.size == 16 or sides[copy.operand].repeats == 1
        skips = is_private and is_quick and prefetch == 1
        return Route(Way.REGISTERS) if skips else Route(Way.PLAIN, extra)

    copy.route = route
    bypass = copy.by(rules, Way.REGISTERS)

    @bypass.add(Kind.TEMPLATE, f"{x}-bypass-loop", ["LoopSched", "PipelineVer"], GRIDWISE)
    def _(scheduler: str, version: str) -> Complaint:
        """Only the Default loop of pipeline v1 can skip LDS."""
        return (scheduler, version) != ("Default", "v1") and (
            f"{copy.matrix} skips LDS, which the {scheduler} loop of {version} cannot do"
        )

    @bypass.add(Kind.TEMPLATE, f"{x}-bypass-k1", ["K1"], GRIDWISE)
    def _(k1: int) -> Complaint:
        """An operand that skips LDS has a K1 of at most 16, half of a pack."""
        return k1 > 16 and f"{copy.matrix} skips LDS, and K1={k1} is more than 16"

    @bypass.add(Kind.TEMPLATE, f"{x}-bypass-load", [copy.load, "K1"], GRIDWISE)
    def _(vector: int, k1: int) -> Complaint:
        """Its loads have 1, 2, 4, 8 or 16 elements, and that number divides K1."""
        return (vector not in VECTOR_LENGTHS or k1 % vector != 0) and (
            f"{copy.load} is {vector}, but must be 1, 2, 4, 8 or 16 and divide K1={k1}"
        )

    takes = (copy.cluster, copy.load, "K1", copy.alignment, "signature")

    @bypass.add(Kind.ADVICE, f"{x}-bypass-plain", takes)
    def _(
        cluster: Lengths, vector: int, k1: int, alignment: int, signature: Signature
    ) -> Complaint:
        """An operand that skips LDS has wide loads, and leaves its unused cluster at S<1,1,1>."""
        is_plain = cluster == (1, 1, 1) and vector == widest(signature, k1, alignment)
        return not is_plain and "narrow loads, or a duplicate"


wmma.add_rules(rules, DEVICE_OP)
wmma.add_classic_step_rules(rules, GRIDWISE)
shared.add_rules(rules, DEVICE_OP)
for letter in "MNK":
    common.add_whole_tiles(rules, letter, GRIDWISE)
for each in kernel.copies:
    _add_bypass(each, each.matrix.lower())
    each.require_dimension(rules, DEVICE_OP)
loop = gridwise_pipeline.add(kernel, has_version=True, prefetch=PREFETCH)
gridwise_pipeline.add_wmma_barrier_rule(rules, loop)

FAMILY = kernel.family(
    loop,
    name="wmma",
    op="gemm",
    device_op="DeviceGemmWmma_CShuffle",
    header=DEVICE_OP,
    introduction=(__doc__, wmma.__doc__),
    stock=(shared.STOCK + "gemm/device_gemm_wmma_*.cpp",),
    fixed=shared.fixed("AccDataType"),
    optional=("LoopSched", "PipelineVer"),
    short_form=shared.SHORT_FORM,
    least_padding=shared.least_padding,
)
