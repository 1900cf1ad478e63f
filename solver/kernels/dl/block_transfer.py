"""In each step, a DL kernel copies a tile of A and one of B from global memory to LDS.

The tile is seen as [K0, 1, M, K1] (for B, N in place of M), and lies in LDS in that order. Here
K = K0 x K1. A *cluster* of threads covers the tile, each thread with one *slice*. A thread loads
its slice in *source vectors* and stores it to LDS in *destination vectors*. All four are lengths
along those four dimensions.
"""

from dataclasses import dataclass
from itertools import product
from math import ceil, prod
from operator import mod, mul

from cktune.solver.kernels.common import VECTOR_LENGTHS, WIDEST_ACCESS, widest_vector
from cktune.solver.model.parameter import Lengths, Parameter, Values, is_power_of_two, show
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Kind, RuleBook
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES

_BLOCKWISE = "blockwise_tensor_slice_transfer_v5r1.hpp"
_THREADWISE = "threadwise_tensor_slice_transfer_v5r1.hpp"
_K_FASTEST, _ROWS_FASTEST = (1, 2, 0, 3), (0, 3, 1, 2)
_K0 = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Traffic:
    """What one step's copy costs."""

    threads: int
    loads: float  # per thread
    stores: float
    elements: float
    bank_conflicts: int


