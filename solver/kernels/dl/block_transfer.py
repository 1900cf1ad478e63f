"""In each step, a DL kernel copies a tile of A and one of B from global memory to LDS.

The tile is seen as [K0, 1, M, K1] (for B, N in place of M), and lies in LDS in that order. Here K =
K0 x K1. A *cluster* of threads covers the tile, each thread with one *slice*. A thread loads its
slice in *source vectors* and stores the slice to LDS in *destination vectors*. The cluster, the
slice and both vectors each have a length in the tile's four dimensions.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from operator import mod, mul

from cktune.solver.kernels import common
from cktune.solver.kernels.common import VECTOR_LENGTHS, Transfer, named, widest_vector
from cktune.solver.model.parameter import Lengths, Parameter, show
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, RuleBook, rule_set
from cktune.solver.model.signature import Signature

_BLOCKWISE = "blockwise_tensor_slice_transfer_v5r1.hpp"
_THREADWISE = "threadwise_tensor_slice_transfer_v5r1.hpp"
_K_FASTEST, _ROWS_FASTEST = (1, 2, 0, 3), (0, 3, 1, 2)
K0 = (1, 2, 4, 8, 16, 32)
# A thread's stores of its outputs are a transfer too.
OUT_DIM, OUT_VECTOR = "CThreadTransferSrcDstVectorDim", "CThreadTransferDstScalarPerVector"


@dataclass(frozen=True)
class Copy(Transfer):
    """The seven parameters of the copy of A or B."""

    any_layout: bool  # whether the op takes an operand whose rows lie together in memory

    slice = named("{0.matrix}BlockTransferThreadSliceLengths_K0_{0.axis}0_{0.axis}1_K1")
    cluster = named("{0.matrix}BlockTransferThreadClusterLengths_K0_{0.axis}0_{0.axis}1_K1")
    source = named("{0.matrix}BlockTransferSrcVectorTensorLengths_K0_{0.axis}0_{0.axis}1_K1")
    source_order = named("{0.matrix}BlockTransferSrcVectorTensorContiguousDimOrder")
    destination = named("{0.matrix}BlockTransferDstVectorTensorLengths_K0_{0.axis}0_{0.axis}1_K1")

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        slices = tuple(product(K0, [1], (1, 2, 3, 4, 8), VECTOR_LENGTHS))
        clusters = tuple(product(K0, [1], common.CLUSTER_THREADS, [1]))
        loads = [(k0, 1, 1, k1) for k0, k1 in product(VECTOR_LENGTHS, repeat=2) if k0 * k1 <= 16]
        loads += [(1, 1, n, 1) for n in VECTOR_LENGTHS[1:] if self.any_layout]
        stores = tuple((1, 1, 1, k1) for k1 in VECTOR_LENGTHS)
        orders = (_K_FASTEST, _ROWS_FASTEST) if self.any_layout else (_K_FASTEST,)
        piece = f"The piece of the {self.matrix} tile that one thread copies."
        threads = "How many threads share the copy, along each dimension."
        in_memory = "The order of a load's dimensions in memory, slowest first."
        return (
            Parameter(self.slice, piece, slices, (64, 1, 1024, 16), "values per thread of a copy"),
            Parameter(self.cluster, threads, clusters, (64, 1, 256, 16), "thread layout of a copy"),
            *self.order_parameters(orders),
            Parameter(self.source, "The shape of one load.", tuple(loads), cuda="global vector"),
            Parameter(self.source_order, in_memory, orders, is_order=True, affects_cost=False),
            Parameter(self.destination, "The shape of an LDS store.", stores, cuda="shared vector"),
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def widest(self, piece: Lengths, problem: Problem) -> int:
        """The longest load that a slice has room for."""
        run = piece[0] * piece[3] if problem.signature.runs_along_k(self.operand) else piece[2]
        return widest_vector(self.operand, run, problem)


@rule_set
def copy_rules(rules: RuleBook, copy: Copy, header: str) -> None:
    x, tile = copy.prefix, ("K0PerBlock", copy.rows, "K1")
    run = common.contiguous_run(copy.operand)

    @rules.template(f"{x}-covers-tile", (copy.slice, copy.cluster, *tile), _BLOCKWISE)
    def _(piece: Lengths, cluster: Lengths, k0: int, rows: int, k1: int) -> Complaint:
        """Slice x cluster equals the tile [K0PerBlock, 1, rows, K1] in every dimension."""
        covered = tuple(map(mul, piece, cluster))
        return covered != (k0, 1, rows, k1) and (
            f"{copy.matrix}'s slice {show(piece)} x cluster {show(cluster)} covers "
            f"{show(covered)}, but the tile is {show((k0, 1, rows, k1))}"
        )

    def divides_tile(lengths: Lengths, k0: int, rows: int, k1: int) -> Complaint:
        return not _divides(lengths, (k0, 1, rows, k1)) and (
            f"{show(lengths)} does not divide the tile {show((k0, 1, rows, k1))}"
        )

    for name in (copy.slice, copy.cluster):
        rules.template(f"{x}-covers-tile", (name, *tile), _BLOCKWISE)(divides_tile)
    rules.include(common.cluster_fits(x, copy.cluster, _BLOCKWISE))

    def divides_slice(rule: str, name: str) -> None:
        @rules.template(rule, (name, copy.slice), _THREADWISE)
        def _(vector: Lengths, piece: Lengths) -> Complaint:
            """A slice is a whole number of source vectors, and of destination vectors, in every
            dimension."""
            return not _divides(vector, piece) and (
                f"{name}={show(vector)} does not divide the slice {show(piece)}"
            )

    divides_slice(f"{x}-load-divides", copy.source)
    divides_slice(f"{x}-store-divides", copy.destination)
    rules.include(
        common.buffer_vector(f"{x}-load-length", copy.source),
        common.aligned(f"{x}-load-aligned", copy.source, run, header),
        common.lds_vector(f"{x}-store-length", copy.destination),
    )
    takes = (copy.source, copy.source_order, "K1", "signature")

    @rules.template(f"{x}-load-contiguous", takes, _THREADWISE)
    def _(vector: Lengths, order: Lengths, k1: int, signature: Signature) -> Complaint:
        """A source vector is one run in memory. Where K lies together in memory, the vector spans
        one row, and spans several K0 only if it holds all of K1, with K0 the slower. Where the rows
        lie together, the vector spans rows alone. CK checks little of this, and computes
        garbage."""
        name = f"{copy.source}={show(vector)}"
        if not signature.runs_along_k(copy.operand):
            return prod(vector) != vector[2] and f"{name} spans K, which lies apart in memory"
        if vector[1:3] != (1, 1):
            return f"{name} spans several rows, which lie apart in memory"
        if vector[0] > 1 and vector[3] != k1:
            return f"{name} spans {vector[0]} K0 but holds {vector[3]} of K1={k1}"
        return (vector[0] > 1 and k1 > 1 and order.index(0) > order.index(3)) and (
            f"{copy.source_order}={show(order)} puts K1 (3) before K0 (0)"
        )

    @rules.template(f"{x}-load-order", (copy.slice, copy.source, copy.access_order), _THREADWISE)
    def _(piece: Lengths, vector: Lengths, order: Lengths) -> Complaint:
        """A thread walks its slice back and forth. CK counts the slowest dimension twice when it
        works out the direction, so that dimension takes one load or an even number, unless no other
        dimension takes several. Otherwise the kernel computes garbage."""
        slowest, *others = (piece[dim] // vector[dim] for dim in order)
        return (slowest > 1 and slowest % 2 == 1 and max(others) > 1) and (
            f"{copy.access_order}={show(order)} starts with a dimension that takes "
            f"{slowest} loads, an odd number"
        )

    @rules.template(f"{x}-store-contiguous", (copy.destination, copy.rows, "K1"), _THREADWISE)
    def _(vector: Lengths, rows: int, k1: int) -> Complaint:
        """A destination vector is one run in LDS. The vector spans several rows only if it holds
        all of K1, and several K0 only if it holds all rows too. CK does not check this, and
        computes garbage."""
        gaps = (vector[2] > 1 and vector[3] != k1) or (vector[0] > 1 and vector[2:] != (rows, k1))
        return gaps and (
            f"{copy.destination}={show(vector)} is not contiguous in an LDS tile with "
            f"{copy.rows}={rows} and K1={k1}"
        )

    @rules.advice(f"{x}-shared-out", (copy.slice, copy.cluster, "BlockSize"))
    def _(piece: Lengths, cluster: Lengths, block: int) -> Complaint:
        """At least half of the threads copy, unless a slice has at most 8 elements."""
        return (2 * prod(cluster) < block and prod(piece) > 8) and "few threads copy"

    @rules.advice(f"{x}-slice-shape", (copy.slice, "K0PerBlock", "K1", "problem"))
    def _(piece: Lengths, k0: int, k1: int, problem: Problem) -> Complaint:
        """A slice fits in few registers, and has room for loads of at least half width."""
        wide = copy.widest((k0, 1, 4, k1), problem)
        return (prod(piece) > 64 or 2 * copy.widest(piece, problem) < wide) and "awkward"

    @rules.advice(f"{x}-wide-loads", (copy.source, copy.slice, "problem"))
    def _(vector: Lengths, piece: Lengths, problem: Problem) -> Complaint:
        """Loads are as wide as the slice and the problem allow."""
        return prod(vector) != copy.widest(piece, problem) and "narrow loads"

    @rules.advice(f"{x}-few-loads", (copy.source, copy.slice, "problem"))
    def _(vector: Lengths, piece: Lengths, problem: Problem) -> Complaint:
        """A thread loads from an image at most 16 times a step. With more loads, clang takes
        minutes, gives up inlining, and leaves the kernel with calls and a stack."""
        is_image = problem.signature.is_image(copy.operand)
        return is_image and prod(piece) > 16 * prod(vector) and "too many loads"

    def follows_memory(order: Lengths, signature: Signature) -> Complaint:
        """Every order ends in the dimension that is contiguous in memory."""
        along_k = signature.runs_along_k(copy.operand)
        return order != (_K_FASTEST if along_k else _ROWS_FASTEST) and "scattered loads"

    if copy.any_layout:
        for name in (copy.arrange_order, copy.access_order, copy.source_order):
            rules.advice(f"{x}-orders", (name, "signature"))(follows_memory)

    @rules.advice(f"{x}-wide-stores", (copy.destination, "K1"))
    def _(vector: Lengths, k1: int) -> Complaint:
        """Stores hold all of K1."""
        return vector[3] != k1 and "narrow stores"


def _divides(part: Lengths, whole: Lengths) -> bool:
    return not any(map(mod, whole, part))
