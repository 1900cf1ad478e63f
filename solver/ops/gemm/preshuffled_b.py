"""A *preshuffled* B lies in memory in the order in which the lanes need it: in pieces of NPerXDL
columns x BK1 elements of K. Each lane loads its part straight into registers, and only A goes
through LDS. Of B's copy, CK uses only BBlockTransferSrcScalarPerVector. `preshuffle=1` means pieces
of 16 x 16, which AITER's `shuffle_weight(w, (16, 16))` makes.
"""

from collections.abc import Iterator

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import swizzle, xdl
from cktune.solver.kernels.matrix.block_transfer import K1, Copy, Route, Way
from cktune.solver.kernels.matrix.blockwise_pipeline import VERSION
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.waves import Sides
from cktune.solver.kernels.matrix.xdl import Packing
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Lengths
from cktune.solver.model.rules import Complaint, Derived, RuleBook, always, derived, rule_set
from cktune.solver.ops.gemm import shared
from cktune.solver.ops.gemm.problem import PIECE, Gemm
from cktune.solver.ops.gemm.signature import GemmSignature

_V3 = "blockwise_gemm_pipeline_xdlops_b_preshuffle_v3.hpp"

a = Copy(0, "AK1", routing=swizzle.usual_route)
b = Copy(
    1,
    "BK1",
    has_dense_k=True,
    own_run=derived("BK1")(lambda k1: (k1, "BK1")),
    routing=lambda _: always(Route(Way.REGISTERS)),
)


def multiples(instance: Instance) -> Iterator[tuple[str, int]]:
    yield from shared.v3_multiples(instance)
    yield from (("N", instance.tile.n), ("K", instance.tile.k))


@rule_set
def preshuffle_rules(rules: RuleBook, kernel: Kernel, packs: Derived) -> None:
    source = kernel.gridwise
    rules.include(xdl.v3_rules(), shared.one_gemm(kernel.header), swizzle.unjoined_rules(a, source))
    rules.include(swizzle.transposed_rules(a, xdl.readers(0), source), _b_advice())
    rules.include(common.buffer_vector("b-load-length", b.load))

    @rules.target("one-copy-of-b", ["target"], source)
    def _(target: Target) -> Complaint:
        """The GPU is no gfx11, where both halves of a wave need the same elements of B."""
        return target.matrix == "gfx11" and f"{target.name} cannot read a preshuffled B"

    @rules.template("whole-pieces", ["BK1", packs, "signature"], source)
    def _(k1: int, lanes: Packing, signature: GemmSignature) -> Complaint:
        """BK1 is what a lane takes from a piece: a pack, or half a pack with gfx950's instructions
        for 32 fp8."""
        wanted = lanes.pack // (2 if (signature.dtype, lanes.per_lane) == ("fp8", 32) else 1)
        return k1 != wanted and f"BK1 is {k1}, but a lane takes {wanted} from each piece"

    @rules.template("piece-loads", [b.load, "BK1"], source)
    def _(vector: int, k1: int) -> Complaint:
        """A lane's part of a piece is a whole number of loads."""
        return k1 % vector != 0 and f"{b.load}={vector} does not divide BK1={k1}"

    @rules.problem("piece-type", ["problem"], source)
    def _(problem: Gemm) -> Complaint:
        """The elements of the problem's pieces are fp8 or int8."""
        return problem.dtype not in ("fp8", "int8") and (
            f"a preshuffled B is fp8 or int8, not {problem.dtype}"
        )

    for name in ("NPerXDL", "BK1"):

        @rules.problem(f"piece-{name.lower()}", [name], source)
        def _(length: int, name: str = name) -> Complaint:
            """The instance reads the problem's pieces, which are 16 x 16."""
            return length != PIECE and f"{name} is {length}, but B is shuffled for {PIECE}"

        @rules.advice("usual-pieces", [name])
        def _(length: int) -> Complaint:
            """The pieces are 16 x 16."""
            return length != PIECE and "another shuffle of B"

    for letter in "NK":

        @rules.problem(f"b-tiles-{letter.lower()}", [f"{letter}PerBlock", "problem"], kernel.header)
        def _(tile: int, problem: Gemm, letter: str = letter) -> Complaint:
            """B is a whole number of tiles, whatever the padding."""
            length = getattr(problem, letter)
            return length % tile != 0 and (
                f"{letter}={length} is no multiple of {letter}PerBlock={tile}"
            )

    v3 = rules.where([VERSION.name], "v3".__eq__)

    @v3.template("four-repeats", ["MXdlPerWave"], _V3)
    def _(repeats: int) -> Complaint:
        """Pipeline v3 spreads its loads over the repeats along M, and needs at least 4."""
        return repeats < 4 and f"pipeline v3 needs 4 repeats along M, not MXdlPerWave={repeats}"

    @v3.template("a-load-a-store", [a.load, "AK1", "MPerBlock", "KPerBlock", "BlockSize"], _V3)
    def _(vector: int, k1: int, m: int, k: int, block: int) -> Complaint:
        """Pipeline v3 pairs each load of A with a store to LDS."""
        loads, stores = (m * k // (block * length) for length in (vector, k1))
        return loads != stores and (
            f"a thread has {loads} loads of A, but {stores} stores of AK1={k1}"
        )


@rule_set
def _b_advice(rules: RuleBook) -> None:
    @rules.advice("b-unused", [b.cluster, b.tile, "BlockSize"])
    def _(cluster: Lengths, tile: Lengths, block: int) -> Complaint:
        """B's cluster has no effect, and is spelled as in CK's instances."""
        return cluster != (tile[0], max(block // tile[0], 1), 1) and "a duplicate"

    @rules.advice("b-along-pieces", [b.dim])
    def _(dim: int) -> Complaint:
        """B's loads run along K."""
        return dim != K1 and "a misleading dimension"

    @rules.advice("b-whole-loads", [b.load])
    def _(vector: int) -> Complaint:
        """A lane loads its part of a piece at once."""
        return vector != PIECE and "narrow loads"

    @rules.advice("b-read-once", [xdl.sides])
    def _(sides: Sides) -> Complaint:
        """At most two waves lie along M, since each of them loads all of its columns of B."""
        return sides[0].waves > 2 and "repeated loads"
