"""A DL kernel is a GEMM on the ordinary vector ALU, for GPUs with no matrix cores. A block computes
an MPerBlock x NPerBlock tile of the output. It walks along K in steps of K0PerBlock x K1.

The tile is cut in 2 x 2 quadrants. A thread owns an M1PerThread x N1PerThread patch at the same
place in each quadrant, and the two thread clusters say how the patches fill it:

    MPerBlock = 2 x (threads along M) x M1PerThread
    NPerBlock = 2 x (threads along N) x N1PerThread
    BlockSize = (threads along M) x (threads along N)
"""

from collections.abc import Iterator
from functools import partial
from math import ceil, gcd, prod, sqrt
from typing import Any

from cktune.solver.hardware.targets import Chip, Target
from cktune.solver.kernels import common
from cktune.solver.kernels.common import VECTOR_LENGTHS, WIDEST_ACCESS
from cktune.solver.kernels.dl import block_transfer
from cktune.solver.kernels.dl.block_transfer import Copy
from cktune.solver.model.estimate import Work
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Lengths, Parameter, Values, is_power_of_two, show
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Complaint, Kind, RuleBook
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES

BLOCKWISE = "blockwise_gemm_dl_v2r3.hpp"
CLUSTER_M, CLUSTER_N = "M1N1ThreadClusterM1Xs", "M1N1ThreadClusterN1Xs"
OUT_DIM, OUT_VECTOR = "CThreadTransferSrcDstVectorDim", "CThreadTransferDstScalarPerVector"
# The values of K1 that CK has an inner product for.
INNER_PRODUCTS = {"fp16": (1, 2, 4, 8), "bf16": (1,), "fp32": (1, 2, 4), "int8": (1, 2, 4, 8, 16)}

_CLUSTERS = ((1, 1), (3, 1), *((outer, 2) for outer in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)))
TILE = (
    Parameter(
        "BlockSize",
        "Threads in a block.",
        (32, 64, 96, 128, 192, 256),
        limit=1024,
        cuda="blockDim.x",
    ),
    Parameter(
        "MPerBlock", "Rows of a block's tile.", (16, 32, 64, 128, 256, 512), 1024, "block tile M"
    ),
    Parameter(
        "NPerBlock",
        "Columns of a block's tile.",
        (2, 4, 8, 16, 32, 48, 64, 96, 128, 256),
        1024,
        "block tile N",
    ),
    Parameter(
        "K0PerBlock",
        "Groups of K1 in one step along K.",
        (1, 2, 4, 8, 16, 32),
        limit=64,
        cuda="block tile K, over K1",
    ),
    Parameter(
        "K1",
        "Elements of K that lie together in LDS: one dot product.",
        VECTOR_LENGTHS,
        cuda="instruction tile K, as in dp4a",
    ),
)
THREADS = (
    Parameter(
        "M1PerThread",
        "Rows of a thread's patch.",
        (1, 2, 4, 8),
        limit=64,
        cuda="half of thread tile M",
    ),
    Parameter(
        "N1PerThread",
        "Columns of a thread's patch.",
        (1, 2, 4, 8),
        limit=64,
        cuda="half of thread tile N",
    ),
    Parameter("KPerThread", "Groups of K1 that a thread reads from LDS at a time.", (1,)),
    Parameter(
        CLUSTER_M,
        "Threads along M, as outer x inner.",
        _CLUSTERS,
        limit=(512, 2),
        cuda="thread layout",
    ),
    Parameter(
        CLUSTER_N,
        "Threads along N, as outer x inner.",
        _CLUSTERS,
        limit=(512, 2),
        cuda="thread layout",
    ),
)
OUTPUT = (
    Parameter(
        "CThreadTransferSrcDstAccessOrder",
        "The order in which a thread writes its outputs, over [M0, M10, M11, N0, N10, N11].",
        ((0, 1, 2, 3, 4, 5),),
        is_order=True,
    ),
    Parameter(OUT_DIM, "Which of those dimensions a store runs along.", (5,), is_index=True),
    Parameter(
        OUT_VECTOR, "Columns in one store.", VECTOR_LENGTHS, cuda="vector width of a global store"
    ),
)


