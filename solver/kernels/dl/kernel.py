"""A DL kernel is a GEMM on the ordinary vector ALU, for GPUs with no matrix cores. A block computes
an MPerBlock x NPerBlock tile of the output, and walks along K in steps of K0PerBlock x K1.

The tile is cut in 2 x 2 quadrants. A thread owns an M1PerThread x N1PerThread patch at the same
place in each quadrant, and the two thread clusters say how the patches fill a quadrant:

    MPerBlock = 2 x (threads along M) x M1PerThread
    NPerBlock = 2 x (threads along N) x N1PerThread
    BlockSize = (threads along M) x (threads along N)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import gcd, prod
from typing import Any

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import common
from cktune.solver.kernels.common import VECTOR_LENGTHS, widest_vector
from cktune.solver.kernels.dl import block_transfer, cost
from cktune.solver.kernels.dl.block_transfer import K0, OUT_DIM, OUT_VECTOR, Copy
from cktune.solver.kernels.type_support import ONE_TYPE, TypeSupport, type_rules
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Lengths, Parameter, Values, is_power_of_two, show
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, RuleBook, Rules, rule_set
from cktune.solver.model.signature import Signature

BLOCKWISE = "blockwise_gemm_dl_v2r3.hpp"
CLUSTER_M, CLUSTER_N = "M1N1ThreadClusterM1Xs", "M1N1ThreadClusterN1Xs"
# The values of K1 that CK has an inner product for.
INNER_PRODUCTS = {"fp16": (1, 2, 4, 8), "bf16": (1,), "fp32": (1, 2, 4), "int8": (1, 2, 4, 8, 16)}

_BLOCKS, _PATCHES = (32, 64, 96, 128, 192, 256), (1, 2, 4, 8)
_ROWS, _COLUMNS = (16, 32, 64, 128, 256, 512), (2, 4, 8, 16, 32, 48, 64, 96, 128, 256)
_CLUSTERS = ((1, 1), (3, 1), *((outer, 2) for outer in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)))
_DOT = "Elements of K that lie together in LDS: one dot product."
_ORDER = "The order in which a thread writes its outputs, over [M0, M10, M11, N0, N10, N11]."
TILE = (
    Parameter("BlockSize", "Threads in a block.", _BLOCKS, 1024, "blockDim.x"),
    Parameter("MPerBlock", "Rows of a block's tile.", _ROWS, 1024, "block tile M"),
    Parameter("NPerBlock", "Columns of a block's tile.", _COLUMNS, 1024, "block tile N"),
    Parameter("K0PerBlock", "Groups of K1 in one step along K.", K0, 64, "block tile K / K1"),
    Parameter("K1", _DOT, VECTOR_LENGTHS, cuda="instruction tile K, as in dp4a"),
)
THREADS = (
    Parameter("M1PerThread", "Rows of a thread's patch.", _PATCHES, 64, "half of thread tile M"),
    Parameter("N1PerThread", "Columns of a thread's patch.", _PATCHES, 64, "half of thread tile N"),
    Parameter("KPerThread", "Groups of K1 that a thread reads from LDS at a time.", (1,)),
    Parameter(CLUSTER_M, "Threads along M: outer x inner.", _CLUSTERS, (512, 2), "thread layout"),
    Parameter(CLUSTER_N, "Threads along N: outer x inner.", _CLUSTERS, (512, 2), "thread layout"),
)
OUTPUT = (
    Parameter("CThreadTransferSrcDstAccessOrder", _ORDER, ((0, 1, 2, 3, 4, 5),), is_order=True),
    Parameter(OUT_DIM, "Which of those dimensions a store runs along.", (5,), is_index=True),
    Parameter(OUT_VECTOR, "Columns in one store.", VECTOR_LENGTHS, cuda="output vector"),
)


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A DL device op. `header` and `gridwise` name its files in CK."""

    header: str
    gridwise: str
    any_layout: bool  # whether the op takes an A or a B whose rows lie together in memory
    types: TypeSupport = ONE_TYPE

    @cached_property
    def copies(self) -> tuple[Copy, Copy]:
        return Copy(0, self.any_layout), Copy(1, self.any_layout)

    def family(
        self,
        own_rules: Rules,
        *,
        introduction: str | None,
        multiples: common.Multiples = common.unpadded_multiples,
        **facts: Any,
    ) -> Family:
        """`multiples` gives the op's needs, apart from aligned vectors. `facts` go to `Family`."""
        a, b = self.copies
        return Family(
            name="dl",
            header=common.IMPLEMENTATIONS + self.header,
            introduction=common.paragraphs(introduction, __doc__, block_transfer.__doc__),
            parameters=(*TILE, *THREADS, *a.parameters, *b.parameters, *OUTPUT),
            tile=tuple(parameter.name for parameter in TILE),
            parts=(tuple(parameter.name for parameter in (*THREADS, *OUTPUT)), a.names, b.names),
            summary=tuple(parameter.name for parameter in (*TILE, *THREADS[:2])),
            rules=(*own_rules, *_rules(self), *_advice()),
            tile_lengths=cost.tile_lengths,
            stages=lambda _: 2,
            thread_at=_thread_at,
            work=partial(cost.work, a, b),
            multiples=lambda instance: (*self._vectors(instance), *multiples(instance)),
            **facts,
        )

    def _vectors(self, instance: Instance) -> Iterator[tuple[str, int]]:
        values, name_of = instance.params, instance.signature.contiguous_name
        yield from ((name_of(copy.operand), prod(values[copy.source])) for copy in self.copies)
        yield name_of(2), values[OUT_VECTOR]


