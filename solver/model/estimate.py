"""The cost estimate: one physical model of padding, traffic, occupancy and filling the GPU.

The estimate ranks instances and is never shown as a time. No constant is fitted to measurements.
"""

from dataclasses import dataclass
from math import ceil, hypot
from operator import truediv

from cktune.solver.hardware.targets import Chip
from cktune.solver.model.problem import Mnk, Problem

LDS_BYTES_PER_CYCLE = 128  # 32 banks of 4 bytes
CACHE_BYTES_PER_CYCLE = 64
MEMORY_LATENCY_CYCLES = 500


@dataclass(frozen=True, kw_only=True)
class Work:
    """What one block does. Instructions are counted per wave and summed over the block."""

    gemms: int  # after merging groups or splitting K
    gemm: Mnk
    tile: Mnk
    threads: int
    registers: float  # per thread, spilled ones included
    lds_bytes: int
    step_instructions: float
    step_lds_bytes: float  # bank conflicts count as bytes
    step_cache_bytes: float
    other_instructions: float  # before and after the loop over K
    step_matrix_cycles: float = 0
    loads_ahead: float = 1  # steps whose loads are under way at once
    other_bytes: float = 0  # of memory traffic for the whole problem, beyond its three tensors


def cost(work: Work, problem: Problem, chip: Chip) -> float:
    """The estimated cycles for the whole problem.

    Things that overlap imperfectly are combined by `hypot`: between their maximum and their sum.
    """
    m, n, steps = map(ceil, map(truediv, work.gemm, work.tile))
    blocks_per_unit = ceil(work.gemms * m * n / chip.compute_units)
    waves = ceil(work.threads / chip.wave)
    spilled = max(work.registers - chip.thread_registers, 0)
    room = min(
        chip.max_waves // waves,
        chip.lds_bytes // max(work.lds_bytes, 1),
        chip.registers // ((work.registers - spilled) * waves * chip.wave),
    )
    resident = max(min(room, blocks_per_unit), 1)

    issue = (steps * work.step_instructions + work.other_instructions) * chip.wave / chip.lanes
    lds = steps * work.step_lds_bytes / LDS_BYTES_PER_CYCLE
    # A spilled register is stored and loaded once a step.
    cache = steps * (work.step_cache_bytes + 8 * spilled * work.threads) / CACHE_BYTES_PER_CYCLE
    # A SIMD with few waves idles while they wait for LDS and for each other.
    matrix = steps * work.step_matrix_cycles
    busy = hypot(issue, lds, cache, matrix) * (1 + 0.5 * chip.simds / (resident * waves))
    # Each step waits for a load, and only the resident blocks can fill that wait.
    waiting = (steps / work.loads_ahead + 2) * MEMORY_LATENCY_CYCLES / resident
    memory = sum(problem.tensor_bytes) / chip.memory_gb_s * chip.clock_ghz
    other = work.other_bytes / chip.memory_gb_s * chip.clock_ghz
    return hypot(blocks_per_unit * hypot(busy, waiting), memory) + other
