"""The cost estimate: one physical model of padding, traffic, occupancy and filling the GPU.

`terms` counts what a kernel does, and `cycles` weighs the counts with a GPU's `Constants`. Neither
knows one tile from another but by those counts. No count that grows makes the cost fall, so the
cost of an ideal block is a lower bound.
"""

from dataclasses import dataclass
from math import ceil
from operator import truediv
from typing import Any, NamedTuple

from cktune.solver.hardware.targets import Chip
from cktune.solver.model.calibration import (
    CALIBRATIONS,
    PIPELINES,
    Calibration,
    Constants,
    error_class,
)
from cktune.solver.model.problem import Mnk, Problem

LDS_BYTES_PER_CYCLE = 128  # 32 banks of 4 bytes
CACHE_BYTES_PER_CYCLE = 64
_L2_BYTES = 4e6  # of one die
_DIE_UNITS = 38  # the most compute units that share an L2
_ROWS_TOGETHER = 4  # CK's blocks take this many tiles along M before the next along N
_FULL_POWER = 304 * 2.1**2  # an MI300X's compute units x its clock squared
_UNFITTED = Constants()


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
    step_scalings: float = 0  # multiply-adds with block scales
    step_unused_bytes: float = 0  # of the cache lines that the loads touch
    step_bursts: float = 0  # stretches of memory that the loads read
    has_small_instruction: bool = False
    store: int = 1  # elements in one store of the output
    pipeline: str = "gridwise"  # one of `PIPELINES`
    loads_ahead: float = 1  # steps whose loads are under way at once
    reads_ahead: bool = False  # whether a wave reads LDS while it multiplies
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
    cache: Any
    unused: Any
    bursts: Any
    steps: Any
    waits: Any
    starts: Any
    waves: Any
    outputs: Any
    stores: Any
    pipeline: Any  # an index into `PIPELINES`
    waits_for_lds: Any
    simds_a_wave: Any
    # For the compute unit with the most blocks.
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
    spilled = max(work.registers - chip.thread_registers, 0)
    room = min(
        chip.max_waves // waves,
        chip.lds_bytes // max(work.lds_bytes, 1),
        chip.registers // ((work.registers - spilled) * waves * chip.wave),
    )
    resident = max(min(room, most), 1)
    running = min(blocks, resident * chip.compute_units)
    rounds, byte = most / resident, chip.clock_ghz / chip.memory_gb_s
    matrix, outputs = steps * work.step_matrix_cycles, work.tile.m * work.tile.n / chip.wave * once
    instructions = steps * work.step_instructions + work.other_instructions * once
    # A spilled register is stored and loaded once a step.
    cached = work.step_cache_bytes + 8 * spilled * work.threads
    return Terms(
        matrix=matrix,
        small_matrix=matrix * work.has_small_instruction,
        instructions=instructions * chip.wave / chip.lanes,
        loads=steps * work.step_loads,
        image_loads=steps * work.step_image_loads,
        scalings=steps * work.step_scalings,
        lds=steps * work.step_lds_bytes / LDS_BYTES_PER_CYCLE,
        cache=steps * cached / CACHE_BYTES_PER_CYCLE,
        unused=steps * work.step_unused_bytes / CACHE_BYTES_PER_CYCLE,
        bursts=steps * work.step_bursts,
        steps=steps,
        waits=steps / work.loads_ahead,
        starts=once,
        waves=waves * once,
        outputs=outputs,
        stores=outputs / work.store,
        pipeline=PIPELINES.index(work.pipeline),
        waits_for_lds=not work.reads_ahead,
        simds_a_wave=chip.simds / waves,
        blocks=most,
        extra_blocks=most - blocks / chip.compute_units,
        rounds=rounds,
        empty_round=ceil(rounds) - rounds,
        power=chip.compute_units * chip.clock_ghz**2 / _FULL_POWER,
        memory=sum(problem.tensor_bytes) * byte,
        misses=_missed_bytes(m, n, running, problem, chip) * byte,
        atomics=work.atomic_bytes * byte,
        transposes=work.transposed_bytes * byte,
        microsecond=chip.clock_ghz * 1000,
    )


