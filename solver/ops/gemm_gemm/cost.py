"""What one block does, for the cost estimate. The estimate's step is a whole pass along N."""

from dataclasses import replace

from cktune.solver.hardware.targets import Chip
from cktune.solver.kernels import common, matrix_cost
from cktune.solver.kernels.matrix_cost import BlockPlan, OperandPlan
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import evaluate
from cktune.solver.model.work import Work
from cktune.solver.ops.gemm_gemm import kernel
from cktune.solver.ops.gemm_gemm.kernel import COLUMNS, D0_LOAD, KERNEL, ROWS, a0, b0, b1
from cktune.solver.ops.gemm_gemm.signature import D0, E1

_IDEAL_STEP = 128  # the longest that `solve` proposes
_IN_REGISTERS = OperandPlan(0, 0, matrix_cost.BURST, 0, 1, is_staged=False, is_in_lds=False)


def work(values: Values, problem: Problem, chip: Chip) -> Work:
    block, m, n, o = (values[name] for name in ("BlockSize", kernel.M, kernel.N, kernel.N1))
    waves, size, has_mode = block / chip.wave, problem.signature.size, kernel.K in values
    k0 = values[kernel.K] if has_mode else min(_IDEAL_STEP, problem.inner_k)
    k1 = values[kernel.K1] if has_mode else min(_IDEAL_STEP, n)
    # Each wave reads its own rows of A0, and all of B0 and B1.
    plan = BlockPlan(
        gemms=problem.gemms,
        gemm=problem.gemm,
        tile=Mnk(m, o, k1),
        threads=block,
        instruction=values[ROWS] * values[COLUMNS],
        speed=1,
        operands=[_IN_REGISTERS, b1.plan(values, problem, k1, waves)],
        buffers=evaluate(KERNEL.loop.buffers, values) if has_mode else matrix_cost.IDEAL_BUFFERS,
        store=values.get(KERNEL.shuffle.store) or common.widest_vector(E1, 16, problem),
        rounds=KERNEL.shuffle.rounds(values, evaluate(kernel.second_tile.sides, values)),
    )
    copies = [a0.plan(values, problem, k0, 1), b0.plan(values, problem, k0, waves)]
    plans = plan._replace(tile=Mnk(m, n, k0), operands=copies), plan
    first, second = (matrix_cost.work(each, problem, values["target"], chip) for each in plans)
    padded_k = common.rounded_up(problem.inner_k, k0) if has_mode else problem.inner_k
    steps: tuple[float, float] = padded_k / k0, n / k1
    # Beyond the sums of both GEMMs, an ideal mode holds nothing in registers.
    held = max(first.registers - m * n / block, second.registers - m * o / block) * has_mode

    def in_a_pass(of_first: float, of_second: float) -> float:
        return steps[0] * of_first + steps[1] * of_second

    # Between the GEMMs, each element takes its D0, an add, a ReLU and a conversion.
    run = evaluate(kernel.lane_run, values)
    load = values.get(D0_LOAD.name) or common.widest_vector(D0, run, problem)
    between = m * n * (3 + common.load_cost(D0, problem) / load) / chip.wave
    return replace(
        second,
        tile=Mnk(m, o, n),
        registers=held + m * (n + o) / block,
        lds_bytes=max(first.lds_bytes, second.lds_bytes),
        step_instructions=in_a_pass(first.step_instructions, second.step_instructions) + between,
        step_lds_bytes=in_a_pass(first.step_lds_bytes, second.step_lds_bytes),
        step_cache_bytes=in_a_pass(first.step_cache_bytes, second.step_cache_bytes) + m * n * size,
        step_matrix_cycles=in_a_pass(first.step_matrix_cycles, second.step_matrix_cycles),
        loads_ahead=1 / (1 + sum(steps)),  # a pass waits for D0, and for each step of each GEMM
    )
