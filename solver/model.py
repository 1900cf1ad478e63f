"""A family's rules as python-constraint problems: for the tile, for the mode, and for each part."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import constraint

from cktune.solver.family import Family
from cktune.solver.parameter import Value, Values, numbers_in
from cktune.solver.rules import Operand, Rule, evaluate, names_in

Domains = Mapping[str, tuple[Value, ...]]


@dataclass(frozen=True)
class Model:
    """Finds values from `domains` that satisfy `rules`.

    `known` holds the rest of what the rules read: pins, the signature, the target, the problem.
    The domains that are `listed` are the user's, and are never widened.
    """

    family: Family
    rules: tuple[Rule, ...]
    domains: Domains
    known: Values
    listed: frozenset[str] = frozenset()

    @cached_property
    def _stages(self) -> list["_Stage"]:
        """The tile, the mode, then the parts. A rule goes to the last of them that it reads."""
        groups = [self.family.tile, self.family.mode, *self.family.parts]
        place = {
            name: i for i, names in enumerate(groups) for name in names if name in self.domains
        }
        rules: list[list[Rule]] = [[] for _ in groups]
        for rule in self.rules:
            rules[max((place.get(name, 0) for name in rule.over), default=0)].append(rule)
        return [
            _Stage({name: self.domains[name] for name in names if name in place}, own, self.known)
            for names, own in zip(groups, rules, strict=True)
        ]

    @cached_property
    def _by_failure(self) -> list["_Stage"]:
        """The parts, the last one to fail first: it is likely to fail on the next tile too."""
        return self._stages[2:]

    def with_pins(self, values: Values) -> Values:
        """`values` and what is known, without the pins of any stage that is yet to be solved."""
        merged = {**self.known, **values}
        for free, pinned in self._partly_pinned:
            if free not in values:
                merged = {name: value for name, value in merged.items() if name not in pinned}
        return merged

    @cached_property
    def _partly_pinned(self) -> list[tuple[str, set[str]]]:
        """For each such stage, one of its free parameters, and its pinned ones."""
        groups = [set(names) for names in (self.family.mode, *self.family.parts)]
        split = [(names & self.domains.keys(), names & self.known.keys()) for names in groups]
        return [(min(free), pinned) for free, pinned in split if free and pinned]

    def tiles(self) -> Iterator[Values]:
        """The tiles that break no rule on their own. Some cannot be completed."""
        return self._stages[0].solve({})

    def modes(self, tile: Values) -> Iterator[Values]:
        """The tile together with each of its modes. Some cannot be completed."""
        return ({**tile, **mode} for mode in self._stages[1].solutions(tile))

    def parts(self, mode: Values) -> list[list[Values]] | None:
        """For each part, all its solutions. None if a part has none."""
        if not self.completes(mode):
            return None
        return [list(stage.solutions(mode)) for stage in self._stages[2:]]

    def completes(self, mode: Values) -> bool:
        for stage in self._by_failure:
            if next(stage.solutions(mode), None) is None:
                self._by_failure.sort(key=lambda other: other is not stage)
                return False
        return True

    def is_solvable(self) -> bool:
        if not all(stage.is_solvable_alone() for stage in self._stages[1:]):
            return False
        return any(self.completes(mode) for tile in self.tiles() for mode in self.modes(tile))


class _Stage:
    """One group of free parameters. Its answers are kept by the earlier values that it reads."""

    def __init__(self, domains: Domains, rules: list[Rule], known: Values) -> None:
        self._domains, self._known = domains, known
        self._constants: dict[Operand, Any] = {}
        self._rules: list[tuple[Rule, list[str], list[Operand]]] = []
        for rule in rules:
            free, earlier = [name for name in rule.over if name in domains], []
            for operand in self._settled((*rule.takes, *rule.guards)):
                if all(name in known for name in names_in([operand])):
                    self._constants[operand] = evaluate(operand, known)
                else:
                    earlier.append(operand)
            self._rules.append((rule, free, earlier))
        self._rules.sort(key=lambda entry: (len(entry[1]) > 1, len(entry[2])))
        self._reads = list(dict.fromkeys(each for *_, earlier in self._rules for each in earlier))
        self._answers: dict[tuple[object, ...], tuple[list[Values], Iterator[Values]]] = {}
        self._filtered: dict[tuple[object, ...], tuple[Value, ...]] = {}

    def _settled(self, operands: Iterable[Operand]) -> Iterator[Operand]:
        """The operands, or theirs in turn, that depend on none of this stage's parameters."""
        for operand in operands:
            if self._domains.keys().isdisjoint(names_in([operand])):
                yield operand
            elif not isinstance(operand, str):
                yield from self._settled(operand.takes)

    def is_solvable_alone(self) -> bool:
        """By the rules that read no earlier stage."""
        rules = [rule for rule, _, earlier in self._rules if not earlier]
        read = {name for rule in rules for name in rule.over}
        domains = {name: values for name, values in self._domains.items() if name in read}
        return next(_Stage(domains, rules, self._known).solve({}), None) is not None

    def solutions(self, earlier: Values) -> Iterator[Values]:
        """Each is found once, and only when it is asked for."""
        values = {**self._known, **earlier}
        read = {operand: evaluate(operand, values) for operand in self._reads}
        key = tuple(read.values())
        if key not in self._answers:
            self._answers[key] = [], self.solve(read)
        found, more = self._answers[key]
        count = 0
        while True:
            if count == len(found):
                if (solution := next(more, None)) is None:
                    return
                found.append(solution)
            yield found[count]
            count += 1

    def solve(self, read: Mapping[Operand, Any]) -> Iterator[Values]:
        settled = {**self._constants, **read}
        domains = dict(self._domains)
        problem = constraint.Problem()
        filters: dict[str, tuple[object, ...]] = dict.fromkeys(domains, ())
        for rule, free, earlier in self._rules:
            if any(settled.get(each, True) is None for each in (*rule.takes, *rule.guards)):
                continue
            if len(free) > 1:
                problem.addConstraint(_predicate(rule, free, settled), free)
            elif free:
                # Many tiles filter a domain alike, so each chain of filters is worked out once.
                name = free[0]
                key = filters[name] = (*filters[name], rule, *(settled[each] for each in earlier))
                if key not in self._filtered:
                    holds = _predicate(rule, free, settled)
                    self._filtered[key] = tuple(filter(holds, domains[name]))
                domains[name] = self._filtered[key]
                if not domains[name]:
                    return iter(())
            elif not _predicate(rule, free, settled)():
                return iter(())
        for name, values in domains.items():
            problem.addVariable(name, values[::-1])  # it tries the last value first
        solutions: Iterator[Values] = problem.getSolutionIter() if domains else iter([{}])
        return solutions


