"""The WMMA GEMM, for gfx11 and gfx12.

Where no two waves need the same rows of an operand, this op skips LDS and loads the operand
straight into registers. A skips LDS with one wave along N, a row-major A, one prefetch stage, and
either a K1 of 16 bytes or one repeat along M; B is alike. Of the copy's parameters, only the load's
dimension and length then have an effect.
"""

from cktune.solver.kernels import common
from cktune.solver.kernels.common import VECTOR_LENGTHS, widest
from cktune.solver.kernels.matrix import gridwise_pipeline, wmma
from cktune.solver.kernels.matrix.block_transfer import Copy, Route, Way
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.matrix.waves import Sides
from cktune.solver.model.parameter import Lengths
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import shared

DEVICE_OP = "device_gemm_wmma.hpp"
GRIDWISE = "gridwise_gemm_wmma.hpp"
PREFETCH = "NumPrefetch"


def routing(copy: Copy) -> Derived:
    @derived(copy.extra, wmma.sides, "K1", PREFETCH, "signature")
    def route(extra: int, sides: Sides, k1: int, prefetch: int, signature: Signature) -> Route:
        is_private = sides[1 - copy.operand].waves == 1 and signature.runs_along_k(copy.operand)
        is_quick = k1 * signature.size == 16 or sides[copy.operand].repeats == 1
        skips = is_private and is_quick and prefetch == 1
        return Route(Way.REGISTERS) if skips else Route(Way.PLAIN, extra)

    return route


@rule_set
def _bypass_rules(rules: RuleBook, copy: Copy) -> None:
    x, bypass = copy.prefix, copy.by(rules, Way.REGISTERS)

    @bypass.template(f"{x}-bypass-loop", ["LoopSched", "PipelineVer"], GRIDWISE)
    def _(scheduler: str, version: str) -> Complaint:
        """Only the Default loop of pipeline v1 can skip LDS."""
        return (scheduler, version) != ("Default", "v1") and (
            f"{copy.matrix} skips LDS, which the {scheduler} loop of {version} cannot do"
        )

    @bypass.template(f"{x}-bypass-k1", ["K1"], GRIDWISE)
    def _(k1: int) -> Complaint:
        """An operand that skips LDS has a K1 of at most 16, half of a pack."""
        return k1 > 16 and f"{copy.matrix} skips LDS, and K1={k1} is more than 16"

    @bypass.template(f"{x}-bypass-load", [copy.load, "K1"], GRIDWISE)
    def _(vector: int, k1: int) -> Complaint:
        """The loads of an operand that skips LDS have 1, 2, 4, 8 or 16 elements, and that number
        divides K1."""
        return (vector not in VECTOR_LENGTHS or k1 % vector != 0) and (
            f"{copy.load} is {vector}, but must be 1, 2, 4, 8 or 16 and divide K1={k1}"
        )

    takes = (copy.cluster, copy.load, "K1", copy.alignment, "signature")

    @bypass.advice(f"{x}-bypass-plain", takes)
    def _(cluster: Lengths, vector: int, k1: int, aligned: int, signature: Signature) -> Complaint:
        """An operand that skips LDS has wide loads, and leaves its unused cluster at S<1,1,1>."""
        is_plain = cluster == (1, 1, 1) and vector == widest(signature.size, k1, aligned)
        return not is_plain and "narrow loads, or a duplicate"


tile = wmma.tile_with_one_k1(DEVICE_OP, GRIDWISE)
a, b = (
    Copy(operand, "K1", extra_name="AddExtra", may_skip_lds=True, routing=routing)
    for operand in (0, 1)
)
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=tile,
    copies=(a, b),
    shuffle=Shuffle(tile, "CShuffleBlockTransfer"),
    loop=gridwise_pipeline.loop(is_wmma=True, prefetch=PREFETCH),
)
rules = RuleBook(
    shared.plain_rules(DEVICE_OP),
    common.whole_tiles("MNK", GRIDWISE),
    *(_bypass_rules(copy) for copy in (a, b)),
)

FAMILY = kernel.family(
    rules,
    name="wmma",
    op="gemm",
    device_op="DeviceGemmWmma_CShuffle",
    introduction=[__doc__],
    stock=(shared.STOCK + "gemm/device_gemm_wmma_*.cpp",),
    fixed=shared.fixed("AccDataType"),
    optional=("LoopSched", "PipelineVer"),
    is_meant_for=shared.meant_for("plain"),
    short_form=shared.SHORT_FORM,
    least_padding=shared.least_padding,
)
