"""Choosing among verified instances."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import hypot, sqrt
from statistics import median

from cktune.hip.results import Measurement
from cktune.solver import Problem, Target
from cktune.solver.model.accuracy import split_error
from cktune.solver.model.estimate import cost

LEAST_GAIN = 0.01
LEAST_SHARE = 0.05  # of the variance of the times, for a parameter to have mattered


def score(measurement: Measurement, problem: Problem, target: Target) -> float:
    """The time, or else the estimate for the registers that the kernel really uses."""
    if measurement.time_ms is not None:
        return measurement.time_ms
    work, used = measurement.instance.work(problem, target, target.chip), measurement.resources
    if used:
        work = replace(work, registers=used.vgprs + used.vgpr_spills)
    return cost(work, problem, target.chip)


def is_accurate(measurement: Measurement, max_error: float) -> bool:
    """A kernel that rounds once is accurate. The expected error stands in for a missing one."""
    instance = measurement.instance
    error = measurement.error or split_error(instance.signature.output, instance.rounded_shares)
    return instance.rounded_shares == 1 or error <= max_error


def choose(
    measurements: Sequence[Measurement],
    incumbents: Iterable[Measurement | None],
    key: Callable[[Measurement], float],
) -> Measurement:
    """The best measurement, or the first of the `incumbents` that is within noise of it."""
    best = min(measurements, key=key)
    for incumbent in incumbents:
        if incumbent and incumbent in measurements:
            noise = least_gain(best.samples_ms, incumbent.samples_ms)
            if key(best) > key(incumbent) * (1 - noise):
                return incumbent
    return best


def least_gain(one: Sequence[float], other: Sequence[float]) -> float:
    """By what share the medians of two sets of samples must differ for that to be no noise."""
    return max(LEAST_GAIN, 2 * hypot(_error(one), _error(other)))


def _error(samples: Sequence[float]) -> float:
    """The relative standard error of the median, from the median absolute deviation."""
    if not samples:
        return 0
    middle = median(samples)
    return 1.86 * median(abs(sample - middle) for sample in samples) / middle / sqrt(len(samples))
