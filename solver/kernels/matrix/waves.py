"""A block computes an MPerBlock x NPerBlock tile of the output, and walks along K in steps of
KPerBlock. The block's waves form a grid over the tile. Each wave repeats one matrix instruction
along M and along N, and the waves' pieces interleave:

    MPerBlock = (repeats along M) x (waves along M) x (rows of the instruction)
    NPerBlock = (repeats along N) x (waves along N) x (columns of the instruction)
    BlockSize = (waves along M) x (waves along N) x (the GPU's wave size)
"""

from dataclasses import dataclass
from typing import NamedTuple

from cktune.solver.hardware.matrix_cores import WMMA_GENERATIONS
from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import common
from cktune.solver.model.parameter import Parameter, Values, is_power_of_two
from cktune.solver.model.problem import Mnk
from cktune.solver.model.rules import Complaint, Derived, RuleBook, Rules, evaluate, rule_set
from cktune.solver.model.signature import Signature

_LENGTHS = (16, 32, 48, 64, 96, 128, 192, 256)
REPEATS = (1, 2, 3, 4, 6, 8, 12, 16)
BLOCK = (
    Parameter("BlockSize", "Threads in a block.", (32, 64, 128, 256), 256, "blockDim.x"),
    Parameter("MPerBlock", "Rows of a block's tile.", _LENGTHS, 1024, "block tile M"),
    Parameter("NPerBlock", "Columns of a block's tile.", _LENGTHS, 1024, "block tile N"),
)
STEP = Parameter("KPerBlock", "One step along K.", (8, 16, 32, 64, 128, 256), 512, "block tile K")


class Side(NamedTuple):
    """How the tile is split along M or along N."""

    repeats: int
    waves: int
    size: int  # of the instruction


Sides = tuple[Side, Side]  # along M, and along N


@dataclass(frozen=True)
class MatrixTile:
    """The tile of an XDL or a WMMA kernel: its parameters, and how they split it among waves."""

    parameters: tuple[Parameter, ...]  # from BlockSize on, in CK's order
    k1: tuple[str, str]  # of A and of B
    sizes: tuple[str, str]
    repeats: tuple[str, str]
    sides: Derived  # the `Sides`; None where the waves do not cover the tile
    shuffle_unit: str  # what the names of the CShuffle parameters call a repeat
    rules: Rules
    introduction: str | None
    ignored: tuple[str, ...] = ()  # parameters that CK works out again for itself
    longest_step: int = 256  # of a proposal, in bytes

    @property
    def step(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("KPerBlock", *self.k1)))

    @property
    def names(self) -> tuple[str, ...]:
        later = (*self.step, *self.ignored)
        return tuple(p.name for p in self.parameters if p.name not in later)


def k1_parameter(name: str, of: str) -> Parameter:
    meaning = f"Elements of K that lie together in LDS, in {of}. A lane reads them as one vector."
    return Parameter(name, meaning, (8, 1, 2, 4, 16), 64, "vector width of a shared load")


def thread_at(sides: Derived, values: Values, target: Target, row: int, column: int) -> int:
    """The thread that computes the output at a row and a column of the tile."""
    m, n = evaluate(sides, {**values, "target": target})
    wave = row // m.size % m.waves * n.waves + column // n.size % n.waves
    rows_together = 8 if target.matrix in WMMA_GENERATIONS else 4
    group = row % m.size // rows_together % (target.wave // n.size)
    return int(wave * target.wave + group * n.size + column % n.size)


@rule_set
def has_matrix_cores(rules: RuleBook, source: str) -> None:
    @rules.target("target", ["target"], source)
    def _(target: Target) -> Complaint:
        """The GPU has matrix cores: gfx908, gfx90a, gfx942, gfx950, gfx11 or gfx12."""
        return not target.matrix and f"{target.name} has no matrix cores"


@rule_set
def tile_rules(rules: RuleBook, tile: MatrixTile, gemm: Derived, source: str) -> None:
    rules.include(common.launch_bound())

    @rules.target("whole-waves", ["BlockSize", "target"], source)
    def _(block: int, target: Target) -> Complaint:
        """A block is a whole number of waves, of 64 threads with MFMA and 32 with WMMA."""
        return block % target.wave != 0 and (
            f"BlockSize={block} is no multiple of {target.name}'s wave of {target.wave}"
        )

    @rules.template("accumulators", ["BlockSize", "MPerBlock", "NPerBlock"], source)
    def _(block: int, m: int, n: int) -> Complaint:
        """A thread has at most 256 outputs. CK unrolls over the outputs in one fold expression,
        which clang ends at 256 terms."""
        return m * n > 256 * block and (
            f"MPerBlock={m} x NPerBlock={n} / BlockSize={block} is {m * n / block:g} outputs for "
            "each thread, more than 256"
        )

    for name in dict.fromkeys(tile.k1):

        @rules.template(f"{name.lower()}-length", [name], "dtype_vector.hpp")
        def _(k1: int, name: str = name) -> Complaint:
            """K1 is the length of a vector, and so a power of two."""
            is_vector = is_power_of_two(k1) and k1 <= 256
            return not is_vector and f"{name} is {k1}, not a power of two up to 256"

    @rules.advice("thread-load", ["BlockSize", "MPerBlock", "NPerBlock", "target"])
    def _(block: int, m: int, n: int, target: Target) -> Complaint:
        """The accumulators take at most half of a thread's registers."""
        return 2 * m * n > target.chip.thread_registers * block and "too many outputs"

    @rules.advice("wave-shape", [tile.sides])
    def _(sides: Sides) -> Complaint:
        """A wave repeats the instruction at most 8 times each way, and 32 times in all."""
        m, n = (side.repeats for side in sides)
        return (max(m, n) > 8 or m * n > 32) and "too many repeats"

    for axis, letter in enumerate("MNK"):

        @rules.advice("snug-tile", [f"{letter}PerBlock", gemm])
        def _(length: int, whole: Mnk, axis: int = axis) -> Complaint:
            """Beyond 32, the tile is under twice as long as the problem, in every dimension."""
            return length > 32 and length >= 2 * whole[axis] and "mostly padding"

    def step_length(k: int, signature: Signature) -> Complaint:
        fits = (32 <= k * size <= tile.longest_step for size in signature.computes.sizes)
        return not all(fits) and "too short or too long a step"

    step_length.__doc__ = (
        f"In the compute type, a step is 32 to {tile.longest_step} bytes of each row."
    )
    rules.advice("step-length", ["KPerBlock", "signature"])(step_length)

    @rules.advice("staging", ["KPerBlock", "BlockSize", "MPerBlock", "NPerBlock", "signature"])
    def _(k: int, block: int, m: int, n: int, signature: Signature) -> Complaint:
        """On their way to LDS, a step's tiles take at most 64 registers of a thread."""
        size_a, size_b = signature.sizes
        return (m * size_a + n * size_b) * k > 256 * block and "too much to copy"