def family(
    rules: RuleBook, op: str, header: str, gridwise: str, introduction: str, **facts: Any
) -> Family:
    """Adds the rules of every DL kernel to an op's own. `facts` go to `Family`."""
    a, b = (Copy(operand, any_layout=op != "conv-fwd") for operand in (0, 1))
    _add_tile_rules(rules)
    a.add_rules(rules, header)
    b.add_rules(rules, header)
    _add_output_rules(rules, gridwise)
    _add_target_rules(rules, gridwise)
    _add_advice(rules)
    return Family(
        name="dl",
        op=op,
        header=f"ck/tensor_operation/gpu/device/impl/{header}",
        introduction="\n\n".join(
            str(text).strip() for text in (introduction, __doc__, block_transfer.__doc__)
        ),
        parameters=(*TILE, *THREADS, *a.parameters, *b.parameters, *OUTPUT),
        tile=tuple(parameter.name for parameter in TILE),
        parts=(tuple(parameter.name for parameter in (*THREADS, *OUTPUT)), a.names, b.names),
        summary=tuple(parameter.name for parameter in (*TILE, *THREADS[:2])),
        rules=tuple(rules),
        tile_lengths=tile_lengths,
        stages=lambda _: 2,
        thread_at=_thread_at,
        work=partial(work, a, b),
        multiples=partial(_multiples, a, b),
        **facts,
    )


def add_plain_rules(rules: RuleBook, gridwise: str) -> None:
    """For the kernels that have no epilogue."""

    @rules.add(Kind.TEMPLATE, "types", ["signature"], "inner_product.hpp")
    def _(signature: Signature) -> Complaint:
        """The type is fp16, bf16, fp32 or int8."""
        return signature.dtype not in INNER_PRODUCTS and f"DL kernels have no {signature.dtype}"

    @rules.add(Kind.TEMPLATE, "output-dimension", [OUT_DIM, OUT_VECTOR], gridwise)
    def _(dim: int, vector: int) -> Complaint:
        """A store of several elements runs along N, which is dimension 5."""
        return (dim != 5 and vector > 1) and f"{OUT_DIM} is {dim}, not 5"


def _add_tile_rules(rules: RuleBook) -> None:
    @rules.add(Kind.TEMPLATE, "inner-product", ["K1", "signature"], "inner_product.hpp")
    def _(k1: int, signature: Signature) -> Complaint:
        """CK has inner products of 1, 2, 4 or 8 fp16; 1, 2 or 4 fp32; 1 to 16 int8; and 1 bf16."""
        known = INNER_PRODUCTS.get(signature.dtype, (k1,))
        return k1 not in known and f"K1 is {k1}, but for {signature.dtype} it is one of {known}"

    @rules.add(Kind.TEMPLATE, "block-size", ["BlockSize", CLUSTER_M, CLUSTER_N], BLOCKWISE)
    def _(block: int, along_m: Lengths, along_n: Lengths) -> Complaint:
        """BlockSize equals the threads along M times the threads along N."""
        return block != prod(along_m) * prod(along_n) and (
            f"BlockSize is {block}, but the clusters {show(along_m)} and {show(along_n)} "
            f"hold {prod(along_m) * prod(along_n)} threads"
        )

    _add_axis_rules(rules, "M", CLUSTER_M)
    _add_axis_rules(rules, "N", CLUSTER_N)

    @rules.add(
        Kind.TEMPLATE, "outputs-per-thread", ["BlockSize", "MPerBlock", "NPerBlock"], BLOCKWISE
    )
    def _(block: int, m: int, n: int) -> Complaint:
        """Each thread owns four equal patches, so MPerBlock x NPerBlock / BlockSize is a power of
        two from 4 up. CK unrolls over them in one fold expression, which clang ends at 256."""
        return (m * n % block != 0 or m * n // block not in (4, 8, 16, 32, 64, 128, 256)) and (
            f"MPerBlock={m} x NPerBlock={n} / BlockSize={block} is {m * n / block:g} outputs for "
            "each thread, not a power of two from 4 to 256"
        )

    @rules.add(Kind.TEMPLATE, "k-per-thread", ["K0PerBlock", "KPerThread"], BLOCKWISE)
    def _(k0: int, at_a_time: int) -> Complaint:
        """KPerThread divides K0PerBlock."""
        return k0 % at_a_time != 0 and f"KPerThread={at_a_time} does not divide K0PerBlock={k0}"


