"""A family's rules as python-constraint problems: for the tile, for the mode, and for each part."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

from cktune.solver.engine.stage import Domains, Stage, StageCache
from cktune.solver.model.family import Family
from cktune.solver.model.parameter import Value, Values, numbers_in
from cktune.solver.model.rules import Rule


@dataclass(frozen=True)
class StagedProblem:
    """Finds values from `domains` that satisfy `rules`. The `listed` domains are the user's, and
    are never widened."""

    family: Family
    rules: tuple[Rule, ...]
    domains: Domains
    stage_cache: StageCache
    listed: frozenset[str] = frozenset()

    @property
    def known(self) -> Values:
        """The rest of what the rules read: pins, the signature, the target, the problem."""
        return self.stage_cache.known

    @cached_property
    def _stages(self) -> list[Stage]:
        """The tile, the mode, then the parts. A rule belongs to the last stage that the rule
        reads."""
        groups = [self.family.tile, self.family.mode, *self.family.parts]
        place = {
            name: i for i, names in enumerate(groups) for name in names if name in self.domains
        }
        rules: list[list[Rule]] = [[] for _ in groups]
        for rule in self.rules:
            rules[max((place.get(name, 0) for name in rule.over), default=0)].append(rule)
        return [
            self.stage_cache.stage(
                {name: self.domains[name] for name in names if name in place}, own
            )
            for names, own in zip(groups, rules, strict=True)
        ]

    @cached_property
    def _by_failure(self) -> list[Stage]:
        """The parts, with the last to fail first: that part is likely to fail on the next tile
        too."""
        return self._stages[2:]

    @cached_property
    def _look_ahead(self) -> dict[Stage, tuple[Stage, Stage]]:
        """For each part that has failed, two quick tests of a tile: the part's rules that the tile
        alone decides, and the mode with only the parameters that the part reads."""
        return {}

    def _may_complete(self, tile: Values) -> bool:
        return all(
            by_tile.has_solution(tile)
            and any(part.has_solution({**tile, **mode}) for mode in modes.solutions(tile))
            for part, (by_tile, modes) in self._look_ahead.items()
        )

    def with_pins(self, values: Values) -> Values:
        """`values` and what is known, without the pins of any stage that is yet to be solved."""
        merged = {**self.known, **values}
        for free, pinned in self._partly_pinned:
            if free not in values:
                merged = {name: value for name, value in merged.items() if name not in pinned}
        return merged

    @cached_property
    def _partly_pinned(self) -> list[tuple[str, set[str]]]:
        """For each partly pinned stage, one free parameter and all the pinned parameters."""
        groups = [set(names) for names in (self.family.mode, *self.family.parts)]
        split = [(names & self.domains.keys(), names & self.known.keys()) for names in groups]
        return [(min(free), pinned) for free, pinned in split if free and pinned]

    def tiles(self) -> Iterator[Values]:
        """The tiles that break no rule on their own. Some cannot be completed."""
        return self._stages[0].solve({})

    def modes(self, tile: Values) -> Iterator[Values]:
        """The tile together with each of its modes. Some cannot be completed."""
        tested = len(self._look_ahead)
        for mode in self._stages[1].solutions(tile) if self._may_complete(tile) else ():
            yield {**tile, **mode}
            if tested < (tested := len(self._look_ahead)) and not self._may_complete(tile):
                return

    def parts(self, mode: Values) -> list[list[Values]] | None:
        """For each part, all its solutions. None if a part has none."""
        if not self.completes(mode):
            return None
        return [list(stage.solutions(mode)) for stage in self._stages[2:]]

    def part(self, index: int, mode: Values) -> Iterator[Values]:
        """The solutions of one part."""
        return self._stages[2 + index].solutions(mode)

    def completes(self, mode: Values) -> bool:
        for stage in self._by_failure:
            if not stage.has_solution(mode):
                self._by_failure.remove(stage)
                self._by_failure.insert(0, stage)
                if self.family.mode and stage not in self._look_ahead:
                    modes = self._stages[1]
                    self._look_ahead[stage] = stage.without(modes.names), modes.only(stage.reads)
                return False
        return True

    def is_solvable(self, most_effort: float) -> bool | None:
        """None if the answer is not known after about `most_effort` evaluations of rules."""
        limit = self.stage_cache.effort + most_effort
        earlier = self.domains.keys() & {*self.family.tile, *self.family.mode}
        for stage in self._stages[1:]:
            if not stage.without(earlier - stage.names).has_solution({}):
                return False
        for tile in self.tiles():
            for mode in self.modes(tile):
                if self.completes(mode):
                    return True
                if self.stage_cache.effort > limit:
                    return None
            if self.stage_cache.effort > limit:
                return None
        return False


def related_numbers(values: Iterable[Value], up_to: int = 1024) -> list[int]:
    """The numbers whose odd factors all come from `values`. The rules relate lengths by products,
    so an instance with these values needs no other number."""
    whole = prod(n for value in values for n in numbers_in(value) if n)
    return [n for n in range(1, up_to + 1) if whole % (n // (n & -n)) == 0]
