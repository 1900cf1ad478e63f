"""The estimate for instances that are only partly solved."""

from collections.abc import Callable, Iterable

from cktune.solver.engine.csp import StagedProblem
from cktune.solver.engine.stage import getter
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Values


class Costs:
    """For one model. A family's `work` takes a missing mode or part as ideal, so it is given no pin
    of a stage until that stage is solved. `limits` are further values for it."""

    def __init__(
        self,
        model: StagedProblem,
        limits: Values,
        of_values: Callable[[Values], float],
        of_instance: Callable[[Instance], float],
    ) -> None:
        family, known = model.family, model.known
        self._cost, self.of_instance = of_values, of_instance
        self._by_name = family.by_name

        def pins_in(names: Iterable[str]) -> Values:
            return {name: known[name] for name in names if name in known}

        open_parts = [x for x in family.parts if not model.domains.keys().isdisjoint(x)]
        self._pins_by_name = {name: pins_in(part) for part in open_parts for name in part}
        waiting = pins_in(self._pins_by_name)
        self.part_pins = {x: waiting[x] for x in waiting if family.by_name[x].is_costed_alone}

        free = [family.by_name[name] for name in family.mode if name in model.domains]
        self._with_mode = {x: known[x] for x in known if x not in waiting} | dict(limits)
        self._with_tile = {
            name: x for name, x in self._with_mode.items() if not (free and name in family.mode)
        }
        self.ideal = {each.name: each.ideal for each in free if each.ideal}
        # Modes with the same `mode_key` cost the same, and so do those with the same `step_key`
        # once they are made `ideal`.
        costed = [each.name for each in free if each.affects_cost]
        self.mode_key = getter(costed)
        self.step_key = getter([name for name in costed if name not in self.ideal])

    def of_tile(self, values: Values) -> float:
        return self._cost({**self._with_tile, **values})

    def of_mode(self, values: Values) -> float:
        return self._cost({**self._with_mode, **values})

    def ranked_part(self, mode: Values, solutions: list[Values]) -> tuple[float, list[Values]]:
        """A lower bound of their costs, and the cheapest first. The other parts count as ideal."""
        key = getter([name for name in solutions[0] if self._by_name[name].affects_cost])
        distinct = dict(zip(map(key, solutions), solutions, strict=True))
        if len(distinct) == 1:
            return 0, solutions
        pinned = {**mode, **self._pins_by_name[next(iter(solutions[0]))]}
        costs = {each: self.of_mode({**pinned, **part}) for each, part in distinct.items()}
        return min(costs.values()), sorted(solutions, key=lambda part: costs[key(part)])
