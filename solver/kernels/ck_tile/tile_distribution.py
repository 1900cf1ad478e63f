"""The block copies a tile in *rakes*: the lanes of a wave lie side by side along the dimension that
is contiguous in memory, each with a vector of up to 16 bytes, and the rest of the wave and the
other waves take further rows. No parameter chooses the rake, so the tile must fit the rake that CK
picks.

An operand that is not contiguous along K is transposed in registers. gfx950 instead transposes the
operand while reading LDS.
"""

from typing import NamedTuple

from cktune.solver.hardware.targets import Target
from cktune.solver.model.parameter import is_power_of_two
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature

PATTERN = "static_encoding_pattern.hpp"
POLICY = "gemm_universal_pipeline_ag_bg_cr_policy.hpp"
KERNEL = "universal_gemm_kernel.hpp"


class Rake(NamedTuple):
    rows: int
    run: int  # the length of a row, which lies together in memory
    vector: int
    waves: int
    wave: int

    def complaint(self, what: str) -> Complaint:
        lanes = self.run // self.vector
        if self.run % self.vector or self.wave % lanes:
            return (
                f"{what} has rows of {self.run}, whose {self.run / self.vector:g} vectors of "
                f"{self.vector} do not divide a wave of {self.wave}"
            )
        together = self.waves * self.wave // lanes
        return self.rows % together != 0 and (
            f"{what} has {self.rows} rows of {self.run}, no multiple of the {together} that the "
            f"block takes at once with vectors of {self.vector}"
        )


def vector(each: int, run: int, size: int) -> int:
    """The length of a load: 16 bytes, 8 bytes or one element. Each thread has `each` elements in
    all."""
    return next((n for n in (16 // size, 8 // size) if run % n == each % n == 0), 1)


def rake(operand: int) -> Derived:
    @derived("tile_" + "mn"[operand], "tile_k", "warp_m", "warp_n", "signature", "target")
    def of(length: int, k: int, m: int, n: int, signature: Signature, target: Target) -> Rake:
        rows, run = (length, k) if signature.runs_along_k(operand) else (k, length)
        longest = vector(rows * run // (m * n * target.wave), run, signature.size)
        return Rake(rows, run, longest, m * n, target.wave)

    return of


RAKES = rake(0), rake(1)


@rule_set
def copy_rules(rules: RuleBook, operand: int, pack: Derived) -> None:
    """`pack` is how much of K a lane holds for one warp tile."""
    x, length = "ab"[operand], "tile_" + "mn"[operand]

    @rules.template(f"{x}-rake", [RAKES[operand]], PATTERN)
    def _(own: Rake) -> Complaint:
        """The vectors of one row of the tile divide a wave, and the rows that the block then takes
        at once divide the tile's rows."""
        return own.complaint(f"the tile of {x.upper()}")

    swizzled = rules.where(
        ["signature", "target"], lambda s, t: s.runs_along_k(operand) or t.matrix != "gfx950"
    )

    @swizzled.template(f"{x}-swizzle", [length, "tile_k", pack, "signature", "target"], POLICY)
    def _(rows: int, k: int, pack: int, signature: Signature, target: Target) -> Complaint:
        """LDS is swizzled by XOR, in lines as wide as its banks. So tile_k is a power of two, and
        the tile has whole lines. Other tiles may compile, and compute garbage."""
        together = max((256 if target.matrix == "gfx950" else 128) // (k * signature.size), 1)
        if not is_power_of_two(k // pack * together):
            return f"tile_k={k} is {k // pack} packs of {pack}, which is no power of two"
        is_whole = rows % together == 0
        return not is_whole and f"{length}={rows} is no multiple of a line's {together} rows"

    @rules.problem(f"{x}-load-aligned", [RAKES[operand], "problem"], KERNEL)
    def _(own: Rake, problem: Problem) -> Complaint:
        """A load stays within one row of the matrix, so the load's length divides the row's, padded
        or not."""
        return problem.contiguous[operand] % own.vector != 0 and (
            f"this tile loads {x.upper()} in vectors of {own.vector}, which do not divide "
            f"{problem.signature.contiguous_name(operand)}={problem.contiguous[operand]}"
        )