def _missed_bytes(m: int, n: int, running: float, problem: Problem, chip: Chip) -> float:
    """What the L2 caches fetch for m x n tiles. The dies take the blocks in turn. The blocks that
    run together on a die share rows of A and columns of B, and a small B stays in L2."""
    dies, (a, b, *_) = ceil(chip.compute_units / _DIE_UNITS), problem.tensor_bytes
    together, group = max(running / dies, 1), min(_ROWS_TOGETHER, m)
    across = min(max(n * group / dies, 1), together)
    down = min(together / across, m / group)
    return a * n / across + b * m / down * b / (b + _L2_BYTES)


def cycles(t: Terms, c: Constants) -> Any:
    """The cycles for the whole problem. This is arithmetic alone, so that it also runs on arrays.

    Things that overlap imperfectly are combined by a norm: between their maximum and their sum.
    """
    issue = c.instruction * t.instructions + c.load * t.loads + c.image_load * t.image_loads
    issue = issue + c.scaling * t.scalings
    matrix = c.matrix * t.matrix + c.small_matrix * t.small_matrix + c.stalling * issue
    cache = c.cache * t.cache + c.unused_line * t.unused + c.burst * t.bursts
    p = c.loop_norm
    loop = (matrix**p + issue**p + (c.lds * t.lds) ** p + cache**p) ** (1 / p)
    loop = loop * (1 + c.pipelines[t.pipeline])
    ends = c.wave * t.waves + c.output * t.outputs + c.store * t.stores

    blocks, rounds = t.blocks - c.evening * t.extra_blocks, t.rounds + c.tail * t.empty_round
    # A SIMD with few waves idles while they wait for LDS and for each other.
    idle = loop * (c.idle_loop + c.idle_lds * t.waits_for_lds) + ends * c.idle_ends
    busy = (blocks * (loop + ends) + rounds * t.simds_a_wave * idle) * (1 + c.throttling * t.power)
    # Each step waits for a load, and only the resident blocks can fill that wait.
    waiting = rounds * (c.load_latency * t.waits + c.step_latency * t.steps + c.start * t.starts)
    memory, p = c.memory * t.memory + c.miss * t.misses, c.kernel_norm
    kernel = (busy**p + waiting**p + memory**p) ** (1 / p)

    launches = c.launch_us + c.clearing_us * (t.atomics > 0) + c.transposes_us * (t.transposes > 0)
    return kernel + c.atomic * t.atomics + c.transpose * t.transposes + launches * t.microsecond


def kind(work: Work, problem: Problem) -> str:
    """Kernels of one kind share their constants."""
    return f"{problem.op}, block scales" if work.step_scalings else problem.op


def calibration(work: Work, problem: Problem, chip: Chip) -> Calibration | None:
    return CALIBRATIONS.get((chip.calibration, kind(work, problem)))


def cost(work: Work, problem: Problem, chip: Chip) -> float:
    """The estimated cycles for the whole problem."""
    fitted = calibration(work, problem, chip)
    if not fitted:
        constants = _UNFITTED
    else:
        constants = fitted.constants if work.step_matrix_cycles else fitted.without_matrix_cores
    return float(cycles(terms(work, problem, chip), constants))


class Estimate(NamedTuple):
    """`us` is None where no measured times stand behind the estimate."""

    cost: float
    us: float | None = None
    error: float | None = None  # the median share by which `us` misses, on shapes that no fit saw


def estimate(work: Work, problem: Problem, chip: Chip) -> Estimate:
    own, fitted = cost(work, problem, chip), calibration(work, problem, chip)
    errors = fitted.errors if fitted and work.step_matrix_cycles else {}
    error = errors.get(error_class(problem.signature.size, work.transposed_bytes > 0))
    return Estimate(own, own / chip.clock_ghz / 1000, error) if error else Estimate(own)
