"""In each step, the block copies a tile of A and one of B from global memory to LDS. A's tile is
seen as [K0, M, K1], where K0 = KPerBlock / K1; B's has N in place of M. A *cluster* of threads
covers it, so each thread has a *slice* of tile / cluster. A thread loads its slice in vectors along
one dimension, and stores it to LDS in vectors along K1.
"""

from enum import Enum
from itertools import product
from math import gcd, lcm, prod
from operator import floordiv, itemgetter, mod
from typing import NamedTuple

from cktune.solver.kernels import common
from cktune.solver.kernels.common import VECTOR_LENGTHS, WIDEST_ACCESS
from cktune.solver.model.parameter import Lengths, Parameter, is_power_of_two, show
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Derived, Kind, Operand, RuleBook, derived
from cktune.solver.model.signature import Signature

_GROUP = "thread_group_tensor_slice_transfer_v4r1.hpp"
_THREAD = "threadwise_tensor_slice_transfer_v3r1.hpp"
K_FASTEST, ROWS_FASTEST = (1, 0, 2), (0, 2, 1)
ROWS, K1 = 1, 2  # the dimensions that a vector can run along
_THREADS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)


class Way(Enum):
    """How an operand gets to the matrix instruction."""

    PLAIN = "through registers to LDS"
    SWIZZLED = "through registers to LDS, with its rows permuted there"
    DIRECT = "straight to LDS"
    REGISTERS = "straight to the lanes that need it"


class Route(NamedTuple):
    way: Way
    extra_rows: int = 0