class Copy:
    """The seven parameters of the copy of A (0) or B (1), in an op that has `any_layout` or not."""

    def __init__(self, operand: int, *, any_layout: bool) -> None:
        self.operand, matrix, rows = operand, "AB"[operand], "MN"[operand]
        stem, dims = f"{matrix}BlockTransfer", f"K0_{rows}0_{rows}1_K1"
        self.matrix = matrix
        self.rows = f"{rows}PerBlock"
        self.slice = f"{stem}ThreadSliceLengths_{dims}"
        self.cluster = f"{stem}ThreadClusterLengths_{dims}"
        self.arrange_order = f"{stem}ThreadClusterArrangeOrder"
        self.access_order = f"{stem}SrcAccessOrder"
        self.source = f"{stem}SrcVectorTensorLengths_{dims}"
        self.source_order = f"{stem}SrcVectorTensorContiguousDimOrder"
        self.destination = f"{stem}DstVectorTensorLengths_{dims}"
        threads = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
        vectors = [(k0, 1, 1, k1) for k0, k1 in product(VECTOR_LENGTHS, repeat=2) if k0 * k1 <= 16]
        vectors += [(1, 1, n, 1) for n in VECTOR_LENGTHS[1:] if any_layout]
        self._orders = (_K_FASTEST, _ROWS_FASTEST) if any_layout else (_K_FASTEST,)
        self.parameters = (
            Parameter(
                self.slice,
                f"The piece of the {matrix} tile that one thread copies.",
                tuple(product(_K0, [1], (1, 2, 3, 4, 8), VECTOR_LENGTHS)),
                limit=(64, 1, 1024, 16),
                cuda="values per thread of a tiled copy",
            ),
            Parameter(
                self.cluster,
                "How many threads share the copy, along each dimension.",
                tuple(product(_K0, [1], threads, [1])),
                limit=(64, 1, 256, 16),
                cuda="thread layout of a tiled copy",
            ),
            Parameter(
                self.arrange_order,
                "How thread ids run through the cluster, slowest dimension first.",
                self._orders,
                is_order=True,
            ),
            Parameter(
                self.access_order,
                "The order in which a thread walks its slice, slowest dimension first.",
                self._orders,
                is_order=True,
            ),
            Parameter(
                self.source,
                "The shape of one load from global memory.",
                tuple(vectors),
                cuda="vector width of a global load",
            ),
            Parameter(
                self.source_order,
                "The order of that vector's dimensions in memory, slowest first.",
                self._orders,
                is_order=True,
            ),
            Parameter(
                self.destination,
                "The shape of one store to LDS.",
                tuple((1, 1, 1, k1) for k1 in VECTOR_LENGTHS),
                cuda="vector width of a shared store",
            ),
        )
        self.names = tuple(parameter.name for parameter in self.parameters)

    def add_rules(self, rules: RuleBook, device_op_header: str) -> None:
        self._add_thread_rules(rules, self.matrix.lower())
        self._add_load_rules(rules, self.matrix.lower(), device_op_header)
        self._add_store_rules(rules, self.matrix.lower())
        self._add_advice(rules, self.matrix.lower())

    def _add_thread_rules(self, rules: RuleBook, x: str) -> None:
        tile = ("K0PerBlock", self.rows, "K1")

        @rules.add(Kind.TEMPLATE, f"{x}-covers-tile", (self.slice, self.cluster, *tile), _BLOCKWISE)
        def _(piece: Lengths, cluster: Lengths, k0: int, rows: int, k1: int) -> Complaint:
            """Slice x cluster equals the tile [K0PerBlock, 1, rows, K1] in every dimension."""
            covered = tuple(map(mul, piece, cluster))
            return covered != (k0, 1, rows, k1) and (
                f"{self.matrix}'s slice {show(piece)} x cluster {show(cluster)} covers "
                f"{show(covered)}, but the tile is {show((k0, 1, rows, k1))}"
            )

        def divides_tile(lengths: Lengths, k0: int, rows: int, k1: int) -> Complaint:
            return not _divides(lengths, (k0, 1, rows, k1)) and (
                f"{show(lengths)} does not divide the tile {show((k0, 1, rows, k1))}"
            )

        for name in (self.slice, self.cluster):
            rules.add(Kind.TEMPLATE, f"{x}-covers-tile", (name, *tile), _BLOCKWISE)(divides_tile)

        @rules.add(Kind.TEMPLATE, f"{x}-cluster-fits", (self.cluster, "BlockSize"), _BLOCKWISE)
        def _(cluster: Lengths, block: int) -> Complaint:
            """The cluster has at most BlockSize threads. Fewer is legal: the others wait."""
            return prod(cluster) > block and (
                f"{self.cluster}={show(cluster)} takes {prod(cluster)} threads, "
                f"but BlockSize is {block}"
            )

    def _add_load_rules(self, rules: RuleBook, x: str, device_op: str) -> None:
        @rules.add(Kind.TEMPLATE, f"{x}-load-divides", (self.source, self.slice), _THREADWISE)
        def _(vector: Lengths, piece: Lengths) -> Complaint:
            """A slice is a whole number of source vectors in every dimension."""
            return not _divides(vector, piece) and (
                f"{self.source}={show(vector)} does not divide the slice {show(piece)}"
            )

        @rules.add(Kind.TEMPLATE, f"{x}-load-length", (self.source,), "amd_buffer_addressing.hpp")
        def _(vector: Lengths) -> Complaint:
            """A source vector has 1, 2, 4, 8 or 16 elements."""
            return prod(vector) not in VECTOR_LENGTHS and (
                f"{self.source}={show(vector)} has {prod(vector)} elements, not 1, 2, 4, 8 or 16"
            )

        over: tuple[str, ...] = (self.source, self.source_order, "K1", "signature")

        @rules.add(Kind.TEMPLATE, f"{x}-load-contiguous", over, _THREADWISE)
        def _(vector: Lengths, order: Lengths, k1: int, signature: Signature) -> Complaint:
            """A source vector is one run in memory. Where that is along K, it spans one row, and
            it spans several K0 only if it holds all of K1, with K0 the slower. Otherwise it spans
            rows alone. CK checks little of this, and computes garbage."""
            name = f"{self.source}={show(vector)}"
            if not signature.runs_along_k(self.operand):
                return prod(vector) != vector[2] and f"{name} spans K, which lies apart in memory"
            if vector[1:3] != (1, 1):
                return f"{name} spans several rows, which lie apart in memory"
            if vector[0] > 1 and vector[3] != k1:
                return f"{name} spans {vector[0]} K0 but holds {vector[3]} of K1={k1}"
            return (vector[0] > 1 and k1 > 1 and order.index(0) > order.index(3)) and (
                f"{self.source_order}={show(order)} puts K1 (3) before K0 (0)"
            )

        over = (self.slice, self.source, self.access_order)

        @rules.add(Kind.TEMPLATE, f"{x}-load-order", over, _THREADWISE)
        def _(piece: Lengths, vector: Lengths, order: Lengths) -> Complaint:
            """A thread walks its slice back and forth. CK counts the slowest dimension twice when
            it works out the direction, so that dimension takes one load or an even number, unless
            it is the only one to take several. Otherwise the kernel computes garbage."""
            slowest, *others = (piece[dim] // vector[dim] for dim in order)
            return (slowest > 1 and slowest % 2 == 1 and max(others) > 1) and (
                f"{self.access_order}={show(order)} starts with a dimension that takes "
                f"{slowest} loads, an odd number"
            )

        @rules.add(Kind.PROBLEM, f"{x}-load-aligned", (self.source, "problem"), device_op)
        def _(vector: Lengths, problem: Problem) -> Complaint:
            """A source vector's length divides the length that it runs along: in a convolution,
            C. Padding does not excuse this, because a vector is valid or padding as a whole."""
            length = problem.contiguous[self.operand]
            return length % prod(vector) != 0 and (
                f"{self.source}={show(vector)} loads {prod(vector)} elements at once, which does "
                f"not divide {problem.signature.contiguous_name(self.operand)}={length}"
            )

    def _add_store_rules(self, rules: RuleBook, x: str) -> None:
        @rules.add(Kind.TEMPLATE, f"{x}-store-divides", (self.destination, self.slice), _THREADWISE)
        def _(vector: Lengths, piece: Lengths) -> Complaint:
            """A slice is a whole number of destination vectors in every dimension."""
            return not _divides(vector, piece) and (
                f"{self.destination}={show(vector)} does not divide the slice {show(piece)}"
            )

        over: tuple[str, ...] = (self.destination, "signature")

        @rules.add(Kind.TEMPLATE, f"{x}-store-length", over, "dynamic_buffer.hpp")
        def _(vector: Lengths, signature: Signature) -> Complaint:
            """A destination vector's length is a power of two, up to 256 (for int8, 16). CK aligns
            other lengths as if they were the next power of two."""
            longest = 16 if signature.dtype == "int8" else 256
            return not (is_power_of_two(prod(vector)) and prod(vector) <= longest) and (
                f"{self.destination}={show(vector)} has {prod(vector)} elements, "
                f"not a power of two up to {longest}"
            )

        over = (self.destination, self.rows, "K1")

        @rules.add(Kind.TEMPLATE, f"{x}-store-contiguous", over, _THREADWISE)
        def _(vector: Lengths, rows: int, k1: int) -> Complaint:
            """A destination vector is one run in LDS: it spans several rows only if it holds all
            of K1, and several K0 only if it holds all rows too. CK does not check this, and
            computes garbage."""
            gaps = (vector[2] > 1 and vector[3] != k1) or (
                vector[0] > 1 and vector[2:] != (rows, k1)
            )
            return gaps and (
                f"{self.destination}={show(vector)} is not contiguous in an LDS tile with "
                f"{self.rows}={rows} and K1={k1}"
            )

    def _add_advice(self, rules: RuleBook, x: str) -> None:
        @rules.add(Kind.ADVICE, f"{x}-shared-out", (self.slice, self.cluster, "BlockSize"))
        def _(piece: Lengths, cluster: Lengths, block: int) -> Complaint:
            """At least half of the threads copy, unless each has little to do."""
            return (2 * prod(cluster) < block and prod(piece) > 8) and "few threads copy"

        @rules.add(Kind.ADVICE, f"{x}-slice-shape", (self.slice, "K0PerBlock", "K1", "problem"))
        def _(piece: Lengths, k0: int, k1: int, problem: Problem) -> Complaint:
            """A slice fits in few registers, and has room for loads of at least half width."""
            wide = self._widest((k0, 1, 4, k1), problem)
            return (prod(piece) > 64 or 2 * self._widest(piece, problem) < wide) and "awkward"

        over = (self.source, self.slice, "problem")

        @rules.add(Kind.ADVICE, f"{x}-wide-loads", over)
        def _(vector: Lengths, piece: Lengths, problem: Problem) -> Complaint:
            """Loads are as wide as the slice and the problem allow."""
            return prod(vector) != self._widest(piece, problem) and "narrow loads"

        @rules.add(Kind.ADVICE, f"{x}-few-loads", over)
        def _(vector: Lengths, piece: Lengths, problem: Problem) -> Complaint:
            """A thread loads from an image at most 16 times a step. With more, clang takes minutes,
            gives up inlining, and leaves the kernel with calls and a stack."""
            return (
                problem.signature.is_image(self.operand)
                and prod(piece) > 16 * prod(vector)
                and "too many loads"
            )

        def follows_memory(order: Lengths, signature: Signature) -> Complaint:
            """Every order ends in the dimension that is contiguous in memory."""
            along_k = signature.runs_along_k(self.operand)
            return order != (_K_FASTEST if along_k else _ROWS_FASTEST) and "scattered loads"

        if len(self._orders) > 1:
            for name in (self.arrange_order, self.access_order, self.source_order):
                rules.add(Kind.ADVICE, f"{x}-orders", (name, "signature"))(follows_memory)

        @rules.add(Kind.ADVICE, f"{x}-wide-stores", (self.destination, "K1"))
        def _(vector: Lengths, k1: int) -> Complaint:
            """Stores hold all of K1."""
            return vector[3] != k1 and "narrow stores"

    def _widest(self, piece: Lengths, problem: Problem) -> int:
        run = piece[0] * piece[3] if problem.signature.runs_along_k(self.operand) else piece[2]
        return widest_vector(self.operand, run, problem)

    def traffic(self, values: Values, problem: Problem) -> Traffic:
        block, k1 = values["BlockSize"], values["K1"]
        depth = values["K0PerBlock"] * k1
        if not all(name in values for name in self.names):
            each = values[self.rows] * depth / block
            vector = self._widest((depth, 1, values[self.rows], 1), problem)
            return Traffic(block, each / vector, each / k1, each, 1)
        piece, cluster = values[self.slice], values[self.cluster]
        size = DTYPE_BYTES[problem.dtype]

        def instructions(vector: Lengths) -> float:
            return prod(piece) / prod(vector) * ceil(prod(vector) * size / WIDEST_ACCESS)

        # Threads that differ in K0 hit the same banks, and a slice of several rows skips banks.
        conflicts = min(cluster[0] * piece[2], 32)
        loads, stores = instructions(values[self.source]), instructions(values[self.destination])
        return Traffic(prod(cluster), loads, stores, prod(piece), conflicts)


def _divides(part: Lengths, whole: Lengths) -> bool:
    return not any(map(mod, whole, part))
