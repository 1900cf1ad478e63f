"""Choosing among verified instances."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import hypot, sqrt
from statistics import median

from cktune.hip.outcomes import Measurement
from cktune.solver import Space
from cktune.solver.estimate import cost

LEAST_GAIN = 0.01


def score(measurement: Measurement, space: Space) -> float:
    """Its time. Where nothing is timed: its estimate, given the registers that it really uses."""
    if measurement.time_ms is not None:
        return measurement.time_ms
    work, used = space.work(measurement.instance), measurement.resources
    if used:
        work = replace(work, registers=used.vgprs + used.vgpr_spills)
    return cost(work, space.problem, space.chip)


def choose(
    measurements: Sequence[Measurement],
    defenders: Iterable[Measurement | None],
    key: Callable[[Measurement], float],
) -> Measurement:
    """The best, unless it beats one of the `defenders` by no more than noise."""
    best = min(measurements, key=key)
    for defender in defenders:
        if defender and defender in measurements:
            noise = 2 * hypot(_error(best.samples_ms), _error(defender.samples_ms))
            if key(best) > key(defender) * (1 - max(LEAST_GAIN, noise)):
                return defender
    return best


def _error(samples: Sequence[float]) -> float:
    """The relative standard error of the median, from the median absolute deviation."""
    if not samples:
        return 0
    middle = median(samples)
    return 1.86 * median(abs(sample - middle) for sample in samples) / middle / sqrt(len(samples))
