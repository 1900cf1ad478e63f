"""What a kernel does, as the counts that the cost estimate weighs."""

from dataclasses import dataclass
from math import ceil, gcd, sqrt
from operator import truediv
from typing import Any, NamedTuple

from cktune.solver.hardware.targets import Chip
from cktune.solver.model.problem import Mnk, Problem

LINE = 128  # bytes that the cache fetches at once
CHANNELS_BYTES = 4096  # addresses that are this far apart share a channel of L2
LDS_BYTES_PER_CYCLE = 128  # 32 banks of 4 bytes
CACHE_BYTES_PER_CYCLE = 64
_L2_BYTES = 4e6  # of one die
_DIE_UNITS = 38  # the most compute units that share an L2
_ROWS_TOGETHER = 4  # CK's blocks take this many tiles along M before the next along N
_FULL_POWER = 304 * 2.1**2  # an MI300X's compute units x its clock squared
_L1_BYTES = 32768
_BOUND_REGISTERS = 256  # the launch bounds of the gridwise kernels ask for two waves to a SIMD


@dataclass(kw_only=True, slots=True)  # not frozen, which would take a tenth of the solver's time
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
    step_loads: float = 0
    step_image_loads: float = 0  # those that find a pixel and a filter tap, and test the padding
    step_lds_stores: float = 0
    step_scalings: float = 0  # multiply-adds with block scales
    step_scale_lines: float = 0  # cache lines that the waves read for A's block scales
    step_unused_bytes: float = 0  # of the cache lines that the loads touch
    step_bursts: float = 0  # stretches of memory that the loads read
    has_small_instruction: bool = False
    wave_aspect: float = 1  # the waves along N for each wave along M
    is_calibrated: bool = True  # whether enough measured times are of such a kernel
    store: int = 1  # elements in one store of the output
    pipeline: str = "gridwise"  # one of `PIPELINES`
    loads_ahead: float = 1  # steps whose loads are under way at once
    # Memory traffic for the whole problem, beyond its three tensors.
    atomic_bytes: float = 0
    transposed_bytes: float = 0
    # An ideal block may stand for any split of K up to this one, and does this share of what a
    # block does only once.
    ideal_split: int = 1


class Terms(NamedTuple):
    """The counts that the constants weigh, in cycles at the data sheet's rates where those apply.
    The fit has an array in each field."""

    # For one block.
    matrix: Any
    small_matrix: Any
    instructions: Any
    loads: Any
    image_loads: Any
    scalings: Any
    lds: Any
    lds_stores: Any
    cache: Any
    unused: Any
    evicted: Any  # the unused bytes that leave L1 before the next step reads them
    colliding: Any  # those in rows whose distance sends them to few channels
    scale_lines: Any
    bursts: Any
    steps: Any
    waits: Any
    starts: Any
    waves: Any
    outputs: Any
    stores: Any
    simds_a_wave: Any
    # For the compute unit with the most blocks.
    simds_a_resident_wave: Any
    blocks: Any
    extra_blocks: Any  # beyond the average compute unit's
    rounds: Any  # of resident blocks
    empty_round: Any  # the part of the last round that has no blocks
    # For the whole problem.
    power: Any
    memory: Any
    misses: Any
    atomics: Any
    transposes: Any
    microsecond: Any


def terms(work: Work, problem: Problem, chip: Chip) -> Terms:
    m, n, steps = map(ceil, map(truediv, work.gemm, work.tile))
    blocks, once = work.gemms * m * n, 1 / work.ideal_split
    most = ceil(blocks / chip.compute_units)
    waves = ceil(work.threads / chip.wave)
    bound = _BOUND_REGISTERS if work.pipeline == "gridwise" else chip.thread_registers
    spilled = max(work.registers - bound, 0)
    fitting = chip.registers / ((work.registers - spilled) * chip.wave)  # waves
    if chip.calibration:  # each SIMD holds whole waves; only AMD's results have tested this step
        fitting -= fitting % chip.simds
    room = min(
        chip.max_waves // waves,
        chip.lds_bytes // max(work.lds_bytes, 1),
        fitting // waves,
    )
    resident = max(min(room, most), 1)
    running = min(blocks, resident * chip.compute_units)
    rounds, byte = most / resident, chip.clock_ghz / chip.memory_gb_s
    matrix, outputs = steps * work.step_matrix_cycles, work.tile.m * work.tile.n / chip.wave * once
    instructions = steps * work.step_instructions + work.other_instructions * once
    # A spilled register is stored and loaded once a step.
    cached = work.step_cache_bytes + 8 * spilled * work.threads
    unused = steps * work.step_unused_bytes / CACHE_BYTES_PER_CYCLE
    # Two waves to a SIMD stand in for the resident blocks, which must never raise the cost.
    lines = min(most, 2 * chip.simds / waves) * (work.tile.m + work.tile.n) * LINE
    return Terms(
        matrix=matrix,
        small_matrix=matrix * work.has_small_instruction,
        instructions=instructions * chip.wave / chip.lanes,
        loads=steps * work.step_loads,
        image_loads=steps * work.step_image_loads,
        scalings=steps * work.step_scalings,
        lds=steps * work.step_lds_bytes / LDS_BYTES_PER_CYCLE,
        lds_stores=steps * work.step_lds_stores,
        cache=steps * cached / CACHE_BYTES_PER_CYCLE,
        unused=unused,
        evicted=unused * lines / (lines + 2 * _L1_BYTES),
        colliding=unused * sqrt(row_alignment(problem) / CHANNELS_BYTES),
        scale_lines=steps * work.step_scale_lines,
        bursts=steps * work.step_bursts,
        steps=steps,
        waits=steps / work.loads_ahead,
        starts=once,
        waves=waves * once,
        outputs=outputs,
        stores=outputs / work.store,
        simds_a_wave=chip.simds / waves,
        simds_a_resident_wave=chip.simds / (waves * resident),
        blocks=most,
        extra_blocks=most - blocks / chip.compute_units,
        rounds=rounds,
        empty_round=ceil(rounds) - rounds,
        power=power(chip),
        memory=sum(problem.tensor_bytes) * byte,
        misses=_missed_bytes(m, n, running, problem, chip) * byte,
        atomics=work.atomic_bytes * byte,
        transposes=work.transposed_bytes * byte,
        microsecond=chip.clock_ghz * 1000,
    )


def power(chip: Chip) -> float:
    """What the chip draws at its boost clock, as a share of an MI300X's."""
    return chip.compute_units * chip.clock_ghz**2 / _FULL_POWER


def row_alignment(problem: Problem) -> int:
    """The power of two, in bytes, that the distance between A's rows is a multiple of."""
    return gcd(problem.contiguous[0] * problem.signature.size, CHANNELS_BYTES)


def _missed_bytes(m: int, n: int, running: float, problem: Problem, chip: Chip) -> float:
    """What the L2 caches fetch for m x n tiles. The dies take the blocks in turn. The blocks that
    run together on a die share rows of A and columns of B, and a small B stays in L2."""
    dies, (a, b, *_) = ceil(chip.compute_units / _DIE_UNITS), problem.tensor_bytes
    together, group = max(running / dies, 1), min(_ROWS_TOGETHER, m)
    across = min(max(n * group / dies, 1), together)
    down = min(together / across, m / group)
    return a * n / across + b * m / down * b / (b + _L2_BYTES)
