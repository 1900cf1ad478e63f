"""A family's rules as python-constraint problems: one for the tile, and one for each part."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod

import constraint

from cktune.solver.family import Family, Value, Values
from cktune.solver.rules import Rule

Domains = Mapping[str, tuple[Value, ...]]


@dataclass(frozen=True)
class Model:
    """Finds values from `domains` that satisfy `rules`.

    `known` holds the rest of what the rules read: pins, the signature, the target, the problem.
    """

    family: Family
    rules: tuple[Rule, ...]
    domains: Domains
    known: Values

    @cached_property
    def _tile(self) -> "_Stage":
        later = {name for part in self.family.parts for name in part if name in self.domains}
        rules = [rule for rule in self.rules if later.isdisjoint(rule.over)]
        return self._stage(self.family.tile, rules)

    @cached_property
    def _parts(self) -> list["_Stage"]:
        stages = []
        for part in self.family.parts:
            free = self.domains.keys() & part
            stages.append(self._stage(part, [r for r in self.rules if not free.isdisjoint(r.over)]))
        return stages

    @cached_property
    def _by_failure(self) -> list["_Stage"]:
        """The parts, the last one to fail first: it is likely to fail on the next tile too."""
        return list(self._parts)

    def _stage(self, names: tuple[str, ...], rules: list[Rule]) -> "_Stage":
        return _Stage({n: self.domains[n] for n in names if n in self.domains}, rules, self.known)

    def tiles(self) -> Iterator[Values]:
        """The tiles that break no rule on their own. Some cannot be completed."""
        return self._tile.solve({})

    def parts(self, tile: Values) -> list[list[Values]] | None:
        """For each part, all its solutions on this tile. None if a part has none."""
        return [stage.solutions(tile) for stage in self._parts] if self.completes(tile) else None

    def completes(self, tile: Values) -> bool:
        for stage in self._by_failure:
            if not stage.is_solvable(tile):
                self._by_failure.sort(key=lambda other: other is not stage)
                return False
        return True

    def is_solvable(self) -> bool:
        if not all(stage.whatever_the_tile().is_solvable({}) for stage in self._parts):
            return False
        return any(self.completes(tile) for tile in self.tiles())


class _Stage:
    """One group of free parameters. Its answers are kept by the tile values that it reads."""

    def __init__(self, domains: Domains, rules: list[Rule], known: Values) -> None:
        self._domains, self._known = domains, known
        from_tile = {
            rule: [n for n in rule.over if n not in domains and n not in known] for rule in rules
        }
        self._reads = sorted({name for names in from_tile.values() for name in names})
        self._rules = [
            (rule, [name for name in rule.over if name in domains], from_tile[rule])
            for rule in sorted(rules, key=lambda rule: len(from_tile[rule]))
        ]
        self._solvable: dict[tuple[Value, ...], bool] = {}
        self._solutions: dict[tuple[Value, ...], list[Values]] = {}
        self._filtered: dict[tuple[object, ...], tuple[Value, ...]] = {}

    def whatever_the_tile(self) -> "_Stage":
        """This stage with only the rules that do not read the tile."""
        rules = [rule for rule, _, from_tile in self._rules if not from_tile]
        read = {name for rule in rules for name in rule.over}
        return _Stage({n: v for n, v in self._domains.items() if n in read}, rules, self._known)

    def is_solvable(self, tile: Values) -> bool:
        key = tuple(tile[name] for name in self._reads)
        if key not in self._solvable:
            self._solvable[key] = next(self.solve(tile), None) is not None
        return self._solvable[key]

    def solutions(self, tile: Values) -> list[Values]:
        key = tuple(tile[name] for name in self._reads)
        if key not in self._solutions:
            self._solutions[key] = list(self.solve(tile))
        return self._solutions[key]

    def solve(self, tile: Values) -> Iterator[Values]:
        known = {**self._known, **tile}
        domains = dict(self._domains)
        problem = constraint.Problem()
        filters: dict[str, tuple[object, ...]] = dict.fromkeys(domains, ())
        for rule, free, from_tile in self._rules:
            if len(free) > 1:
                problem.addConstraint(_predicate(rule, free, known), free)
            elif free:
                # Many tiles filter a domain alike, so each chain of filters is worked out once.
                name = free[0]
                key = filters[name] = (*filters[name], rule, *(tile[n] for n in from_tile))
                if key not in self._filtered:
                    holds = _predicate(rule, free, known)
                    self._filtered[key] = tuple(filter(holds, domains[name]))
                domains[name] = self._filtered[key]
                if not domains[name]:
                    return iter(())
            elif rule.complaint(known):
                return iter(())
        for name, values in domains.items():
            problem.addVariable(name, values[::-1])  # it tries the last value first
        solutions: Iterator[Values] = problem.getSolutionIter() if domains else iter([{}])
        return solutions


def _predicate(rule: Rule, free: list[str], known: Values) -> Callable[..., bool]:
    arguments = [known.get(name) for name in rule.over]
    places = [rule.over.index(name) for name in free]

    def holds(*values: Value) -> bool:
        for place, value in zip(places, values, strict=True):
            arguments[place] = value
        return not rule.complain(*arguments)

    return holds


def related_numbers(values: Iterable[Value], up_to: int = 1024) -> list[int]:
    """The numbers whose odd factors all come from `values`.

    The rules relate lengths by products, so no other number can be needed to complete them.
    """
    whole = prod(
        n for value in values for n in ((value,) if isinstance(value, int) else value) if n
    )
    return [n for n in range(1, up_to + 1) if whole % (n // (n & -n)) == 0]
