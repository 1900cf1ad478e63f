"""What one block of a matrix-core kernel does, for the cost estimate. The WMMA, XDL and CK Tile
kernels each describe their block as a `BlockPlan`, and share the formula."""

from typing import NamedTuple

from cktune.solver.hardware.targets import Chip, Target
from cktune.solver.kernels import common
from cktune.solver.model.estimate import Work
from cktune.solver.model.problem import Mnk, Problem

SECTOR = 32  # bytes that the cache serves at once
IDEAL_STEP = 64  # bytes of each row


class Buffers(NamedTuple):
    """How many steps along K the loop holds in each place."""

    ahead: int  # steps whose loads are under way
    staged: int  # in registers, on their way to LDS
    lds: int
    operands: int = 0  # in registers, for the instruction; 0 for less than a whole step


IDEAL_BUFFERS = Buffers(ahead=4, staged=0, lds=0)


class OperandPlan(NamedTuple):
    """How A or B gets to the instruction in one step. Counts are summed over the threads."""

    loads: float
    stores: float
    sector_use: float  # the share of each loaded sector that the step needs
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
    other_bytes: int  # of memory traffic for the whole problem, beyond its three tensors


def work(plan: BlockPlan, problem: Problem, target: Target, chip: Chip) -> Work:
    sizes, buffers, (m, n, step) = problem.signature.sizes, plan.buffers, plan.tile
    waves, outputs = plan.threads / chip.wave, m * n / plan.threads
    # Each wave reads its own rows of A and columns of B. On gfx11 both halves of a wave do.
    twice = 2 if target.matrix == "gfx11" else 1
    instructions, lds, cache, registers, stored = 10 * waves, 0.0, 0.0, 32 + outputs, 0
    for index, operand in enumerate(plan.operands):
        tile_bytes = plan.tile[index] * step * sizes[index]
        read = tile_bytes * operand.readers * twice
        copying = operand.loads * common.load_cost(index, problem) + operand.stores
        instructions += (copying + read / operand.read_bytes) / chip.wave
        if operand.is_in_lds:
            lds += tile_bytes + read * (1 if operand.read_bytes >= 8 else 2)
            stored += tile_bytes
        cache += tile_bytes / operand.sector_use
        staged = operand.is_staged * buffers.staged * tile_bytes
        registers += (staged + (buffers.operands or 1 / 2) * read) / plan.threads / 4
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
        loads_ahead=buffers.ahead,
        other_bytes=plan.other_bytes,
    )
