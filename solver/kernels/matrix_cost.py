"""What one block of a matrix-core kernel does, for the cost estimate."""

from math import gcd, prod, sqrt
from typing import TYPE_CHECKING

from cktune.solver.hardware.matrix_cores import GENERATIONS
from cktune.solver.hardware.targets import Chip
from cktune.solver.kernels import common
from cktune.solver.kernels.common import WIDEST_ACCESS
from cktune.solver.kernels.matrix.block_transfer import ROWS, Copy, Way
from cktune.solver.model.estimate import Work
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import evaluate
from cktune.solver.model.tensor import DTYPE_BYTES

if TYPE_CHECKING:
    from cktune.solver.kernels.matrix.kernel import Kernel, Loop

SECTOR = 32  # bytes that the cache serves at once
IDEAL_STEP = 64  # bytes of each row


def work(kernel: "Kernel", loop: "Loop", values: Values, problem: Problem, chip: Chip) -> Work:
    size, block = DTYPE_BYTES[problem.dtype], values["BlockSize"]
    m, n = values["MPerBlock"], values["NPerBlock"]
    if "KPerBlock" in values:
        gemm, step = evaluate(kernel.gemm, values), values["KPerBlock"]
        stages, held, lds_buffers, operand_steps = (
            evaluate(each, values)
            for each in (loop.stages, loop.register_buffers, loop.lds_buffers, loop.operand_buffers)
        )
        other_bytes = kernel.other_bytes(values, problem)
    else:
        gemm = evaluate(kernel.gemm, {**values, **kernel.ideal_mode(values, problem, chip)})
        step = min(IDEAL_STEP // size, gemm.k)
        stages, held, lds_buffers, operand_steps, other_bytes = 4, 0, 0, 0, 0

    sides = evaluate(kernel.tile.sides, values)
    waves, outputs = block / chip.wave, m * n / block
    # Each wave reads its own rows of A and columns of B. On gfx11 both halves of it do.
    sharing = (sides[1].waves, sides[0].waves) if sides else (sqrt(waves),) * 2
    twice = 2 if values["target"].matrix == "gfx11" else 1
    instructions, lds, cache, registers = 10 * waves, 0.0, 0.0, 32 + outputs
    stored = 0
    for copy, rows, readers in zip(kernel.copies, (m, n), sharing, strict=True):
        way = evaluate(copy.route, values).way if copy.extra in values else Way.DIRECT
        tile_bytes = rows * step * size
        loads, stores, used = _accesses(copy, values, problem, rows * step, way)
        read_width = min(values.get(copy.k1, WIDEST_ACCESS) * size, WIDEST_ACCESS)
        read_bytes = tile_bytes * readers * twice
        per_load = common.load_cost(copy.operand, problem)
        instructions += (loads * per_load + stores + read_bytes / read_width) / chip.wave
        if way is not Way.REGISTERS:
            lds += tile_bytes + read_bytes * (1 if read_width >= 8 else 2)
            stored += tile_bytes
        cache += tile_bytes / used
        staged = 0 if way is Way.DIRECT else held * tile_bytes
        registers += (staged + (operand_steps or 1 / 2) * read_bytes) / block / 4

    vector = values.get(kernel.shuffle.store, common.widest_vector(2, 16, problem))
    rounds = 1
    if kernel.shuffle.store in values and sides:
        per_round = prod(values[name] for name in kernel.shuffle.per_round)
        rounds = max(sides[0].repeats * sides[1].repeats // per_round, 1)
    speed = GENERATIONS.get(chip.matrix, {}).get(problem.dtype, (1, 1))[1]
    # A smaller instruction reads more operands from registers for each multiply.
    issues = m * n * step / (values[kernel.tile.sizes[0]] * values[kernel.tile.sizes[1]] * 16)
    return Work(
        gemms=-(-problem.gemms * problem.gemm.k // gemm.k) * problem.gemm.n // gemm.n,
        gemm=gemm,
        tile=Mnk(m, n, step),
        threads=block,
        registers=registers,
        lds_bytes=lds_buffers * stored,
        step_instructions=instructions + issues,
        step_lds_bytes=lds,
        step_cache_bytes=cache,
        other_instructions=waves * (200 + 2 * outputs + 10 * outputs / vector + 10 * rounds),
        step_matrix_cycles=m * n * step / (max(chip.matrix_rate, 1) * speed),
        loads_ahead=stages,
        other_bytes=other_bytes,
    )


def _accesses(
    copy: Copy, values: Values, problem: Problem, elements: int, way: Way
) -> tuple[float, float, float]:
    """A step's loads and stores, summed over the threads, and how much of a sector they use."""
    size = DTYPE_BYTES[problem.dtype]
    widest = WIDEST_ACCESS // size
    if copy.dim not in values:
        return elements / widest, 0, 1
    along_rows = values[copy.dim] == ROWS
    run = min(evaluate(copy.run, values)[0], values[copy.rows if along_rows else "KPerBlock"])
    if problem.op == "conv-fwd" and copy.operand == 1:  # the weights' filter taps lie together
        run = values["KPerBlock"]
    load = values.get(copy.load) or gcd(evaluate(copy.alignment, values), widest)
    stores = elements / min(values.get(copy.store, values[copy.k1]), widest)
    if copy.cluster in values and way in (Way.PLAIN, Way.SWIZZLED):
        cluster = values[copy.cluster]
        # Idle threads leave the others more to do, and few neighbours along memory waste sectors.
        load = min(load, widest) * min(prod(cluster) / values["BlockSize"], 1)
        if not along_rows and cluster[0] < values["KPerBlock"] // values[copy.k1]:
            run = min(run, values[copy.k1] * (cluster[0] + 1) / 2)
    through_registers = way not in (Way.DIRECT, Way.REGISTERS)
    return elements / min(load, widest), stores * through_registers, min(run * size / SECTOR, 1)
