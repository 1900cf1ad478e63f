"""One group of free parameters, as a python-constraint problem for each choice of earlier ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cache
from typing import Any

import constraint

from cktune.solver.model.parameter import Value, Values
from cktune.solver.model.rules import Operand, Rule, evaluate, names_in

Domains = Mapping[str, tuple[Value, ...]]
_Call = Callable[[tuple[Value, ...]], Any]


class StageCache:
    """The stages that were worked out from `known`. Models that differ in rules or domains share
    one cache."""

    def __init__(self, known: Values, checkpoint: Callable[[], None] = lambda: None) -> None:
        self.known = known
        self.checkpoint = checkpoint  # called often, so that it can stop the solver by raising
        self.effort = 0  # in evaluations of rules
        # These go by the identity of a domain, which is quick. A stage keeps its domains alive.
        self.filtered: dict[tuple[object, ...], tuple[Value, ...]] = {}
        self.constraints: dict[tuple[object, ...], Callable[..., bool]] = {}
        self._stages: dict[object, Stage] = {}

    def stage(self, domains: Domains, rules: Sequence[Rule]) -> "Stage":
        key = tuple(domains), tuple(map(id, domains.values())), frozenset(rules)
        if key not in self._stages:
            self._stages[key] = Stage(domains, rules, self)
        return self._stages[key]


class Stage:
    """Some parameters and their rules. A stage caches its solutions, keyed on the earlier
    parameters that its rules read."""

    def __init__(self, domains: Domains, rules: Sequence[Rule], stage_cache: StageCache) -> None:
        self._domains, self._stage_cache, known = domains, stage_cache, stage_cache.known
        self.names = frozenset(domains)
        self._constants: dict[Operand, Any] = {}
        self._rules: list[tuple[Rule, list[str], list[Operand]]] = []
        for rule in rules:
            free, earlier = [name for name in rule.over if name in domains], []
            for operand in self._settled((*rule.takes, *rule.guards)):
                if all(name in known for name in names_in([operand])):
                    self._constants[operand] = evaluate(operand, known)
                else:
                    earlier.append(operand)
            if all(
                self._constants.get(each, 0) is not None for each in (*rule.takes, *rule.guards)
            ):
                self._rules.append((rule, free, earlier))
        self._rules.sort(key=lambda entry: (len(entry[1]) > 1, len(names_in(entry[2]))))
        self._operands = list(
            dict.fromkeys(each for *_, earlier in self._rules for each in earlier)
        )
        self.reads = [name for name in names_in(self._operands) if name not in known]
        self._answers: dict[tuple[object, ...], tuple[list[Values], Iterator[Values]]] = {}
        self._is_solvable: dict[tuple[object, ...], bool] = {}

    def _settled(self, operands: Iterable[Operand]) -> Iterator[Operand]:
        """The operands, or the operands' own inputs, that depend on none of this stage's
        parameters."""
        for operand in operands:
            if self._domains.keys().isdisjoint(names_in([operand])):
                yield operand
            elif not isinstance(operand, str):
                yield from self._settled(operand.takes)

    def without(self, names: Set[str]) -> "Stage":
        """The same stage, with only the rules that read none of `names`."""
        rules = [rule for rule, *_ in self._rules if names.isdisjoint(rule.over)]
        read = {name for rule in rules for name in rule.over}
        domains = {name: values for name, values in self._domains.items() if name in read}
        return self._stage_cache.stage(domains, rules)

    def only(self, names: Iterable[str]) -> "Stage":
        """The stage's parameters among `names`, with the rules that read none of its others."""
        others = self.names.difference(names)
        rules = [rule for rule, *_ in self._rules if others.isdisjoint(rule.over)]
        domains = {name: values for name, values in self._domains.items() if name not in others}
        return self._stage_cache.stage(domains, rules)

    def has_solution(self, earlier: Values) -> bool:
        self._stage_cache.effort += 1
        key = tuple(map(earlier.__getitem__, self.reads))
        if key not in self._is_solvable:
            self._is_solvable[key] = next(self.solutions(earlier), None) is not None
        return self._is_solvable[key]

    def solutions(self, earlier: Values) -> Iterator[Values]:
        """Each solution is found once, and only when it is asked for."""
        values = {**self._stage_cache.known, **earlier}
        read = {operand: evaluate(operand, values) for operand in self._operands}
        self._stage_cache.effort += len(read)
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
        settled, stage_cache = {**self._constants, **read}, self._stage_cache
        stage_cache.checkpoint()
        domains = dict(self._domains)
        problem = constraint.Problem()
        for rule, free, earlier in self._rules:
            stage_cache.effort += 1
            operands = [settled[each] for each in earlier]
            if None in operands:
                continue
            if len(free) > 1:
                problem.addConstraint(self._constraint(rule, free, operands, settled), free)
            elif free:
                # Many tiles filter a domain alike, so each filter is worked out once.
                values = domains[free[0]]
                key = (id(values), free[0], rule, *operands)
                if key not in stage_cache.filtered:
                    stage_cache.effort += len(values)
                    complain = _complainer(rule, free, settled)
                    kept = tuple([value for value in values if not complain((value,))])
                    stage_cache.filtered[key] = kept if len(kept) < len(values) else values
                domains[free[0]] = stage_cache.filtered[key]
                if not domains[free[0]]:
                    return iter(())
            elif not self._constraint(rule, free, operands, settled)():
                return iter(())
        for name, values in domains.items():
            problem.addVariable(name, values[::-1])  # it tries the last value first
        solutions: Iterator[Values] = problem.getSolutionIter() if domains else iter([{}])
        return solutions

    def _constraint(
        self, rule: Rule, free: list[str], operands: list[Any], settled: Mapping[Operand, Any]
    ) -> Callable[..., bool]:
        """Many tiles and modes give a rule the same operands, and so share its verdicts."""
        key, known = (rule, *free, *operands), self._stage_cache.constraints
        if key not in known:
            known[key] = self._holds(_complainer(rule, free, settled))
        return known[key]

    def _holds(self, complain: _Call) -> Callable[..., bool]:
        verdict = cache(lambda *values: not complain(values))

        def holds(*values: Value) -> bool:
            self._stage_cache.effort += 1
            if self._stage_cache.effort % 1024 == 0:
                self._stage_cache.checkpoint()
            return verdict(*values)

        return holds


def _complainer(rule: Rule, free: list[str], settled: Mapping[Operand, Any]) -> _Call:
    guards = [guard for guard in rule.guards if settled.get(guard) is None]
    call = _caller(rule.complain, rule.takes, free, settled)
    if not guards:
        return call
    applies = _caller(lambda *_: True, guards, free, settled)
    return lambda values: applies(values) and call(values)


def _caller(
    function: Callable[..., Any],
    takes: Sequence[Operand],
    free: list[str],
    settled: Mapping[Operand, Any],
) -> _Call:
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