def _thread_at(values: Values, _: Target, row: int, column: int) -> int:
    (_m, inner_m), (outer_n, inner_n) = values[CLUSTER_M], values[CLUSTER_N]
    m0, m1 = divmod(row % (values["MPerBlock"] // 2) // values["M1PerThread"], inner_m)
    n0, n1 = divmod(column % (values["NPerBlock"] // 2) // values["N1PerThread"], inner_n)
    return int(((m0 * outer_n + n0) * inner_m + m1) * inner_n + n1)


@rule_set
def plain_output_rules(rules: RuleBook, gridwise: str) -> None:
    """For the ops that have no epilogue."""

    @rules.template("types", ["signature"], "inner_product.hpp")
    def _(signature: Signature) -> Complaint:
        """The type is fp16, bf16, fp32 or int8."""
        return signature.dtype not in INNER_PRODUCTS and f"DL kernels have no {signature.dtype}"

    @rules.template("output-dimension", [OUT_DIM, OUT_VECTOR], gridwise)
    def _(dim: int, vector: int) -> Complaint:
        """A store of several elements runs along N, which is dimension 5."""
        return (dim != 5 and vector > 1) and f"{OUT_DIM} is {dim}, not 5"


@rule_set
def _rules(rules: RuleBook, kernel: Kernel) -> None:
    gridwise = kernel.gridwise
    rules.include(type_rules(kernel.types, kernel.header))

    @rules.template("inner-product", ["K1", "signature"], "inner_product.hpp")
    def _(k1: int, signature: Signature) -> Complaint:
        """CK has inner products of 1, 2, 4 or 8 fp16; 1, 2 or 4 fp32; 1 to 16 int8; and 1 bf16."""
        known = INNER_PRODUCTS.get(signature.dtype, (k1,))
        return k1 not in known and f"K1 is {k1}, but for {signature.dtype} it is one of {known}"

    @rules.template("block-size", ["BlockSize", CLUSTER_M, CLUSTER_N], BLOCKWISE)
    def _(block: int, along_m: Lengths, along_n: Lengths) -> Complaint:
        """BlockSize equals the threads along M times the threads along N."""
        return block != prod(along_m) * prod(along_n) and (
            f"BlockSize is {block}, but the clusters {show(along_m)} and {show(along_n)} "
            f"hold {prod(along_m) * prod(along_n)} threads"
        )

    rules.include(_axis_rules("M", CLUSTER_M), _axis_rules("N", CLUSTER_N))

    @rules.template("outputs-per-thread", ["BlockSize", "MPerBlock", "NPerBlock"], BLOCKWISE)
    def _(block: int, m: int, n: int) -> Complaint:
        """Each thread owns four equal patches, so MPerBlock x NPerBlock / BlockSize is a power of
        two from 4 up. CK unrolls over the outputs in one fold expression, which clang ends at 256
        terms."""
        return (m * n % block != 0 or m * n // block not in (4, 8, 16, 32, 64, 128, 256)) and (
            f"MPerBlock={m} x NPerBlock={n} / BlockSize={block} is {m * n / block:g} outputs for "
            "each thread, not a power of two from 4 to 256"
        )

    @rules.template("k-per-thread", ["K0PerBlock", "KPerThread"], BLOCKWISE)
    def _(k0: int, at_a_time: int) -> Complaint:
        """KPerThread divides K0PerBlock."""
        return k0 % at_a_time != 0 and f"KPerThread={at_a_time} does not divide K0PerBlock={k0}"

    rules.include(*(block_transfer.copy_rules(copy, kernel.header) for copy in kernel.copies))

    @rules.template("output-vector", [OUT_VECTOR, "N1PerThread"], gridwise)
    def _(vector: int, patch: int) -> Complaint:
        """A store has 1, 2, 4, 8 or 16 elements, and that number divides N1PerThread."""
        return (vector not in VECTOR_LENGTHS or patch % vector != 0) and (
            f"{OUT_VECTOR} is {vector}, but must be 1, 2, 4, 8 or 16 and divide N1PerThread={patch}"
        )

    aligned = common.aligned("output-aligned", OUT_VECTOR, common.contiguous_run(2), gridwise)
    rules.include(aligned, common.launch_bound())

    @rules.target("lds-size", [*(each.name for each in TILE[1:]), "signature", "target"], gridwise)
    def _(m: int, n: int, k0: int, k1: int, signature: Signature, target: Target) -> Complaint:
        """Two A tiles and two B tiles, of K0PerBlock x K1 elements a row, fit in LDS."""
        size = cost.lds_bytes(m, n, k0, k1, signature.dtype)
        return size > target.lds_bytes and (
            f"2 x ({m} + {n}) rows of {k0} x {k1} {signature.dtype} take {size} bytes of LDS, "
            f"but {target.name} has {target.lds_bytes}"
        )


@rule_set
def _axis_rules(rules: RuleBook, axis: str, cluster_name: str) -> None:
    x, tile_name, patch_name = axis.lower(), f"{axis}PerBlock", f"{axis}1PerThread"

    @rules.template(f"tile-{x}", [tile_name, cluster_name, patch_name], BLOCKWISE)
    def _(tile: int, cluster: Lengths, patch: int) -> Complaint:
        """The tile's length is exactly 2 x the threads along that side x a thread's patch."""
        return tile != 2 * prod(cluster) * patch and (
            f"{tile_name} is {tile}, but 2 x {prod(cluster)} threads ({cluster_name}="
            f"{show(cluster)}) x {patch_name}={patch} is {2 * prod(cluster) * patch}"
        )

    @rules.template(f"lds-read-{x}", [patch_name, "K1"], "dtype_vector.hpp")
    def _(patch: int, k1: int) -> Complaint:
        """A thread reads patch x K1 elements from LDS as one vector, whose length is a power of
        two up to 256. CK aligns other lengths as if they were the next power of two."""
        return not (is_power_of_two(patch * k1) and patch * k1 <= 256) and (
            f"{patch_name}={patch} x K1={k1} is {patch * k1}, not a power of two up to 256"
        )


@rule_set
def _advice(rules: RuleBook) -> None:
    @rules.advice("whole-waves", ["BlockSize", "target"])
    def _(block: int, target: Target) -> Complaint:
        """A block is a whole number of waves."""
        return block % target.wave != 0 and "idle lanes"

    @rules.advice("thread-load", ["BlockSize", "MPerBlock", "NPerBlock"])
    def _(block: int, m: int, n: int) -> Complaint:
        """A thread has 16 to 128 outputs: with fewer the kernel is bound by LDS, and with more it
        spills registers. A tile under 16 wide is bound by its loads anyway."""
        return not min(n, 16) <= m * n / block <= 128 and "too few or too many outputs"

    @rules.advice("step-length", [*(parameter.name for parameter in TILE), "problem"])
    def _(block: int, m: int, n: int, k0: int, k1: int, problem: Problem) -> Complaint:
        """A step is at least 8 deep, to pay for its barrier, or 4 where A is read element by
        element. A step unrolls to at most 2048 multiplies a thread, as in CK's own instance. Longer
        steps take minutes to compile."""
        least = 4 if problem.alignment[0] % 2 else 8
        return not least <= k0 * k1 <= 2048 * block // (m * n) and "too short or too long a step"

    @rules.advice("tile-width", ["NPerBlock", "problem"])
    def _(n: int, problem: Problem) -> Complaint:
        """A tile is under twice as wide as the output, and under 16 wide only for a narrow
        output."""
        return not min(problem.gemm.n // 4, 16) <= n < max(2 * problem.gemm.n, 5) and "a poor width"

    @rules.advice("dot-products", ["K1", "problem"])
    def _(k1: int, problem: Problem) -> Complaint:
        """Where A and B are aligned to 8 elements, K1 fills the dot instruction."""
        is_aligned = gcd(*problem.alignment[:2], problem.gemm.k) % 8 == 0
        return is_aligned and k1 < cost.dot_length(problem.dtype) and "no dot instruction"

    @rules.advice("wide-output", [OUT_VECTOR, "N1PerThread", "problem"])
    def _(vector: int, patch: int, problem: Problem) -> Complaint:
        """Stores are as wide as the patch and the problem allow."""
        return vector != widest_vector(2, patch, problem) and "narrow stores"
