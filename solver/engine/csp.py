"""A family's rules as python-constraint problems: for the tile, for the mode, and for each part."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from cktune.solver.engine.stage import Domains, Stage, StageCache
from cktune.solver.model.family import Family
from cktune.solver.model.parameter import Value, Values, numbers_in
from cktune.solver.model.rules import FACTS, Rule

_FIRST_EFFORT = 3_000  # evaluations of rules, within which most problems show a solution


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
        place = dict.fromkeys((*self.known, *self.family.by_name), 0)
        place |= {x: i for i, names in enumerate(groups) for x in names if x in self.domains}
        rules: list[list[Rule]] = [[] for _ in groups]
        for rule in self.rules:
            rules[max(map(place.__getitem__, rule.over), default=0)].append(rule)
        return [
            self.stage_cache.stage({x: self.domains[x] for x in names if x in self.domains}, own)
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

    def tiles(self) -> Iterator[Values]:
        """The tiles that break no rule on their own. Some cannot be completed."""
        return self._stages[0].solutions({})

    def mode_choices(self, tile: Values) -> Iterator[Values]:
        """The tile's modes. Some cannot be completed."""
        return self._stages[1].solutions(tile) if self._may_complete(tile) else iter(())

    def modes(self, tile: Values) -> Iterator[Values]:
        """The tile together with each of its modes. They end once a part rules the tile out."""
        tested = len(self._look_ahead)
        for mode in self.mode_choices(tile):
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
                    unread = modes.names - self._with_partners(stage.reads)
                    self._look_ahead[stage] = stage.without(modes.names), modes.without(unread)
                return False
        return True

    def is_solvable(self, most_effort: float) -> bool | None:
        """None if the answer is not known after about `most_effort` evaluations of rules."""
        return self.decide(most_effort)[0]

    def decide(self, most_effort: float) -> tuple[bool | None, "StagedProblem"]:
        """As `is_solvable`, with a problem that shows the answer. Most conflicts are among a few
        parameters. So where no solution turns up soon, such groups are tried on their own, which
        saves going through the values of all the others."""
        earlier = self.domains.keys() & {*self.family.tile, *self.family.mode}
        for stage in self._stages[1:]:
            if not stage.without(earlier - stage.names).has_solution({}):
                return False, self.among(stage.names)
        search = self._search()
        if (verdict := self._within(search, min(most_effort, _FIRST_EFFORT))) is not None:
            return verdict, self
        limit = self.stage_cache.effort + most_effort
        for smaller in map(self.among, self._suspects()):
            if self._within(smaller._search(), limit - self.stage_cache.effort) is False:
                return False, smaller
        return self._within(search, most_effort - _FIRST_EFFORT), self

    def _suspects(self) -> list[frozenset[str]]:
        """The parameters of each rule that reads a pin, and of each part. The fewest first."""
        pins, free = self.known.keys() - FACTS, frozenset(self.domains)
        groups = [free.intersection(x.over) for x in self.rules if not pins.isdisjoint(x.over)]
        groups += [stage.names.union(stage.reads) for stage in self._by_failure]
        found = dict.fromkeys(map(self._with_partners, groups))
        return sorted((names for names in found if names and names < free), key=len)

    def _with_partners(self, names: Iterable[str]) -> frozenset[str]:
        """Also the mode's parameters that a rule of two ties to one of `names`, as AK1 to BK1."""
        own = frozenset(names)
        return own.union(*(pair for pair in self._pairs if not own.isdisjoint(pair)))

    @cached_property
    def _pairs(self) -> list[set[str]]:
        read = (self.domains.keys() & rule.over for rule in self.rules)
        return [names for names in read if len(names) == 2 and names <= self._stages[1].names]

    def among(self, names: Set[str]) -> "StagedProblem":
        """The problem of these parameters, under the rules that read no others."""
        others = self.domains.keys() - names
        rules = tuple(rule for rule in self.rules if others.isdisjoint(rule.over))
        domains = {name: values for name, values in self.domains.items() if name in names}
        return replace(self, rules=rules, domains=domains)

    def _search(self) -> Iterator[bool]:
        """Whether each step found a solution."""
        for tile in self.tiles():
            yield from map(self.completes, self.modes(tile))
            yield False

    def _within(self, search: Iterator[bool], effort: float) -> bool | None:
        stage_cache = self.stage_cache
        limit = stage_cache.effort + effort
        for is_found in search:
            if is_found:
                return True
            if stage_cache.effort > limit:
                return None
        return False


def related_numbers(values: Iterable[Value], up_to: int = 1024) -> list[int]:
    """The numbers whose odd factors all come from `values`. The rules relate lengths by products,
    so an instance with these values needs no other number."""
    whole = prod(n for value in values for n in numbers_in(value) if n)
    return [n for n in range(1, up_to + 1) if whole % (n // (n & -n)) == 0]
