"""A lane's outputs lie in a column, which would make poor stores. So the block passes the outputs
through LDS (the *CShuffle*), in *rounds* of a few repeats. Another cluster of threads reads each
round back by rows, applies the epilogue, and stores the result.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from operator import mod

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import common
from cktune.solver.kernels.common import VECTOR_LENGTHS, named, widest
from cktune.solver.kernels.matrix.waves import MatrixTile, Sides
from cktune.solver.model.parameter import Lengths, Parameter, Values, show
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature

_GROUP = "thread_group_tensor_slice_transfer_v7.hpp"
TYPE = "CShuffleDataType"
NARROW, WIDE = "Output", "Accumulator"
_TYPE_MEANING = (
    "The type of the outputs in LDS: the output's own, or the accumulator's. The output's type "
    "also rounds them before the epilogue. This argument stands among the types, not in a row."
)
_THREADS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 3, 6, 12, 24, 48)
_CLUSTERS = tuple((1, m, 1, n) for m, n in product(_THREADS, repeat=2) if m * n <= 256)
RUN, ALIGNMENT = common.contiguous_run(2), common.alignment(2)


@dataclass(frozen=True)
class Shuffle:
    """The parameters of the output stage, and how a device op departs from the usual stage."""

    tile: MatrixTile
    stem: str  # how the names of the cluster and the store start
    run: Derived = RUN  # the `Run` of the stores
    alignment: Derived = ALIGNMENT  # proposed stores divide this
    widest_alignment: Derived = ALIGNMENT  # for the estimate: no mode has a better one
    is_exchanged: Derived | None = None  # whether this stage sees M and N exchanged
    types: tuple[str, str] = (NARROW, WIDE)  # the usual one first

    type_parameter = property(lambda self: Parameter(TYPE, _TYPE_MEANING, self.types))
    along_m = named("CShuffleM{0.tile.shuffle_unit}PerShuffle")
    along_n = named("CShuffleN{0.tile.shuffle_unit}PerShuffle")
    cluster = named("{0.stem}ClusterLengths_MBlock_MPerBlock_NBlock_NPerBlock")
    store = named("{0.stem}ScalarPerVector_NPerBlock")

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        threads = "How many threads store a round, as [1, along M, 1, along N]."
        cluster = Parameter(self.cluster, threads, _CLUSTERS, (1, 256, 1, 256))
        store = Parameter(
            self.store, "Elements in a store.", VECTOR_LENGTHS, cuda="output alignment"
        )
        return (
            Parameter(self.along_m, "Repeats along M in a round.", (1, 2), 16, "epilogue tile"),
            Parameter(self.along_n, "The same along N.", (1, 2, 3, 4), 16, "epilogue tile"),
            replace(cluster, cuda="epilogue thread layout", affects_cost=False),
            replace(store, is_costed_alone=True),
        )

    def rounds(self, values: Values, sides: Sides | None) -> int:
        """For the estimate. Where this part is not solved yet, one round is enough."""
        if self.along_m not in values or not sides:
            return 1
        per_round: int = values[self.along_m] * values[self.along_n]
        return max(sides[0].repeats * sides[1].repeats // per_round, 1)


@rule_set
def shuffle_rules(rules: RuleBook, shuffle: Shuffle, buffers: Derived, source: str) -> None:
    store, sides, is_exchanged = shuffle.store, shuffle.tile.sides, shuffle.is_exchanged
    if is_exchanged:
        sides = derived(sides, is_exchanged)(lambda both, swap: both[::-1] if swap else both)

    @derived(sides, shuffle.along_m, shuffle.along_n)
    def round_(both: Sides, m: int, n: int) -> Lengths:
        return 1, m * both[0].waves * both[0].size, 1, n * both[1].waves * both[1].size

    @derived(round_, shuffle.cluster)
    def width(tile: Lengths, cluster: Lengths) -> int | None:
        """The columns of a round that one thread stores."""
        return None if tile[3] % cluster[3] else tile[3] // cluster[3]

    def whole_rounds(axis: int, letter: str, name: str) -> None:
        @rules.template(f"c-rounds-{letter.lower()}", (name, sides), source)
        def _(per_round: int, both: Sides) -> Complaint:
            """A wave's repeats are a whole number of rounds."""
            repeats = both[axis].repeats
            return repeats % per_round != 0 and (
                f"{name}={per_round} does not divide the {repeats} repeats along {letter}"
            )

    whole_rounds(0, "M", shuffle.along_m)
    whole_rounds(1, "N", shuffle.along_n)

    @rules.template("c-covers-round", (shuffle.cluster, round_), _GROUP)
    def _(cluster: Lengths, tile: Lengths) -> Complaint:
        """The cluster divides a round, which is [1, rows, 1, columns]. A round's rows are its
        repeats along M x the waves along M x the instruction's rows. The columns are counted
        likewise."""
        return any(map(mod, tile, cluster)) and (
            f"{shuffle.cluster}={show(cluster)} does not divide a round of {show(tile)}"
        )

    rules.include(common.cluster_fits("c", shuffle.cluster, _GROUP))
    rules.include(common.buffer_vector("c-store-length", store))

    @rules.template("c-store-divides", (store, width), "tensor_space_filling_curve.hpp")
    def _(vector: int, columns: int) -> Complaint:
        """A thread's columns of a round are a whole number of stores."""
        return columns % vector != 0 and (
            f"{store}={vector} does not divide a thread's {columns} columns of a round"
        )

    @rules.template("c-stores-unroll", (store, shuffle.cluster, round_), _GROUP)
    def _(vector: int, cluster: Lengths, tile: Lengths) -> Complaint:
        """A thread has at most 256 stores in a round, because clang ends a fold expression at 256
        terms."""
        stores = prod(tile) // prod(cluster) // vector
        return stores > 256 and f"a thread has {stores} stores in a round, more than 256"

    @rules.template("c-types", (TYPE, "signature"), "binary_element_wise_operation.hpp")
    def _(kind: str, signature: Signature) -> Complaint:
        """CK has no Add or AddRelu from int32 to int8."""
        has_epilogue = signature.elementwise != "PassThrough"
        return (kind == WIDE and signature.output == "int8" and has_epilogue) and (
            f"with {signature.elementwise}, {TYPE} must be int8_t"
        )

    @rules.target("c-lds-size", (round_, TYPE, buffers, "signature", "target"), source)
    def _(tile: Lengths, kind: str, count: int, signature: Signature, target: Target) -> Complaint:
        """A round fits in LDS, where the round takes the place of A and B."""
        size = count * prod(tile) * (4 if kind == WIDE else signature.output_size)
        return size > target.lds_bytes and (
            f"a round of {tile[1]} x {tile[3]} takes {size} bytes of LDS, "
            f"but {target.name} has {target.lds_bytes}"
        )

    rules.include(common.aligned("c-store-aligned", store, shuffle.run, source))

    def narrow(kind: str) -> Complaint:
        """Outputs pass through LDS in their own type, as in CK's instances."""
        return kind != NARROW and "twice the LDS traffic"

    def wide(kind: str) -> Complaint:
        """Sums reach the epilogue in the accumulator's type, and so are rounded once."""
        return kind != WIDE and "an early rounding"

    usual_type = narrow if shuffle.types[0] == NARROW else wide
    rules.advice(f"c-{usual_type.__name__}", [TYPE])(usual_type)

    @rules.advice("c-short-rounds", [shuffle.along_m])
    def _(per_round: int) -> Complaint:
        """A round grows along N, which makes longer runs in memory, and not along M."""
        return per_round > 1 and "a tall round"

    @rules.advice("c-shared-out", (shuffle.cluster, "BlockSize"))
    def _(cluster: Lengths, block: int) -> Complaint:
        """More than half of the threads store."""
        return 2 * prod(cluster) <= block and "few threads store"

    @rules.advice("c-wide-stores", (store, width, shuffle.alignment, "signature"))
    def _(vector: int, columns: int, alignment: int, signature: Signature) -> Complaint:
        """Stores are as wide as a thread's columns and the problem allow."""
        return vector != widest(signature.output_size, columns, alignment) and "narrow stores"

    @rules.advice("c-coalesced", (width, shuffle.alignment, "signature"))
    def _(columns: int, alignment: int, signature: Signature) -> Complaint:
        """A thread's columns are about one store wide, so that neighbours store together."""
        vector = widest(signature.output_size, alignment)
        return not vector <= 2 * columns <= 4 * vector and "scattered or narrow stores"