def _predicate(rule: Rule, free: list[str], settled: Mapping[Operand, Any]) -> Callable[..., bool]:
    guards = [guard for guard in rule.guards if guard not in settled]
    call = _caller(rule.complain, rule.takes, free, settled)
    if not guards:
        return lambda *values: not call(values)
    applies = _caller(lambda *_: True, guards, free, settled)
    return lambda *values: not (applies(values) and call(values))


def _caller(
    function: Callable[..., Any],
    takes: Iterable[Operand],
    free: list[str],
    settled: Mapping[Operand, Any],
) -> Callable[[tuple[Value, ...]], Any]:
    """From the values of `free` to the function's result, or to None if an operand is None."""
    arguments, places, nested = [], [], []
    for place, operand in enumerate(takes):
        arguments.append(settled.get(operand))
        if operand in settled:
            if settled[operand] is None:
                return lambda _: None
        elif isinstance(operand, str):
            places.append((place, free.index(operand)))
        else:
            nested.append((place, _caller(operand.compute, operand.takes, free, settled)))

    def call(values: tuple[Value, ...]) -> Any:
        for place, index in places:
            arguments[place] = values[index]
        for place, compute in nested:
            arguments[place] = compute(values)
            if arguments[place] is None:
                return None
        return function(*arguments)

    return call


def related_numbers(values: Iterable[Value], up_to: int = 1024) -> list[int]:
    """The numbers whose odd factors all come from `values`.

    The rules relate lengths by products, so no other number can be needed to complete them.
    """
    whole = prod(n for value in values for n in numbers_in(value) if n)
    return [n for n in range(1, up_to + 1) if whole % (n // (n & -n)) == 0]
