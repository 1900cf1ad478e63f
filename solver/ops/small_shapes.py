"""What the ops share in making small problems that take an instance through all its paths."""

from collections.abc import Callable, Iterable
from math import lcm
from typing import TypeVar

from cktune.solver.model.problem import Problem

P = TypeVar("P", bound=Problem)

RAGGED = (1, 2, 4, 8, 16)  # by how much a length misses a whole tile: the least that vectors allow
_ALIGNMENT = 16  # the longest vector of any instance


def awkward(
    starts: Iterable[P],
    changes: Iterable[Callable[[P], Iterable[P]]],
    is_legal: Callable[[P], bool],
) -> P | None:
    """The first legal start, after the first legal result of each change in turn."""
    problem = next(filter(is_legal, starts), None)
    for change in changes:
        problem = problem and next(filter(is_legal, change(problem)), problem)
    return problem


def shorter(length: int, period: int, least: int) -> int:
    """At least `least`, with the same remainder by `period` and the same alignment."""
    return min(length, least + (length - least) % lcm(period, _ALIGNMENT))
