"""A lane's outputs lie in a column, which would make poor stores. So the block passes them through
LDS (the *CShuffle*), some repeats at a time. Another cluster of threads reads each round back by
rows, applies the epilogue, and stores it.
"""

from itertools import product
from math import prod
from operator import mod

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.common import VECTOR_LENGTHS
from cktune.solver.kernels.matrix.block_transfer import widest
from cktune.solver.kernels.matrix.waves import MatrixTile, Side
from cktune.solver.model.parameter import Lengths, Parameter, show
from cktune.solver.model.rules import Complaint, Derived, Kind, RuleBook, derived
from cktune.solver.model.signature import Signature

_GROUP = "thread_group_tensor_slice_transfer_v7.hpp"
TYPE = "CShuffleDataType"
NARROW, WIDE = "Output", "Accumulator"
_THREADS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 3, 6, 12, 24, 48)


class Shuffle:
    """The parameters of the output stage, whose names start with `stem`. The op's own rules may
    replace `sides`, `run` and `alignment` before `add_rules`."""

    def __init__(self, tile: MatrixTile, stem: str) -> None:
        self.per_round = tuple(f"CShuffle{axis}{tile.shuffle_unit}PerShuffle" for axis in "MN")
        self.cluster = f"{stem}ClusterLengths_MBlock_MPerBlock_NBlock_NPerBlock"
        self.store = f"{stem}ScalarPerVector_NPerBlock"
        self.type = Parameter(
            TYPE,
            "What the outputs are in LDS: the output's type, or the accumulator's. The first "
            "rounds before the epilogue too. It stands among the types, and not in a row.",
            (NARROW, WIDE),
        )
        self.parameters = (
            Parameter(
                self.per_round[0], "Repeats along M in one round.", (1, 2), 16, "epilogue tile"
            ),
            Parameter(
                self.per_round[1],
                "Repeats along N in one round.",
                (1, 2, 3, 4),
                16,
                "epilogue tile",
            ),
            Parameter(
                self.cluster,
                "How many threads store a round, as [1, along M, 1, along N].",
                tuple((1, m, 1, n) for m, n in product(_THREADS, repeat=2) if m * n <= 256),
                (1, 256, 1, 256),
                "thread layout of the epilogue",
            ),
            Parameter(
                self.store, "Elements in one store.", VECTOR_LENGTHS, cuda="output alignment"
            ),
        )
        self.names = (TYPE, *(parameter.name for parameter in self.parameters))
        self.sides = tile.sides
        self.run: Derived = derived("problem")(
            lambda problem: (problem.contiguous[2], problem.signature.contiguous_name(2))
        )
        self.alignment: Derived = derived("problem")(lambda problem: problem.alignment[2])

    def add_rules(self, rules: RuleBook, buffers: Derived, source: str) -> None:
        @derived(self.sides, *self.per_round)
        def round_(sides: tuple[Side, Side], m: int, n: int) -> Lengths:
            return 1, m * sides[0].waves * sides[0].size, 1, n * sides[1].waves * sides[1].size

        @derived(round_, self.cluster)
        def width(tile: Lengths, cluster: Lengths) -> int | None:
            """Of a thread's slice."""
            return None if tile[3] % cluster[3] else tile[3] // cluster[3]

        for axis in (0, 1):
            self._add_round_rule(rules, axis, source)

        @rules.add(Kind.TEMPLATE, "c-covers-round", (self.cluster, round_), _GROUP)
        def _(cluster: Lengths, tile: Lengths) -> Complaint:
            """The cluster divides a round, which is [1, rows, 1, columns]. Its rows are the repeats
            in it x the waves along M x the instruction's rows; its columns likewise."""
            return any(map(mod, tile, cluster)) and (
                f"{self.cluster}={show(cluster)} does not divide a round of {show(tile)}"
            )

        @rules.add(Kind.TEMPLATE, "c-cluster-fits", (self.cluster, "BlockSize"), _GROUP)
        def _(cluster: Lengths, block: int) -> Complaint:
            """The cluster has at most BlockSize threads."""
            return prod(cluster) > block and (
                f"{self.cluster}={show(cluster)} takes {prod(cluster)} threads, "
                f"but BlockSize is {block}"
            )

        @rules.add(Kind.TEMPLATE, "c-store-length", [self.store], "amd_buffer_addressing.hpp")
        def _(vector: int) -> Complaint:
            """A store has 1, 2, 4, 8 or 16 elements."""
            return (
                vector not in VECTOR_LENGTHS and f"{self.store} is {vector}, not 1, 2, 4, 8 or 16"
            )

        @rules.add(
            Kind.TEMPLATE, "c-store-divides", (self.store, width), "tensor_space_filling_curve.hpp"
        )
        def _(vector: int, columns: int) -> Complaint:
            """A thread's columns of a round are a whole number of stores."""
            return columns % vector != 0 and (
                f"{self.store}={vector} does not divide a thread's {columns} columns of a round"
            )

        @rules.add(Kind.TEMPLATE, "c-stores-unroll", (self.store, self.cluster, round_), _GROUP)
        def _(vector: int, cluster: Lengths, tile: Lengths) -> Complaint:
            """A thread has at most 256 stores in a round, where clang ends a fold expression."""
            stores = prod(tile) // prod(cluster) // vector
            return stores > 256 and f"a thread has {stores} stores in a round, more than 256"

        @rules.add(
            Kind.TEMPLATE, "c-types", (TYPE, "signature"), "binary_element_wise_operation.hpp"
        )
        def _(kind: str, signature: Signature) -> Complaint:
            """CK has no Add or AddRelu from int32 to int8."""
            has_epilogue = signature.elementwise != "PassThrough"
            return (kind == WIDE and signature.dtype == "int8" and has_epilogue) and (
                f"with {signature.elementwise}, {TYPE} must be int8_t"
            )

        @rules.add(
            Kind.TARGET, "c-lds-size", (round_, TYPE, buffers, "signature", "target"), source
        )
        def _(
            tile: Lengths, kind: str, copies: int, signature: Signature, target: Target
        ) -> Complaint:
            """A round fits in LDS, where it takes the place of A and B."""
            size = copies * prod(tile) * (4 if kind == WIDE else signature.size)
            return size > target.lds_bytes and (
                f"a round of {tile[1]} x {tile[3]} takes {size} bytes of LDS, "
                f"but {target.name} has {target.lds_bytes}"
            )

        @rules.add(Kind.PROBLEM, "c-store-aligned", (self.store, self.run), source)
        def _(vector: int, run: tuple[int, str]) -> Complaint:
            """A store stays within one row of the output, so its length divides the row's."""
            return (
                run[0] % vector != 0 and f"{self.store}={vector} does not divide {run[1]}={run[0]}"
            )

        self._add_advice(rules, round_, width)

    def _add_round_rule(self, rules: RuleBook, axis: int, source: str) -> None:
        name, letter = self.per_round[axis], "mn"[axis]

        @rules.add(Kind.TEMPLATE, f"c-rounds-{letter}", (name, self.sides), source)
        def _(per_round: int, sides: tuple[Side, Side]) -> Complaint:
            """A wave's repeats are a whole number of rounds."""
            repeats = sides[axis].repeats
            return repeats % per_round != 0 and (
                f"{name}={per_round} does not divide the {repeats} repeats along {letter.upper()}"
            )

    def _add_advice(self, rules: RuleBook, round_: Derived, width: Derived) -> None:
        @rules.add(Kind.ADVICE, "c-narrow", [TYPE])
        def _(kind: str) -> Complaint:
            """Outputs pass through LDS in their own type, as in CK's instances."""
            return kind != NARROW and "twice the LDS traffic"

        @rules.add(Kind.ADVICE, "c-short-rounds", [self.per_round[0]])
        def _(per_round: int) -> Complaint:
            """A round grows along N, which makes longer runs in memory, and not along M."""
            return per_round > 1 and "a tall round"

        @rules.add(Kind.ADVICE, "c-shared-out", (self.cluster, "BlockSize"))
        def _(cluster: Lengths, block: int) -> Complaint:
            """More than half of the threads store."""
            return 2 * prod(cluster) <= block and "few threads store"

        @rules.add(Kind.ADVICE, "c-wide-stores", (self.store, width, self.alignment, "signature"))
        def _(vector: int, columns: int, alignment: int, signature: Signature) -> Complaint:
            """Stores are as wide as a thread's columns and the problem allow."""
            return vector != widest(signature, columns, alignment) and "narrow stores"

        @rules.add(Kind.ADVICE, "c-coalesced", (width, self.alignment, "signature"))
        def _(columns: int, alignment: int, signature: Signature) -> Complaint:
            """A thread's columns are about one store wide, so that neighbours store together."""
            vector = widest(signature, alignment)
            return not vector <= 2 * columns <= 4 * vector and "scattered or narrow stores"
