"""What one block of a matrix-core kernel does, for the cost estimate. The WMMA, XDL and CK Tile
kernels each describe their block as a `BlockPlan`, and share the formula."""

from math import sqrt
from typing import NamedTuple

from cktune.solver.hardware.targets import Chip, Target
from cktune.solver.kernels import common
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.work import LINE, Work

SECTOR = 32  # bytes that the cache serves at once
BURST = 256  # bytes that lie together in one channel of memory
IN_FLIGHT = 32768  # bytes of loads that the pipelines for memory-bound problems keep under way


class Buffers(NamedTuple):
    """How many steps along K the loop holds in each place."""

    ahead: int  # steps whose loads are under way
    staged: int  # in registers, on their way to LDS
    lds: int
    operands: float = 1 / 2  # in registers, for the instruction
    pipeline: str = "gridwise"  # as the estimate names it


IDEAL_BUFFERS = Buffers(ahead=2, staged=0, lds=0, operands=0, pipeline="ideal")


def ideal_loop(gemm: Mnk, longest: int, row_bytes: int, ideal: Buffers) -> tuple[Mnk, int, Buffers]:
    """The GEMM, the step and the buffers of a loop that beats any whose step is at most `longest`,
    with no better buffers than `ideal`. The tiles have `row_bytes` for each element of K."""
    steps = -(-gemm.k // longest)
    step, ahead = gemm.k // steps, min(ideal.ahead, max(-(-IN_FLIGHT // (row_bytes * longest)), 3))
    return gemm._replace(k=steps * step), step, ideal._replace(ahead=ahead)


class OperandPlan(NamedTuple):
    """How A or B gets to the instruction in one step. Counts are summed over the threads."""

    loads: float
    stores: float
    run_bytes: float  # that a step reads together from memory
    readers: float  # waves that read each element
    read_bytes: int  # of one read by a lane
    is_staged: bool = True  # in registers, between the load and the store
    is_in_lds: bool = True


class BlockPlan(NamedTuple):
    gemms: int  # after merging groups or splitting K
    gemm: Mnk
    tile: Mnk
    threads: int
    instruction: int  # its rows x its columns
    speed: float  # of the instruction, relative to fp16
    operands: list[OperandPlan]
    buffers: Buffers
    store: int  # elements in one store of the output
    rounds: int  # of the output through LDS
    atomic_bytes: int = 0  # the rest are as in `Work`
    transposed_bytes: int = 0
    ideal_split: int = 1
    is_calibrated: bool = True


def work(plan: BlockPlan, problem: Problem, target: Target, chip: Chip) -> Work:
    sizes, buffers, (m, n, step) = problem.signature.sizes, plan.buffers, plan.tile
    waves, outputs = plan.threads / chip.wave, m * n / plan.threads
    # Each wave reads its own rows of A and columns of B. On gfx11 both halves of a wave do.
    twice = 2 if target.matrix == "gfx11" else 1
    instructions, lds, cache, registers, stored = 10 * waves, 0.0, 0.0, 32 + outputs, 0
    loads, image_loads, unused, bursts, signature = 0.0, 0.0, 0.0, 0.0, problem.signature
    for index, operand in enumerate(plan.operands):
        tile_bytes = plan.tile[index] * step * sizes[index]
        read = tile_bytes * operand.readers * twice
        # Without LDS to share an operand through, each wave that needs the operand loads it.
        again, run = 1 if operand.is_in_lds else operand.readers, operand.run_bytes
        loads += (own := operand.loads * again / chip.wave)
        if signature.is_image(index) and signature.has_windows:
            image_loads += own * max(signature.ndim / 2, 1)
        copying = operand.loads * again * common.load_cost(index, problem) + operand.stores
        instructions += (copying + read / operand.read_bytes) / chip.wave
        if operand.is_in_lds:
            lds += tile_bytes + read * (1 if operand.read_bytes >= 8 else 2)
            stored += tile_bytes
        cache += tile_bytes * again * max(SECTOR / run, 1)
        unused += tile_bytes * max(LINE / max(run, SECTOR) - 1, 0)
        bursts += tile_bytes / min(max(run, SECTOR), BURST)
        staged = operand.is_staged * buffers.staged * tile_bytes
        registers += (staged + buffers.operands * read) / plan.threads / 4
    a, b = plan.operands
    return Work(
        gemms=plan.gemms,
        gemm=plan.gemm,
        tile=plan.tile,
        threads=plan.threads,
        registers=registers,
        lds_bytes=buffers.lds * stored,
        # A smaller instruction reads more operands from registers for each multiply.
        step_instructions=instructions + m * n * step / (plan.instruction * 16),
        step_lds_bytes=lds,
        step_cache_bytes=cache,
        other_instructions=waves
        * (200 + 2 * outputs + 10 * outputs / plan.store + 10 * plan.rounds),
        step_matrix_cycles=m * n * step / (max(chip.matrix_rate, 1) * plan.speed),
        step_loads=loads,
        step_image_loads=image_loads,
        step_scalings=signature.scalings_per_k * m * n * step / chip.wave,
        step_lds_stores=(a.stores + b.stores) / chip.wave,
        # Each wave loads the scales of its own rows, which lie apart. No measured kernel has more
        # waves along M than along N, so that layout gets no credit here.
        step_scale_lines=m * max(a.readers, sqrt(waves)) if signature.scalings_per_k else 0,
        step_unused_bytes=unused,
        step_bursts=bursts,
        has_small_instruction=plan.instruction < 32 * 32,
        wave_aspect=a.readers / b.readers,
        is_calibrated=plan.is_calibrated,
        store=plan.store,
        pipeline=buffers.pipeline,
        loads_ahead=buffers.ahead,
        atomic_bytes=plan.atomic_bytes,
        transposed_bytes=plan.transposed_bytes,
        ideal_split=plan.ideal_split,
    )
