"""Choosing the few rows of a cost matrix that serve all of its columns best."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

EFFORT = 10**9  # cells looked at: about ten seconds
_STEP_EFFORT = 5000  # what a step costs besides its cells


class _Branch(NamedTuple):
    taken: tuple[int, ...]
    minima: Floats  # of each column, before the last row was taken
    rows: NDArray[np.intp]  # the rows that may still be taken
    bound: float  # no total on this branch is less


def cheapest_cover(
    costs: Floats, count: int, effort: int = EFFORT, floor: Floats | float = np.inf
) -> tuple[list[int], bool]:
    """At most `count` rows with the least sum of column minima, and whether that is proven.

    An infinite cost means that the row cannot serve the column. Serving one more column comes
    before any saving. This is branch and bound, whose first branch is the greedy choice, so it has
    a good answer even when its `effort` runs out. The columns cost at most `floor` with no row.
    """
    finite = np.isfinite(costs)
    dearest = np.where(finite, costs, 0).max(axis=0, initial=0)
    penalty = 2 * np.maximum(dearest, np.nan_to_num(floor, posinf=0)).sum() + 1e-9
    costs = np.where(finite, costs, penalty)
    best: tuple[int, ...] = ()
    least = np.inf
    stack = [
        _Branch((), np.fmin(np.full(costs.shape[1], penalty), floor), np.arange(len(costs)), 0)
    ]
    is_greedy = True
    while stack and (effort > 0 or is_greedy):
        taken, minima, rows, bound = stack.pop()
        if bound >= least:
            continue
        if taken:
            minima = np.minimum(minima, costs[taken[-1]])
        if (total := minima.sum()) < least:
            best, least = taken, total
        room = count - len(taken)
        gains = np.maximum(minima - costs[rows], 0).sum(axis=1) if room else np.zeros(0)
        effort -= len(gains) * len(minima) + _STEP_EFFORT
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
        rows, gains = rows[order], gains[order]
        is_greedy &= len(rows) > 0
        # Rows gain no more together than apart, and no more than all of the open ones would.
        sums = np.concatenate([[0], np.cumsum(gains)])
        apart = sums[np.minimum(np.arange(len(rows)) + room, len(rows))] - sums[:-1]
        ideal = np.minimum(np.minimum.accumulate(costs[rows[::-1]])[::-1], minima).sum(axis=1)
        bounds = np.maximum(ideal, total - apart)
        for i in np.flatnonzero(bounds < least)[::-1]:
            stack.append(_Branch((*taken, int(rows[i])), minima, rows[i + 1 :], bounds[i]))
    return list(best), not stack
