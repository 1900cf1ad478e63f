"""The instances of one tile, worked out only as far as they are asked for."""

import random
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, product

from cktune.solver.engine.csp import StagedProblem
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Values

_MOST_DRAWN = 2000  # of one mode's instances, for sampling


class Tile:
    """`cost` ranks values, complete or not. `finish` gives an instance its specialisations."""

    def __init__(
        self,
        model: StagedProblem,
        values: Values,
        cost: Callable[[Values], float],
        finish: Callable[[Instance], Instance],
    ) -> None:
        self._model, self._values, self._finish, self._rank = model, values, finish, cost
        self._drawn: dict[int, list[tuple[Values, ...]]] = {}

    def _cost(self, values: Values) -> float:
        return self._rank(self._model.with_pins(values))

    def ideal_cost(self) -> float:
        """The cost with an ideal mode and ideal parts."""
        return self._cost(self._values)

    def mode_cost(self) -> float | None:
        """The cost with the best mode and ideal parts. None if the tile has no mode."""
        return self._cost(self._modes[0]) if self._modes else None

    @cached_property
    def best(self) -> Instance | None:
        return next(self.instances(), None)

    def instances(self) -> Iterator[Instance]:
        """The most promising instance comes first."""
        for mode, parts in self._complete_modes():
            yield from (self._instance(mode, choice) for choice in product(*parts))

    def variations(self, modes: int, each: int) -> Iterator[Instance]:
        """The best instance of each of the first `modes` modes. Then the very best instance, with
        one part swapped for one of that part's `each` runners-up."""
        for rank, (mode, parts) in enumerate(islice(self._complete_modes(), modes)):
            best = [part[0] for part in parts]
            yield self._instance(mode, tuple(best))
            for i, part in enumerate(parts if rank == 0 else ()):
                for other in part[1 : 1 + each]:
                    yield self._instance(mode, (*best[:i], other, *best[i + 1 :]))

    def draw(self, rng: random.Random) -> Instance | None:
        """An instance that was not drawn before: a mode at random, then a solution of each part."""
        modes = list(self._model.modes(self._values))
        while live := [i for i in range(len(modes)) if self._drawn.get(i, True)]:
            index = rng.choice(live)
            if index not in self._drawn:
                parts = self._model.parts(modes[index]) or [[]]
                shuffled = (rng.sample(part, len(part)) for part in parts)
                self._drawn[index] = list(islice(product(*shuffled), _MOST_DRAWN))
                rng.shuffle(self._drawn[index])
            if self._drawn[index]:
                return self._instance(modes[index], self._drawn[index].pop())
        return None

    @cached_property
    def _modes(self) -> list[Values]:
        modes = list(self._model.modes(self._values))
        family = self._model.family
        names = [name for name in family.mode if family.by_name[name].affects_cost]
        keys = [tuple(map(mode.get, names)) for mode in modes]
        costs = {key: self._cost(mode) for key, mode in dict(zip(keys, modes, strict=True)).items()}
        return [modes[i] for i in sorted(range(len(modes)), key=lambda i: costs[keys[i]])]

    def _complete_modes(self) -> Iterator[tuple[Values, list[list[Values]]]]:
        for mode in self._modes:
            if parts := self._model.parts(mode):
                yield mode, [self._ranked(mode, part) for part in parts]

    def _ranked(self, mode: Values, part: list[Values]) -> list[Values]:
        if len(part) == 1:
            return part
        return sorted(part, key=lambda values: self._cost({**mode, **values}))

    def _instance(self, mode: Values, choice: tuple[Values, ...]) -> Instance:
        params = {**self._model.known, **mode}
        for part in choice:
            params.update(part)
        return self._finish(Instance.of(self._model.family, params["signature"], params))
