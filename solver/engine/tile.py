"""The instances of one tile, worked out only as far as they are asked for."""

import heapq
import random
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, product
from math import inf

from cktune.solver.engine.costs import Costs
from cktune.solver.engine.csp import StagedProblem
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Values

_MOST_DRAWN = 2000  # of one mode's instances, for sampling


class Tile:
    """`finish` gives an instance its specialisations."""

    def __init__(
        self,
        model: StagedProblem,
        values: Values,
        costs: Costs,
        finish: Callable[[Instance], Instance],
    ) -> None:
        self._model, self._values, self._finish, self._costs = model, values, finish, costs
        self.best: Instance | None = None
        self._drawn: dict[int, list[tuple[Values, ...]]] = {}
        self._step_costs: dict[object, float] = {}
        self._mode_costs: dict[object, float] = {}

    def lower_bounds(self) -> Iterator[float]:
        """Of the cheapest instance's cost, and last that cost itself, when `best` is that instance.
        Each bound takes more work than the last. A tile with no instance costs `inf`."""
        costs = self._costs
        yield costs.of_tile(self._values)
        pinned = {**self._values, **costs.part_pins}
        if has_mode := bool(self._model.family.mode):
            steps = dict(zip(map(costs.step_key, self._modes), self._modes, strict=True)).values()
            if costs.part_pins:
                ideal = (costs.of_mode({**pinned, **step, **costs.ideal}) for step in steps)
                yield min(ideal, default=inf)
            yield min(map(self._step_cost, steps), default=inf)
        least, settled = inf, set()
        for choice in self._ranked_modes():
            if (key := costs.mode_key(choice)) in settled:
                continue
            if has_mode:
                if (bound := self._mode_cost(choice)) >= least:
                    break
                yield bound
            mode = {**self._values, **choice}
            if self.best and costs.part_pins and costs.of_mode({**pinned, **choice}) >= least:
                settled.add(key)
            elif self._model.completes(mode):
                settled.add(key)
                instance = self._cheapest(mode, least)
                if instance and (cost := costs.of_instance(instance)) < least:
                    least, self.best = cost, instance
        yield least

    def _cheapest(self, mode: Values, limit: float) -> Instance | None:
        """None as soon as one part shows that the mode costs at least `limit`."""
        choice = []
        for index in range(len(self._model.family.parts)):
            cost, ranked = self._costs.ranked_part(mode, list(self._model.part(index, mode)))
            if cost >= limit:
                return None
            choice.append(ranked[0])
        return self._instance(mode, tuple(choice))

    def instances(self) -> Iterator[Instance]:
        """The most promising modes come first."""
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
        return list(self._model.mode_choices(self._values))

    def _step_cost(self, mode: Values) -> float:
        costs = self._costs
        if (key := costs.step_key(mode)) not in self._step_costs:
            self._step_costs[key] = costs.of_mode({**self._values, **mode, **costs.ideal})
        return self._step_costs[key]

    def _mode_cost(self, mode: Values) -> float:
        if not self._costs.ideal:
            return self._step_cost(mode)
        if (key := self._costs.mode_key(mode)) not in self._mode_costs:
            self._mode_costs[key] = self._costs.of_mode({**self._values, **mode})
        return self._mode_costs[key]

    def _ranked_modes(self) -> Iterator[Values]:
        """The cheapest first. A mode waits at its step's cost until it first reaches the top."""
        if not self._modes[1:]:
            yield from self._modes
            return
        heap = [(self._step_cost(x), False, order, x) for order, x in enumerate(self._modes)]
        heapq.heapify(heap)
        while heap:
            _, is_exact, order, mode = heapq.heappop(heap)
            if is_exact:
                yield mode
            else:
                heapq.heappush(heap, (self._mode_cost(mode), True, order, mode))

    def _complete_modes(self) -> Iterator[tuple[Values, list[list[Values]]]]:
        for choice in self._ranked_modes():
            if parts := self._model.parts(mode := {**self._values, **choice}):
                yield mode, [self._costs.ranked_part(mode, part)[1] for part in parts]

    def _instance(self, mode: Values, choice: tuple[Values, ...]) -> Instance:
        params = {**self._model.known, **mode}
        for part in choice:
            params.update(part)
        return self._finish(Instance.of(self._model.family, params["signature"], params))
