"""A rule as a function of a stage's free parameters alone, and as a constraint."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from operator import itemgetter
from typing import Any

import constraint

from cktune.solver.model.parameter import Value
from cktune.solver.model.rules import FACTS, Derived, Operand, Rule

Names = tuple[str, ...]
Call = Callable[[Sequence[Any]], Any]


class Memo(dict[Any, Any]):
    """A dict that works out a missing value. It is far quicker to make than a `functools.cache`."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __missing__(self, key: Any) -> Any:
        value = self[key] = self._compute(key)
        return value


class RuleConstraint(constraint.Constraint):  # type: ignore[misc]
    """Once all but one of the rule's parameters have values, hides the values of the last that
    break the rule. `spend` is told how many values were judged."""

    def __init__(self, complain: Call, spend: Callable[[int], None]) -> None:
        def verdicts(assigned: tuple[Value | None, ...]) -> tuple[int, Callable[[Value], bool]]:
            values, last = list(assigned), assigned.index(None)

            def is_broken(value: Value) -> bool:
                values[last] = value
                return bool(complain(values))

            return last, Memo(is_broken).__getitem__

        self._verdicts, self._spend = Memo(verdicts), spend

    def __call__(
        self, names: list[str], domains: Any, assignments: dict[str, Value], _: object = None
    ) -> bool:
        assigned = tuple(map(assignments.get, names))
        if assigned.count(None) != 1:
            return True
        last, is_broken = self._verdicts[assigned]
        domain = domains[names[last]]
        self._spend(len(domain))
        for value in list(filter(is_broken, domain)):
            domain.hideValue(value)
        return bool(domain)


class Calls:
    """Makes a rule into a function of the values of `free`, where `settled` has the rule's other
    operands. All those functions share the derived values that they work out."""

    def __init__(self) -> None:
        self._derived: dict[tuple[object, ...], Memo] = {}

    def complainer(self, rule: Rule, free: Names, settled: Mapping[Operand, Any]) -> Call:
        guards = tuple(guard for guard in rule.guards if settled.get(guard) is None)
        return self._caller(rule.complain, rule.takes, guards, free, settled)

    def _caller(
        self,
        function: Callable[..., Any],
        takes: Sequence[Operand],
        guards: Sequence[Derived],
        free: Names,
        settled: Mapping[Operand, Any],
    ) -> Call:
        """The result is None where an operand or a guard is None."""
        arguments, places, nested = [], [], []
        for place, operand in enumerate(takes):
            arguments.append(settled.get(operand))
            if operand in settled:
                if settled[operand] is None:
                    return lambda _: None
            elif isinstance(operand, str):
                places.append((place, free.index(operand)))
            else:
                nested.append((place, *self._table(operand, free, settled)))
        tests = [self._table(guard, free, settled) for guard in guards]

        def call(values: Sequence[Any]) -> Any:
            for table, key in tests:
                if table[key(values)] is None:
                    return None
            for place, table, key in nested:
                arguments[place] = value = table[key(values)]
                if value is None:
                    return None
            for place, index in places:
                arguments[place] = values[index]
            return function(*arguments)

        return call

    def _table(
        self, operand: Derived, free: Names, settled: Mapping[Operand, Any]
    ) -> tuple[Memo, Call]:
        """The operand's values, and how the values of `free` give a key to those."""
        own, key, inputs = _split(operand, free)
        name = (operand, own, *[settled[each] for each in inputs])
        if name not in self._derived:
            call = self._caller(operand.compute, operand.takes, (), own, settled)
            self._derived[name] = Memo(call if own[1:] else lambda value: call((value,)))
        return self._derived[name], key


@lru_cache(maxsize=4096)
def _split(operand: Derived, free: Names) -> tuple[Names, Call, list[Operand]]:
    """The free parameters of the operand, a getter of their values, and its other inputs."""
    own = tuple(name for name in operand.over if name in free)
    inputs = (x for x in settled_in(operand.takes, set(free)) if x not in FACTS)
    return own, itemgetter(*map(free.index, own)), list(inputs)


def settled_in(operands: Iterable[Operand], free: Set[str]) -> Iterator[Operand]:
    """The operands, or the operands' own inputs, that depend on none of the `free` parameters."""
    for operand in operands:
        if isinstance(operand, str):
            if operand not in free:
                yield operand
        elif free.isdisjoint(operand.over):
            yield operand
        else:
            yield from settled_in(operand.takes, free)
