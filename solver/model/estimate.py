"""The cost estimate: one physical model of padding, traffic, occupancy and filling the GPU.

`terms` counts what a kernel does, and `cycles` weighs the counts with a GPU's `Constants`. Neither
knows one tile from another but by those counts. No count that grows makes the cost fall, and the
`Residual` reads nothing that a mode or a part sets. So the cost of an ideal block is a lower bound.
"""

from typing import Any, NamedTuple

from cktune.solver.hardware.targets import Chip
from cktune.solver.model.calibration import (
    CALIBRATIONS,
    Calibration,
    Constants,
    Pipeline,
    error_class,
)
from cktune.solver.model.problem import Problem
from cktune.solver.model.residual import block_of, factor
from cktune.solver.model.work import Terms, Work, terms

_UNFITTED, _PLAIN = Constants(), Pipeline()
# A kernel that is not calibrated ranks first only if it leads by more than the
# estimate's usual error. Otherwise such kernels would win wherever the model flatters them.
UNCALIBRATED_MARGIN = 1.1


def cycles(t: Terms, c: Constants, own: Pipeline = _PLAIN, residual: Any = 1) -> Any:
    """The cycles for the whole problem. This is arithmetic alone, so that it also runs on arrays.

    Things that overlap imperfectly are combined by a norm: between their maximum and their sum.
    """
    issue = c.instruction * t.instructions + c.load * t.loads + c.image_load * t.image_loads
    issue = issue + c.scaling * t.scalings
    matrix = c.matrix * t.matrix + c.small_matrix * t.small_matrix
    matrix = matrix + c.stalling * own.stalling * issue
    lds = c.lds * own.lds * t.lds + c.lds_store * t.lds_stores
    cache = c.cache * t.cache + c.burst * t.bursts + c.scale_line * t.scale_lines
    cache = cache + c.unused * t.unused + c.evicted * t.evicted + c.colliding * t.colliding
    p = c.loop_norm
    loop = own.loop * (matrix**p + issue**p + lds**p + cache**p) ** (1 / p)
    ends = c.wave * t.waves + c.output * t.outputs + c.store * t.stores

    blocks, rounds = t.blocks - c.evening * t.extra_blocks, t.rounds + c.tail * t.empty_round
    # A SIMD with few waves idles while they wait for LDS and for each other.
    idle = loop * c.idle_loop * own.idle + ends * c.idle_ends
    idle = idle * t.simds_a_wave * t.simds_a_resident_wave**c.hiding
    busy = (blocks * (loop + ends) + rounds * idle) * (1 + c.throttling * t.power)
    # Each step waits for a load, and only the resident blocks can fill that wait.
    waits = c.load_latency * own.latency * t.waits + c.step_latency * t.steps
    waiting, p = rounds * (waits + c.start * own.start * t.starts), c.unit_norm
    unit = (busy**p + waiting**p) ** (1 / p)
    memory, p = c.memory * t.memory + c.miss * t.misses, c.kernel_norm
    kernel = residual * (unit**p + memory**p) ** (1 / p)

    launches = c.launch_us + c.clearing_us * (t.atomics > 0) + c.transposes_us * (t.transposes > 0)
    return kernel + c.atomic * t.atomics + c.transpose * t.transposes + launches * t.microsecond


def calibration(problem: Problem, chip: Chip) -> Calibration | None:
    return CALIBRATIONS.get((chip.calibration, problem.kernel_kind))


def cost(work: Work, problem: Problem, chip: Chip) -> float:
    """The estimated cycles for the whole problem."""
    counts, fitted = terms(work, problem, chip), calibration(problem, chip)
    if not fitted:
        return float(cycles(counts, _UNFITTED))
    if not work.step_matrix_cycles:
        return float(cycles(counts, fitted.without_matrix_cores))
    residual = factor(fitted.residual, problem, chip, block_of(work)) if fitted.residual else 1
    own = cycles(counts, fitted.constants, fitted.pipelines[work.pipeline], residual)
    return float(own if work.is_calibrated else own * UNCALIBRATED_MARGIN)


class Estimate(NamedTuple):
    """`us` is None where no measured times stand behind the estimate."""

    cost: float
    us: float | None = None
    error: float | None = None  # the median share by which `us` misses, on shapes that no fit saw


def estimate(work: Work, problem: Problem, chip: Chip) -> Estimate:
    own, fitted = cost(work, problem, chip), calibration(problem, chip)
    errors = fitted.errors if fitted and work.step_matrix_cycles and work.is_calibrated else {}
    error = errors.get(error_class(problem.signature.size, work.transposed_bytes > 0))
    return Estimate(own, own / chip.clock_ghz / 1000, error) if error else Estimate(own)
