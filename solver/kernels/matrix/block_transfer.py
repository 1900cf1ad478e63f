"""In each step, the block copies a tile of A and one of B from global memory to LDS. A's tile is
seen as [K0, M, K1], where K0 = KPerBlock / K1; B's has N in place of M. A *cluster* of threads
covers the tile, so each thread has a *slice* of tile / cluster. A thread loads its slice in vectors
along one dimension, and stores the slice to LDS in vectors along K1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, partial
from itertools import product
from math import gcd, lcm, prod
from operator import floordiv, itemgetter, mod
from typing import NamedTuple

from cktune.solver.kernels import common, matrix_cost
from cktune.solver.kernels.common import VECTOR_LENGTHS, WIDEST_ACCESS, Transfer, named, widest
from cktune.solver.kernels.matrix_cost import OperandPlan
from cktune.solver.model.parameter import Lengths, Parameter, Values, show
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, evaluate, rule_set
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.model.work import LINE

_GROUP = "thread_group_tensor_slice_transfer_v4r1.hpp"
_THREAD = "threadwise_tensor_slice_transfer_v3r1.hpp"
K_FASTEST, ROWS_FASTEST = (1, 0, 2), (0, 2, 1)
ROWS, K1 = 1, 2  # the dimensions that a vector can run along


class Way(Enum):
    """How an operand gets to the matrix instruction."""

    PLAIN = "through registers to LDS"
    SWIZZLED = "through registers to LDS, with its rows permuted there"
    DIRECT = "straight to LDS"
    REGISTERS = "straight to the lanes that need it"


class Route(NamedTuple):
    way: Way
    extra_rows: int = 0


def _plain_route(copy: "Copy") -> Derived:
    return derived(copy.extra)(lambda extra: Route(Way.PLAIN, extra))


def _padded_rows(copy: "Copy", other: "Copy") -> Derived:
    @derived(copy.tile, copy.route, other.k1)
    def elements(tile: Lengths, route: Route, other_k1: int) -> int:
        k0, rows, k1 = tile
        used = (k0 * (rows + route.extra_rows) - route.extra_rows) * k1
        return 0 if route.way is Way.REGISTERS else common.rounded_up(used, lcm(k1, other_k1))

    return elements


@dataclass(frozen=True)
class Copy(Transfer):
    """The parameters of the copy of A or B, and how a device op departs from the usual copy."""

    k1: str  # the parameter that holds this operand's K1
    k_name: str = ""  # what the other parameters' names call K, if that is not `k1` without its 1
    extra_name: str = "Extra"  # what the names call the padding
    any_extra: bool = False  # whether the padding is a number of rows, or only a flag
    splits_k1: bool = False  # whether proposals also share K1 out among threads, for wider loads
    has_dense_k: bool = False  # whether all of K lies together in memory, as a filter's taps do
    may_skip_lds: bool = False  # whether some modes do, where only one wave reads each element
    converts_late: bool = False  # to the compute type: on the way out of LDS, not on the way in
    # The `Run` of the loads, if it is not the problem's. The op then has its own load-along rule.
    own_run: Derived | None = None
    routing: Callable[["Copy"], Derived] = _plain_route
    lds_elements: Callable[["Copy", "Copy"], Derived] = _padded_rows  # given the other copy too

    k = property(lambda self: self.k_name or self.k1.removesuffix("1"))
    cluster = named("{0.matrix}BlockTransferThreadClusterLengths_{0.k}0_{0.axis}_{0.k}1")
    dim = named("{0.matrix}BlockTransferSrcVectorDim")
    load = named("{0.matrix}BlockTransferSrcScalarPerVector")
    store = named("{0.matrix}BlockTransferDstScalarPerVector_{0.k}1")
    extra = named("{0.matrix}BlockLds{0.extra_name}{0.axis}")
    step = property(lambda _: "KPerBlock")
    tile = cached_property(lambda self: derived(self.step, self.rows, self.k1)(_tile))
    slice = cached_property(lambda self: derived(self.tile, self.cluster)(_slice))
    route = cached_property(lambda self: self.routing(self))
    run = cached_property(lambda self: self.own_run or common.contiguous_run(self.operand))

    @cached_property
    def alignment(self) -> Derived:
        """What the addresses of the loads are multiples of."""
        return derived(self.run)(itemgetter(0)) if self.own_run else common.alignment(self.operand)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        along_k1 = (1, 2, 4) if self.splits_k1 else (1,)
        clusters = tuple(product((1, 2, 4, 8, 16, 32), common.CLUSTER_THREADS, along_k1))
        threads = f"How many threads share the copy of {self.matrix}, along each dimension."
        along = "The dimension that a load runs along: 2 for K, 1 for the rows."
        rows = "Unused rows after each K0 in LDS, against bank conflicts."
        padding = Parameter(self.extra, rows, (1, 0), cuda="shared memory padding", is_index=True)
        costed = partial(Parameter, is_costed_alone=True)
        return (
            costed(self.cluster, threads, clusters, (64, 256, 8), "thread layout of a copy"),
            *self.order_parameters((K_FASTEST, ROWS_FASTEST)),
            Parameter(self.dim, along, (K1, ROWS), is_index=True),
            costed(self.load, "Elements in a load.", VECTOR_LENGTHS, cuda="global alignment"),
            costed(self.store, "Elements in a store.", VECTOR_LENGTHS, cuda="shared alignment"),
            replace(padding, is_flag=not self.any_extra, affects_cost=False),
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters that are solved as one part. The other two belong to the mode."""
        return self.cluster, self.arrange_order, self.access_order, self.load, self.store

    @cached_property
    def can_be_in_lds(self) -> bool:
        return bool(self.route.over) or evaluate(self.route, {}).way is not Way.REGISTERS

    def by(self, rules: RuleBook, *ways: Way) -> RuleBook:
        """For the rules that apply only where the operand takes one of `ways`."""
        return rules.where([self.route], lambda route: route.way in ways)

    def size(self, signature: Signature) -> int:
        """Of one element in global memory. Any further operand has B's type."""
        return signature.sizes[self.operand > 0]

    def lds_dtype(self, signature: Signature) -> str:
        return (signature.inputs if self.converts_late else signature.computes)[self.operand > 0]

    def contiguous_dim(self, signature: Signature) -> int:
        return K1 if signature.runs_along_k(self.operand) else ROWS

    def plan(self, values: Values, problem: Problem, step: int, readers: float) -> OperandPlan:
        """For the estimate. Where the mode or this part is not solved yet, the copy is ideal."""
        size, elements = self.size(problem.signature), values[self.rows] * step
        longest = WIDEST_ACCESS // size
        read_bytes = min(values.get(self.k1, longest), longest) * size
        if self.dim not in values:
            is_in_lds = self.can_be_in_lds and not (self.may_skip_lds and readers == 1)
            loads, is_stored = elements / longest, self.routing is _plain_route
            is_short = problem.signature.runs_along_k(self.operand) and not self.own_run
            run = max(step * size, LINE) if is_short else matrix_cost.BURST
            return OperandPlan(loads, loads * is_stored, run, readers, read_bytes, False, is_in_lds)
        way, k1 = evaluate(self.route, values).way, values[self.k1]
        by_threads, along_rows = way in (Way.PLAIN, Way.SWIZZLED), values[self.dim] == ROWS
        in_tile = values[self.rows] if along_rows else step
        run = step if self.has_dense_k else min(evaluate(self.run, values)[0], in_tile)
        load = min(values.get(self.load) or gcd(evaluate(self.alignment, values), longest), longest)
        if by_threads and (cluster := values.get(self.cluster)):
            # Idle threads leave the others more to do. Few neighbours along memory waste sectors.
            load *= min(prod(cluster) / values["BlockSize"], 1)
            if not along_rows and cluster[0] < step // k1:
                run = min(run, k1 * (cluster[0] + 1) / 2)
        stores = by_threads * elements / min(values.get(self.store, k1), longest)
        is_staged, is_in_lds = way is not Way.DIRECT, way is not Way.REGISTERS
        accesses = elements / load, stores, run * size
        return OperandPlan(*accesses, readers, read_bytes, is_staged, is_in_lds)


