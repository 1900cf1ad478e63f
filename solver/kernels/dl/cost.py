"""What one block of a DL kernel does, for the cost estimate."""

from math import ceil, prod, sqrt
from typing import NamedTuple

from cktune.solver.hardware.targets import Chip
from cktune.solver.kernels import common
from cktune.solver.kernels.common import WIDEST_ACCESS, widest_vector
from cktune.solver.kernels.dl.block_transfer import OUT_VECTOR, Copy
from cktune.solver.model.parameter import Lengths, Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.model.work import Work


class _Traffic(NamedTuple):
    """What one step's copy costs."""

    threads: int
    loads: float  # per thread
    stores: float
    elements: float
    bank_conflicts: int


def lds_bytes(m: int, n: int, k0: int, k1: int, dtype: str) -> int:
    return 2 * (m + n) * k0 * k1 * DTYPE_BYTES[dtype]


def dot_length(dtype: str) -> int:
    return {"fp16": 2, "int8": 4}.get(dtype, 1)


def tile_lengths(values: Values) -> Mnk:
    return Mnk(values["MPerBlock"], values["NPerBlock"], values["K0PerBlock"] * values["K1"])


def work(a: Copy, b: Copy, values: Values, problem: Problem, chip: Chip) -> Work:
    tile, size = tile_lengths(values), DTYPE_BYTES[problem.dtype]
    block, k0, k1 = values["BlockSize"], values["K0PerBlock"], values["K1"]
    waves = ceil(block / chip.wave)
    outputs = tile.m * tile.n / block
    patch_m, patch_n = (values.get(f"{axis}1PerThread", sqrt(outputs) / 2) for axis in "MN")
    operands = 2 * (patch_m + patch_n)
    reads = 2 * k0 * sum(max(patch * k1 * size / WIDEST_ACCESS, 1) for patch in (patch_m, patch_n))

    dot = dot_length(problem.dtype)
    if chip.has_dot and k1 >= dot > 1:
        arithmetic = outputs * tile.k / dot
    else:  # narrow operands are widened first
        arithmetic = (outputs + (operands if size < 4 else 0)) * tile.k
    instructions = waves * (arithmetic + reads + 10)
    lds = block * operands * tile.k * size
    registers = 24 + outputs + operands * max(k1 * size / 4, 1) * 1.5

    copies = [(_traffic(x, values, problem), common.load_cost(x.operand, problem)) for x in (a, b)]
    for traffic, per_load in copies:
        instructions += traffic.threads / chip.wave * (traffic.loads * per_load + traffic.stores)
        lds += traffic.threads * traffic.stores * max(k1 * size, 4) * traffic.bank_conflicts
        registers += traffic.elements * size / 4
    # A copy that leaves threads out puts branches in the loop. clang then moves the arithmetic of
    # the last three steps below them, and keeps all of their operands in registers.
    if any(traffic.threads < block for traffic, _ in copies):
        registers += 3 * operands * tile.k * size / 4
    stores = outputs / values.get(OUT_VECTOR, widest_vector(2, 16, problem))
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


def _traffic(copy: Copy, values: Values, problem: Problem) -> _Traffic:
    block, k1 = values["BlockSize"], values["K1"]
    depth = values["K0PerBlock"] * k1
    if not all(name in values for name in copy.names):
        each = values[copy.rows] * depth / block
        vector = copy.widest((depth, 1, values[copy.rows], 1), problem)
        return _Traffic(block, each / vector, each / k1, each, 1)
    piece, cluster = values[copy.slice], values[copy.cluster]
    size = DTYPE_BYTES[problem.dtype]

    def instructions(vector: Lengths) -> float:
        return prod(piece) / prod(vector) * ceil(prod(vector) * size / WIDEST_ACCESS)

    # Threads that differ in K0 hit the same banks, and a slice of several rows skips banks.
    conflicts = min(cluster[0] * piece[2], 32)
    loads, stores = instructions(values[copy.source]), instructions(values[copy.destination])
    return _Traffic(prod(cluster), loads, stores, prod(piece), conflicts)