def _add_axis_rules(rules: RuleBook, axis: str, cluster_name: str) -> None:
    tile_name, patch_name = f"{axis}PerBlock", f"{axis}1PerThread"
    x = axis.lower()

    @rules.add(Kind.TEMPLATE, f"tile-{x}", [tile_name, cluster_name, patch_name], BLOCKWISE)
    def _(tile: int, cluster: Lengths, patch: int) -> Complaint:
        """The tile's length is exactly 2 x the threads along it x a thread's patch."""
        return tile != 2 * prod(cluster) * patch and (
            f"{tile_name} is {tile}, but 2 x {prod(cluster)} threads ({cluster_name}="
            f"{show(cluster)}) x {patch_name}={patch} is {2 * prod(cluster) * patch}"
        )

    @rules.add(Kind.TEMPLATE, f"lds-read-{x}", [patch_name, "K1"], "dtype_vector.hpp")
    def _(patch: int, k1: int) -> Complaint:
        """A thread reads patch x K1 elements from LDS as one vector, whose length is a power of
        two up to 256. CK aligns other lengths as if they were the next power of two."""
        return not (is_power_of_two(patch * k1) and patch * k1 <= 256) and (
            f"{patch_name}={patch} x K1={k1} is {patch * k1}, not a power of two up to 256"
        )


def _add_output_rules(rules: RuleBook, gridwise: str) -> None:
    @rules.add(Kind.TEMPLATE, "output-vector", [OUT_VECTOR, "N1PerThread"], gridwise)
    def _(vector: int, patch: int) -> Complaint:
        """A store has 1, 2, 4, 8 or 16 elements, and that number divides N1PerThread."""
        return (vector not in VECTOR_LENGTHS or patch % vector != 0) and (
            f"{OUT_VECTOR} is {vector}, but must be 1, 2, 4, 8 or 16 and divide N1PerThread={patch}"
        )

    @rules.add(Kind.PROBLEM, "output-aligned", [OUT_VECTOR, "problem"], gridwise)
    def _(vector: int, problem: Problem) -> Complaint:
        """A store stays within one row of the output, so its length divides the row's."""
        name, length = problem.signature.contiguous_name(2), problem.contiguous[2]
        return length % vector != 0 and f"{OUT_VECTOR}={vector} does not divide {name}={length}"


def _add_target_rules(rules: RuleBook, gridwise: str) -> None:
    common.add_launch_bound(rules)

    @rules.add(
        Kind.TARGET,
        "lds-size",
        ["MPerBlock", "NPerBlock", "K0PerBlock", "K1", "signature", "target"],
        gridwise,
    )
    def _(m: int, n: int, k0: int, k1: int, signature: Signature, target: Target) -> Complaint:
        """Two A tiles and two B tiles, of K0PerBlock x K1 elements a row, fit in LDS."""
        size = lds_bytes(m, n, k0, k1, signature.dtype)
        return size > target.lds_bytes and (
            f"2 x ({m} + {n}) rows of {k0} x {k1} {signature.dtype} take {size} bytes of LDS, "
            f"but {target.name} has {target.lds_bytes}"
        )