def _tile(k: int, rows: int, k1: int) -> Lengths | None:
    return None if k % k1 else (k // k1, rows, k1)


def _slice(tile: Lengths, cluster: Lengths) -> Lengths | None:
    return None if any(map(mod, tile, cluster)) else tuple(map(floordiv, tile, cluster))


@rule_set
def copy_rules(rules: RuleBook, copy: Copy, source: str, checks_dim: bool) -> None:
    x, by_threads = copy.prefix, copy.by(rules, Way.PLAIN, Way.SWIZZLED)
    along = _loads_along_memory(copy, x, source) if checks_dim else _vectors_along_memory(copy, x)
    rules.include(() if copy.own_run else along)
    by_threads.include(_thread_rules(copy, x))
    rules.include(common.aligned(f"{x}-load-aligned", copy.load, copy.run, source))

    @rules.template(f"{x}-load-dimension", [copy.dim], _THREAD)
    def _(dim: int) -> Complaint:
        """A load runs along one of the tile's three dimensions."""
        return dim > K1 and f"{copy.dim} is {dim}, not 0, 1 or 2"

    def follows_loads(order: Lengths, dim: int) -> Complaint:
        """The cluster's order and the access order both end in the dimension that loads run
        along."""
        return order != (ROWS_FASTEST if dim == ROWS else K_FASTEST) and "scattered loads"

    for name in (copy.arrange_order, copy.access_order):
        rules.advice(f"{x}-orders", (name, copy.dim))(follows_loads)

    @by_threads.advice(f"{x}-shared-out", (copy.cluster, copy.tile, "BlockSize"))
    def _(cluster: Lengths, tile: Lengths, block: int) -> Complaint:
        """The cluster has more than half of the block's threads, or more than half as many threads
        as the tile has K1s."""
        return 2 * prod(cluster) <= min(block, tile[0] * tile[1]) and "few threads copy"

    takes = (copy.load, copy.slice, copy.dim, copy.alignment, "signature")

    @by_threads.advice(f"{x}-wide-loads", takes)
    def _(vector: int, piece: Lengths, dim: int, aligned: int, signature: Signature) -> Complaint:
        """Loads are as wide as the slice and the problem allow."""
        return vector != widest(copy.size(signature), piece[dim], aligned) and "narrow loads"

    @by_threads.advice(f"{x}-few-loads", (copy.load, copy.slice, "problem"))
    def _(vector: int, piece: Lengths, problem: Problem) -> Complaint:
        """A thread loads from an image at most 32 times a step. With more loads, clang gives up
        inlining, and leaves the kernel with calls and a stack."""
        is_image = problem.signature.is_image(copy.operand)
        return is_image and prod(piece) > 32 * vector and "too many loads"

    held = derived(copy.slice)(itemgetter(K1)) if copy.splits_k1 else copy.k1

    @rules.advice(f"{x}-wide-stores", (copy.store, held, "signature"))
    def _(vector: int, k1: int, signature: Signature) -> Complaint:
        """Stores hold all that a thread has of K1, up to 16 bytes."""
        return vector != widest(DTYPE_BYTES[copy.lds_dtype(signature)], k1) and "narrow stores"


@rule_set
def _thread_rules(rules: RuleBook, copy: Copy, x: str) -> None:
    """For an operand that the cluster's threads load and then store to LDS."""

    @rules.template(f"{x}-covers-tile", (copy.cluster, copy.tile), _GROUP)
    def _(cluster: Lengths, tile: Lengths) -> Complaint:
        """The cluster divides the tile [KPerBlock / K1, rows, K1] in every dimension."""
        return any(map(mod, tile, cluster)) and (
            f"{copy.cluster}={show(cluster)} does not divide the tile {show(tile)}"
        )

    rules.include(common.cluster_fits(x, copy.cluster, _GROUP))
    rules.include(common.buffer_vector(f"{x}-load-length", copy.load))
    in_lds = derived("signature")(copy.lds_dtype)
    rules.include(common.lds_vector(f"{x}-store-length", copy.store, in_lds))

    @rules.template(f"{x}-load-divides", (copy.load, copy.dim, copy.slice), _THREAD)
    def _(vector: int, dim: int, piece: Lengths) -> Complaint:
        """A slice is a whole number of loads along their dimension."""
        return (dim <= K1 and piece[dim] % vector != 0) and (
            f"{copy.load}={vector} does not divide dimension {dim} of the slice {show(piece)}"
        )

    @rules.template(f"{x}-store-divides", (copy.store, copy.slice), _THREAD)
    def _(vector: int, piece: Lengths) -> Complaint:
        """A slice is a whole number of stores along K1. CK does not check this."""
        return piece[K1] % vector != 0 and (
            f"{copy.store}={vector} does not divide the last length of the slice {show(piece)}"
        )


@rule_set
def _loads_along_memory(rules: RuleBook, copy: Copy, x: str, source: str) -> None:
    """For the device ops that check SrcVectorDim."""

    @rules.template(f"{x}-load-along", (copy.dim, "signature"), source)
    def _(dim: int, signature: Signature) -> Complaint:
        """Loads run along the dimension that is contiguous in memory, even loads of one element."""
        wanted = copy.contiguous_dim(signature)
        return dim != wanted and f"{copy.dim} is {dim}, but for this layout it is {wanted}"


@rule_set
def _vectors_along_memory(rules: RuleBook, copy: Copy, x: str) -> None:
    """For the device ops that do not check SrcVectorDim."""

    @rules.template(f"{x}-load-along", (copy.dim, copy.load, copy.k1, "signature"), _THREAD)
    def _(dim: int, vector: int, k1: int, signature: Signature) -> Complaint:
        """Loads of several elements run along the dimension that is contiguous in memory. CK
        does not check this, and computes garbage."""
        wanted = copy.contiguous_dim(signature)
        is_k = (dim, k1, wanted) == (0, 1, K1)
        return (vector > 1 and dim != wanted and not is_k) and (
            f"{copy.dim} is {dim}, but for this layout it is {wanted}"
        )

    @rules.advice(f"{x}-along-memory", (copy.dim, "signature"))
    def _(dim: int, signature: Signature) -> Complaint:
        """Loads of one element also run along the dimension that is contiguous in memory."""
        return dim != copy.contiguous_dim(signature) and "a misleading dimension"
