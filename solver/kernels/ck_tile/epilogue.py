"""The `default` epilogue stores each output by itself, straight from the registers. `cshuffle`
passes the outputs through LDS, a row of warp tiles at a time, and stores vectors of up to 16 bytes.
bf16 outputs are truncated, not rounded, unless `CK_TILE_FLOAT_TO_BFLOAT16_DEFAULT` says otherwise.
"""

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import split_k
from cktune.solver.kernels.ck_tile import tile_distribution, warp_gemm
from cktune.solver.kernels.ck_tile.tile_distribution import KERNEL, Rake
from cktune.solver.kernels.matrix.waves import Sides
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature

SHUFFLE = "cshuffle_epilogue.hpp"
OUTPUT_BYTES = 2


@derived("epilogue", "warp_n", "warp_tile_n")
def vector(epilogue: str, waves: int, size: int) -> int:
    return min(waves * size, 16 // OUTPUT_BYTES) if epilogue == "cshuffle" else 1


@derived(warp_gemm.sides, vector, "target")
def repeats_in_round(sides: Sides, vector: int, target: Target) -> int | None:
    """The repeats along M in a round of cshuffle: enough to give each lane a whole vector. None
    without a shuffle."""
    m, n = sides
    each = max(m.size * n.size // target.wave, 1)
    return min(max(vector // each, 1), m.repeats) if vector > 1 else None


@derived(warp_gemm.sides, vector, repeats_in_round, "target")
def rake(sides: Sides, vector: int, repeats: int, target: Target) -> Rake:
    m, n = sides
    longest = max(min(vector, repeats * m.size * n.size // target.wave), 1)
    rows, columns = repeats * m.waves * m.size, n.waves * n.size
    return Rake(rows, columns, longest, m.waves * n.waves, target.wave)


@rule_set
def epilogue_rules(rules: RuleBook) -> None:
    @rules.template("shuffle-rounds", [warp_gemm.sides, repeats_in_round], SHUFFLE)
    def _(sides: Sides, count: int) -> Complaint:
        """Where a lane has only 4 outputs of a warp tile, cshuffle takes two repeats along M at a
        time, so a wave has one repeat or an even number. That rules out tile_m=192 with four waves
        of 16 along M."""
        return sides[0].repeats % count != 0 and (
            f"a wave has {sides[0].repeats} repeats along M, and cshuffle takes {count} at a time"
        )

    @rules.template("c-rake", [rake], tile_distribution.PATTERN)
    def _(own: Rake) -> Complaint:
        """A round of cshuffle fits its rake, as a tile of A or B must."""
        return own.complaint("a round of cshuffle")

    @rules.problem("c-store-aligned", [vector, "problem"], KERNEL)
    def _(length: int, problem: Problem) -> Complaint:
        """A store stays within one row of the output, so the store's length divides N."""
        n = problem.gemm.n
        return n % length != 0 and f"cshuffle's {length} elements do not divide N={n}"

    split = rules.where([split_k.is_split])

    @split.template("split-epilogue", ["epilogue"], KERNEL)
    def _(epilogue: str) -> Complaint:
        """Split-K adds outputs in pairs, which only cshuffle does."""
        return epilogue != "cshuffle" and "with KBatch above 1, the epilogue must be cshuffle"

    @split.problem("split-rows", ["tile_m", "signature", "target", "problem"], "buffer_view.hpp")
    def _(rows: int, signature: Signature, target: Target, problem: Problem) -> Complaint:
        """With split-K, M is a whole number of tiles on gfx11, and for bf16 everywhere but on
        gfx950. Those atomic adds do not check their range, and reach beyond the output."""
        gpu = target.matrix
        overruns = gpu == "gfx11" or (signature.dtype == "bf16" and gpu != "gfx950")
        return (overruns and problem.gemm.m % rows != 0) and (
            f"with KBatch above 1, M={problem.gemm.m} must be a multiple of tile_m={rows}"
        )
