"""Correcting the estimated time by a store's own times from the same AMD GPU."""

from collections.abc import Mapping
from functools import lru_cache
from math import exp, log
from operator import sub
from statistics import fmean, median

from cktune.service.estimates import Correction
from cktune.service.store.store import Mark, Store
from cktune.solver import Problem, Target

_MOST_READ = 200  # the newest winners of an op
_DOUBT = 0.25  # the estimate as it stands counts as this many results
_OTHER_KIND = 2  # the distance between two signatures


def correction(store: Store, problem: Problem, target: Target) -> Correction:
    ratios = _log_ratios(store, store.mark(), problem.op, target) if target.chip.calibration else {}
    return from_ratios(ratios, problem)


def from_ratios(ratios: Mapping[Problem, float], problem: Problem) -> Correction:
    """`ratios` are the logarithms of time over estimate. Their median holds for every shape, and
    the ratios of near shapes refine it."""
    if not ratios:
        return Correction()
    middle = median(ratios.values())
    overall = middle * len(ratios) / (len(ratios) + _DOUBT)
    weights = [exp(-_distance(problem, other)) for other in ratios]
    near = sum(weight * (x - overall) for weight, x in zip(weights, ratios.values(), strict=True))
    spread = median(abs(ratio - middle) for ratio in ratios.values())
    factor = exp(overall + near / (sum(weights) + _DOUBT))
    return Correction(factor, exp(spread) - 1, len(ratios))


def _distance(one: Problem, other: Problem) -> float:
    lengths = sum(map(abs, map(sub, one.log_lengths, other.log_lengths)))
    return lengths + _OTHER_KIND * (one.signature != other.signature)


@lru_cache(maxsize=16)
def _log_ratios(store: Store, _: Mark, op: str, target: Target) -> dict[Problem, float]:
    """From each problem's newest winner, and the stock instance that was timed beside it."""
    found: dict[Problem, float] = {}
    for answer in store.amd_winners(op, target, _MOST_READ):
        ratios = [
            log(1000 * each.time_ms / us)
            for each in (answer.best, answer.stock)
            if each and each.time_ms
            if (us := each.instance.estimate(answer.problem, target).us)
        ]
        if ratios and answer.gpu.chip == target.chip:
            found.setdefault(answer.problem, fmean(ratios))
    return found