class Copy:
    """The parameters of the copy of A (0) or B (1). CK names them after `k1`, and calls the
    padding `extra`. With `splits_k1`, proposals share K1 out among threads too, which leaves each
    more rows to load at once. The op's own rules may replace `route` before `add_rules`."""

    def __init__(
        self,
        operand: int,
        k1: str,
        *,
        named: str = "",
        extra: str = "Extra",
        any_extra: bool = False,
        splits_k1: bool = False,
    ) -> None:
        self.operand, self.matrix, self.k1 = operand, "AB"[operand], k1
        rows, stem, k = (
            "MN"[operand],
            f"{self.matrix}BlockTransfer",
            (named or k1).removesuffix("1"),
        )
        self.rows, self._splits_k1 = f"{rows}PerBlock", splits_k1
        self.cluster = f"{stem}ThreadClusterLengths_{k}0_{rows}_{k}1"
        self.arrange_order = f"{stem}ThreadClusterArrangeOrder"
        self.access_order = f"{stem}SrcAccessOrder"
        self.dim, self.load = f"{stem}SrcVectorDim", f"{stem}SrcScalarPerVector"
        self.store = f"{stem}DstScalarPerVector_{k}1"
        self.extra = f"{self.matrix}BlockLds{extra}{rows}"
        self.parameters = self._parameters(any_extra)
        self.names = tuple(p.name for p in self.parameters if p.name not in (self.dim, self.extra))
        self.tile = derived("KPerBlock", self.rows, k1)(_tile)
        self.slice = derived(self.tile, self.cluster)(_slice)
        self.route = derived(self.extra)(lambda extra: Route(Way.PLAIN, extra))
        # The length that vectors run along, and what it is called.
        self.run: Derived = derived("problem")(
            lambda problem: (
                problem.contiguous[operand],
                problem.signature.contiguous_name(operand),
            )
        )
        # What the vectors' addresses are multiples of.
        self.alignment: Derived = derived("problem")(lambda problem: problem.alignment[operand])

    def _parameters(self, any_extra: bool) -> tuple[Parameter, ...]:
        orders = (K_FASTEST, ROWS_FASTEST)
        return (
            Parameter(
                self.cluster,
                f"How many threads share the copy of {self.matrix}, along each dimension.",
                tuple(
                    product((1, 2, 4, 8, 16, 32), _THREADS, (1, 2, 4) if self._splits_k1 else [1])
                ),
                (64, 256, 8),
                "thread layout of a tiled copy",
            ),
            Parameter(
                self.arrange_order,
                "How thread ids run through the cluster, slowest dimension first.",
                orders,
                is_order=True,
            ),
            Parameter(
                self.access_order,
                "The order in which a thread walks its slice, slowest dimension first.",
                orders,
                is_order=True,
            ),
            Parameter(
                self.dim,
                "The dimension that a load runs along: 2 for K, 1 for the rows.",
                (K1, ROWS),
                is_index=True,
            ),
            Parameter(self.load, "Elements in one load.", VECTOR_LENGTHS, cuda="global alignment"),
            Parameter(
                self.store, "Elements in one store.", VECTOR_LENGTHS, cuda="shared alignment"
            ),
            Parameter(
                self.extra,
                "Unused rows after each K0 in LDS, against bank conflicts.",
                (1, 0),
                cuda="shared memory padding",
                is_flag=not any_extra,
                is_index=True,
            ),
        )

    def by(self, rules: RuleBook, *ways: Way) -> RuleBook:
        """For the rules that apply only where the operand takes one of `ways`."""
        return rules.where([self.route], lambda route: route.way in ways)

    def lds_elements(self, other: "Copy") -> Derived:
        @derived(self.tile, self.route, other.k1)
        def elements(tile: Lengths, route: Route, other_k1: int) -> int:
            k0, rows, k1 = tile
            used = (k0 * (rows + route.extra_rows) - route.extra_rows) * k1
            return 0 if route.way is Way.REGISTERS else common.rounded_up(used, lcm(k1, other_k1))

        return elements

    def add_rules(self, rules: RuleBook, source: str) -> None:
        x = self.matrix.lower()
        by_threads = self.by(rules, Way.PLAIN, Way.SWIZZLED)
        self._add_thread_rules(by_threads, x)
        self._add_vector_rules(by_threads, x)

        @rules.add(Kind.TEMPLATE, f"{x}-load-dimension", [self.dim], _THREAD)
        def _(dim: int) -> Complaint:
            """A load runs along one of the tile's three dimensions."""
            return dim > K1 and f"{self.dim} is {dim}, not 0, 1 or 2"

        @rules.add(Kind.PROBLEM, f"{x}-load-aligned", (self.load, self.run), source)
        def _(vector: int, run: tuple[int, str]) -> Complaint:
            """A load's length divides the length that it runs along: in a convolution, usually C.
            Padding does not excuse this, because a vector is valid or padding as a whole."""
            return (
                run[0] % vector != 0 and f"{self.load}={vector} does not divide {run[1]}={run[0]}"
            )

        self._add_advice(rules, by_threads, x)

    def require_dimension(self, rules: RuleBook, source: str) -> None:
        """For the ops that check it."""

        @rules.add(
            Kind.TEMPLATE, f"{self.matrix.lower()}-load-along", (self.dim, "signature"), source
        )
        def _(dim: int, signature: Signature) -> Complaint:
            """Loads run along the dimension that is contiguous in memory, even loads of one."""
            wanted = self.contiguous_dim(signature)
            return dim != wanted and f"{self.dim} is {dim}, but for this layout it is {wanted}"

    def require_contiguous(self, rules: RuleBook) -> None:
        """For the ops that check nothing."""
        takes = (self.dim, self.load, self.k1, "signature")

        @rules.add(Kind.TEMPLATE, f"{self.matrix.lower()}-load-along", takes, _THREAD)
        def _(dim: int, vector: int, k1: int, signature: Signature) -> Complaint:
            """Loads of several elements run along the dimension that is contiguous in memory. CK
            does not check this, and computes garbage."""
            wanted = self.contiguous_dim(signature)
            is_k = (dim, k1, wanted) == (0, 1, K1)
            return (vector > 1 and dim != wanted and not is_k) and (
                f"{self.dim} is {dim}, but for this layout it is {wanted}"
            )

        @rules.add(Kind.ADVICE, f"{self.matrix.lower()}-along-memory", (self.dim, "signature"))
        def _(dim: int, signature: Signature) -> Complaint:
            """So do loads of one."""
            return dim != self.contiguous_dim(signature) and "a misleading dimension"

    def contiguous_dim(self, signature: Signature) -> int:
        return K1 if signature.runs_along_k(self.operand) else ROWS

    def _add_thread_rules(self, rules: RuleBook, x: str) -> None:
        @rules.add(Kind.TEMPLATE, f"{x}-covers-tile", (self.cluster, self.tile), _GROUP)
        def _(cluster: Lengths, tile: Lengths) -> Complaint:
            """The cluster divides the tile [KPerBlock / K1, rows, K1] in every dimension."""
            return any(map(mod, tile, cluster)) and (
                f"{self.cluster}={show(cluster)} does not divide the tile {show(tile)}"
            )

        @rules.add(Kind.TEMPLATE, f"{x}-cluster-fits", (self.cluster, "BlockSize"), _GROUP)
        def _(cluster: Lengths, block: int) -> Complaint:
            """The cluster has at most BlockSize threads. Fewer is legal: the others wait."""
            return prod(cluster) > block and (
                f"{self.cluster}={show(cluster)} takes {prod(cluster)} threads, "
                f"but BlockSize is {block}"
            )

    def _add_vector_rules(self, rules: RuleBook, x: str) -> None:
        @rules.add(Kind.TEMPLATE, f"{x}-load-length", [self.load], "amd_buffer_addressing.hpp")
        def _(vector: int) -> Complaint:
            """A load has 1, 2, 4, 8 or 16 elements, whatever their size: CK splits one of more
            than 16 bytes into several buffer instructions."""
            return vector not in VECTOR_LENGTHS and f"{self.load} is {vector}, not 1, 2, 4, 8 or 16"

        @rules.add(Kind.TEMPLATE, f"{x}-load-divides", (self.load, self.dim, self.slice), _THREAD)
        def _(vector: int, dim: int, piece: Lengths) -> Complaint:
            """A slice is a whole number of loads along their dimension."""
            return (dim <= K1 and piece[dim] % vector != 0) and (
                f"{self.load}={vector} does not divide dimension {dim} of the slice {show(piece)}"
            )

        takes: tuple[Operand, ...] = (self.store, "signature")

        @rules.add(Kind.TEMPLATE, f"{x}-store-length", takes, "dynamic_buffer.hpp")
        def _(vector: int, signature: Signature) -> Complaint:
            """A store to LDS is a power of two long. For int8, CK spells out the LDS instructions'
            widths, which end at 16."""
            longest = 16 if signature.dtype == "int8" else 256
            return not (is_power_of_two(vector) and vector <= longest) and (
                f"{self.store} is {vector}, not a power of two up to {longest}"
            )

        @rules.add(Kind.TEMPLATE, f"{x}-store-divides", (self.store, self.slice), _THREAD)
        def _(vector: int, piece: Lengths) -> Complaint:
            """A slice is a whole number of stores along K1. CK does not check this."""
            return piece[K1] % vector != 0 and (
                f"{self.store}={vector} does not divide the last length of the slice {show(piece)}"
            )

    def _add_advice(self, rules: RuleBook, by_threads: RuleBook, x: str) -> None:
        def follows_loads(order: Lengths, dim: int) -> Complaint:
            """Both orders end in the dimension that loads run along."""
            return order != (ROWS_FASTEST if dim == ROWS else K_FASTEST) and "scattered loads"

        for name in (self.arrange_order, self.access_order):
            rules.add(Kind.ADVICE, f"{x}-orders", (name, self.dim))(follows_loads)

        @by_threads.add(Kind.ADVICE, f"{x}-shared-out", (self.cluster, self.tile, "BlockSize"))
        def _(cluster: Lengths, tile: Lengths, block: int) -> Complaint:
            """More than half of the threads copy, or of as many as there are K1s to copy."""
            return 2 * prod(cluster) <= min(block, tile[0] * tile[1]) and "few threads copy"

        takes = (self.load, self.slice, self.dim, self.alignment, "signature")

        @by_threads.add(Kind.ADVICE, f"{x}-wide-loads", takes)
        def _(
            vector: int, piece: Lengths, dim: int, alignment: int, signature: Signature
        ) -> Complaint:
            """Loads are as wide as the slice and the problem allow."""
            return vector != widest(signature, piece[dim], alignment) and "narrow loads"

        @by_threads.add(Kind.ADVICE, f"{x}-few-loads", (self.load, self.slice, "problem"))
        def _(vector: int, piece: Lengths, problem: Problem) -> Complaint:
            """A thread loads from an image at most 32 times a step. With more, clang gives up
            inlining, and leaves the kernel with calls and a stack."""
            return (
                problem.signature.is_image(self.operand)
                and prod(piece) > 32 * vector
                and "too many loads"
            )

        held = derived(self.slice)(itemgetter(K1)) if self._splits_k1 else self.k1

        @rules.add(Kind.ADVICE, f"{x}-wide-stores", (self.store, held, "signature"))
        def _(vector: int, k1: int, signature: Signature) -> Complaint:
            """Stores hold all that a thread has of K1, up to 16 bytes."""
            return vector != widest(signature, k1) and "narrow stores"


def widest(signature: Signature, *lengths: int) -> int:
    """The longest vector that one instruction moves, of those that divide all of `lengths`."""
    return gcd(WIDEST_ACCESS // signature.size, *lengths)


def _tile(k: int, rows: int, k1: int) -> Lengths | None:
    return None if k % k1 else (k // k1, rows, k1)


def _slice(tile: Lengths, cluster: Lengths) -> Lengths | None:
    return None if any(map(mod, tile, cluster)) else tuple(map(floordiv, tile, cluster))