def _add_advice(rules: RuleBook) -> None:
    @rules.add(Kind.ADVICE, "whole-waves", ["BlockSize", "target"])
    def _(block: int, target: Target) -> Complaint:
        """A block is a whole number of waves."""
        return block % target.wave != 0 and "idle lanes"

    @rules.add(Kind.ADVICE, "thread-load", ["BlockSize", "MPerBlock", "NPerBlock"])
    def _(block: int, m: int, n: int) -> Complaint:
        """A thread has 16 to 128 outputs: fewer are bound by LDS, and more spill. A tile
        under 16 wide is bound by its loads anyway."""
        return not min(n, 16) <= m * n / block <= 128 and "too few or too many outputs"

    @rules.add(Kind.ADVICE, "step-length", [*(parameter.name for parameter in TILE), "problem"])
    def _(block: int, m: int, n: int, k0: int, k1: int, problem: Problem) -> Complaint:
        """A step is at least 8 deep, to pay for its barrier, or 4 where A is read element by
        element. It unrolls to at most 2048 multiplies a thread, as in CK's own instance: more take
        minutes to compile."""
        least = 4 if problem.alignment[0] % 2 else 8
        return (
            k0 * k1 < least or k0 * k1 * m * n > 2048 * block
        ) and "too short or too long a step"

    @rules.add(Kind.ADVICE, "tile-width", ["NPerBlock", "problem"])
    def _(n: int, problem: Problem) -> Complaint:
        """A tile is under twice as wide as the output, and under 16 wide only for a narrow one."""
        return (
            n >= max(2 * problem.gemm.n, 5) or n < min(problem.gemm.n // 4, 16)
        ) and "a poor width"

    @rules.add(Kind.ADVICE, "dot-products", ["K1", "problem"])
    def _(k1: int, problem: Problem) -> Complaint:
        """Where A and B are aligned to 8 elements, K1 fills the dot instruction."""
        return (
            gcd(*problem.alignment[:2], problem.gemm.k) % 8 == 0 and k1 < _dot_length(problem.dtype)
        ) and "no dot instruction"

    @rules.add(Kind.ADVICE, "wide-output", [OUT_VECTOR, "N1PerThread", "problem"])
    def _(vector: int, patch: int, problem: Problem) -> Complaint:
        """Stores are as wide as the patch and the problem allow."""
        return vector != common.widest_vector(2, patch, problem) and "narrow stores"


def lds_bytes(m: int, n: int, k0: int, k1: int, dtype: str) -> int:
    return 2 * (m + n) * k0 * k1 * DTYPE_BYTES[dtype]


def _dot_length(dtype: str) -> int:
    return {"fp16": 2, "int8": 4}.get(dtype, 1)


def tile_lengths(values: Values) -> Mnk:
    return Mnk(values["MPerBlock"], values["NPerBlock"], values["K0PerBlock"] * values["K1"])


def _thread_at(values: Values, _: Target, row: int, column: int) -> int:
    (_m, inner_m), (outer_n, inner_n) = values[CLUSTER_M], values[CLUSTER_N]
    m0, m1 = divmod(row % (values["MPerBlock"] // 2) // values["M1PerThread"], inner_m)
    n0, n1 = divmod(column % (values["NPerBlock"] // 2) // values["N1PerThread"], inner_n)
    return int(((m0 * outer_n + n0) * inner_m + m1) * inner_n + n1)


def work(a: Copy, b: Copy, values: Values, problem: Problem, chip: Chip) -> Work:
    tile, size = tile_lengths(values), DTYPE_BYTES[problem.dtype]
    block, k0, k1 = values["BlockSize"], values["K0PerBlock"], values["K1"]
    waves = ceil(block / chip.wave)
    outputs = tile.m * tile.n / block
    patch_m, patch_n = (values.get(f"{axis}1PerThread", sqrt(outputs) / 2) for axis in "MN")
    operands = 2 * (patch_m + patch_n)
    reads = 2 * k0 * sum(max(patch * k1 * size / WIDEST_ACCESS, 1) for patch in (patch_m, patch_n))

    dot = _dot_length(problem.dtype)
    if chip.has_dot and k1 >= dot > 1:
        arithmetic = outputs * tile.k / dot
    else:  # narrow operands are widened first
        arithmetic = (outputs + (operands if size < 4 else 0)) * tile.k
    instructions = waves * (arithmetic + reads + 10)
    lds = block * operands * tile.k * size
    registers = 24 + outputs + operands * max(k1 * size / 4, 1) * 1.5

    copies = [(x.traffic(values, problem), common.load_cost(x.operand, problem)) for x in (a, b)]
    for traffic, per_load in copies:
        instructions += traffic.threads / chip.wave * (traffic.loads * per_load + traffic.stores)
        lds += traffic.threads * traffic.stores * max(k1 * size, 4) * traffic.bank_conflicts
        registers += traffic.elements * size / 4
    # A copy that leaves threads out puts branches in the loop. clang then moves the arithmetic of
    # the last three steps below them, and keeps all of their operands in registers.
    if any(traffic.threads < block for traffic, _ in copies):
        registers += 3 * operands * tile.k * size / 4
    stores = outputs / values.get(OUT_VECTOR, common.widest_vector(2, 16, problem))
    return Work(
        gemms=problem.gemms,
        gemm=problem.gemm,
        tile=tile,
        threads=block,
        registers=registers,
        lds_bytes=lds_bytes(tile.m, tile.n, k0, k1, problem.dtype),
        step_instructions=instructions,
        step_lds_bytes=lds,
        # The cache serves whole sectors of 32 bytes.
        step_cache_bytes=(tile.m + tile.n) * max(tile.k * size, 32),
        other_instructions=waves * (200 + 2 * outputs + 8 * stores),
    )


def _multiples(a: Copy, b: Copy, instance: Instance) -> Iterator[tuple[str, int]]:
    values, signature = instance.params, instance.signature
    for operand, vector in enumerate(
        (prod(values[a.source]), prod(values[b.source]), values[OUT_VECTOR])
    ):
        yield signature.contiguous_name(operand), vector
    if signature.ndim == 0:  # it pads with MNPadding alone, and never K
        yield from zip(
            "MNK",
            (1, 1, instance.tile.k) if signature.padding == "MN" else instance.tile,
            strict=True,
        )
        return
    yield from common.unpadded_multiples(instance)
    if values["K1"] > 1 and signature.runs_along_k(1):
        yield "filter taps x C", instance.tile.k
