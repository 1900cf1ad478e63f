"""Fitting rows to a layer, and estimating them there. The layers of a large workload share both.

GEMMs that differ only in M are *siblings*. An instance's padding and its legality depend on M only
by whether the tile divides M, so siblings share their fitted instances exactly. Siblings whose Ms
are near also share the estimates that plan the search: those of the largest among them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil, log2

from cktune.service.tuning.rows import Row
from cktune.solver import Instance, Problem, Space
from cktune.solver.engine.checking import is_legal

MANY_LAYERS = 50  # a workload with more is large
_STEPS = 4  # stand-ins for each doubling of M
_SMALLEST_TILE = 16  # in rows


@dataclass
class _Siblings:
    """Each key of a fit says whether the tile divides M."""

    space: Space | None = None
    stock: list[Instance] | None = None
    instances: dict[tuple[Instance, bool], Instance | None] = field(default_factory=dict)
    rows: dict[tuple[Row, bool], list[Instance]] = field(default_factory=dict)


class Fitter:
    """`estimates` are of the problem `stand_in`."""

    def __init__(
        self, space: Space, siblings: _Siblings, stand_in: Problem, estimates: dict[Instance, float]
    ) -> None:
        self.space, self._siblings, self._estimates = space, siblings, estimates
        self._m, self.is_exact = space.problem.gemm.m, stand_in == space.problem
        self._stand_in = space if self.is_exact else space.resized(stand_in)

    def estimate(self, instance: Instance) -> float:
        if (cost := self._estimates.get(instance)) is None:
            cost = self._estimates[instance] = self._stand_in.cost(instance)
        return cost

    def fit(self, instance: Instance) -> Instance | None:
        """The instance with the layer's specialisations, if that is legal, whatever the pins."""
        key, known = (instance, self._m % instance.tile.m == 0), self._siblings.instances
        if key not in known:
            fitted, space = self.space.fitted(instance), self.space
            known[key] = fitted if is_legal(fitted, space.target, space.problem) else None
        return known[key]

    def fits(self, row: Row) -> list[Instance]:
        """The row's legal instances, the best split of K first."""
        key, known = (row, self._m % row.example.tile.m == 0), self._siblings.rows
        if (legal := known.get(key)) is None:
            legal = known[key] = row.instances(self.space)
        return sorted(legal, key=self.estimate) if legal[1:] else legal

    def stock(self, find: Callable[[], Iterable[Instance]]) -> list[Instance]:
        """Those of `find()` that support the layer. Only the first of the siblings calls it."""
        if self._siblings.stock is None:
            self._siblings.stock = list(find())
        return [fitted for each in self._siblings.stock if (fitted := self.fit(each))]


class Fitters:
    """`open_space` raises for a problem that has no instance."""

    def __init__(self, problems: Sequence[Problem], open_space: Callable[[Problem], Space]) -> None:
        self._open_space, self._is_large = open_space, len(problems) > MANY_LAYERS
        self._siblings: dict[Problem, _Siblings] = {}
        by_m = sorted(problems, key=lambda problem: problem.gemm.m)
        self._stand_ins = {self._keys(each)[1]: (each, dict[Instance, float]()) for each in by_m}

    def _keys(self, problem: Problem) -> tuple[Problem, object]:
        """Equal for siblings; and equal for siblings that have one stand-in."""
        if not (first := self._is_large and problem.least_sibling):
            return problem, problem
        return first, (first, ceil(_STEPS * log2(max(problem.gemm.m, _SMALLEST_TILE))))

    def open(self, problem: Problem) -> Fitter:
        family, near = self._keys(problem)
        siblings = self._siblings.setdefault(family, _Siblings())
        space = siblings.space or self._open_space(problem)
        if self._is_large:  # few layers will need the solver again, so its caches go
            space = siblings.space = space.resized(problem)
        return Fitter(space, siblings, *self._stand_ins[near])
