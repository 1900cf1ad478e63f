"""One group of free parameters, as a python-constraint problem for each choice of earlier ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from itertools import tee
from operator import itemgetter
from typing import Any, NamedTuple

import constraint

from cktune.solver.engine.rule_calls import Calls, Memo, RuleConstraint, settled_in
from cktune.solver.model.parameter import Value, Values
from cktune.solver.model.rules import Operand, Rule, evaluate, names_in

Domains = Mapping[str, tuple[Value, ...]]
_CHECKPOINT_EFFORT = 1024


def getter(keys: Sequence[Any]) -> Callable[[Any], Any]:
    """From a mapping to its values for `keys`, as a key for a cache."""
    return itemgetter(*keys) if keys else lambda _: ()


class _Entry(NamedTuple):
    """A rule, as one stage sees it."""

    rule: Rule
    free: tuple[str, ...]
    earlier: tuple[Operand, ...]  # the operands that the earlier stages settle
    order: tuple[bool, int]  # the quickest and most often shared first
    earlier_values: Callable[[Any], Any]
    # By the values of `earlier`. Many tiles and modes give a rule the same operands.
    cached: dict[Any, Any]


class StageCache:
    """The stages that were worked out from `known`. Models that differ in rules or domains share
    one cache."""

    def __init__(self, known: Values, checkpoint: Callable[[], None] = lambda: None) -> None:
        self.known = known
        self.checkpoint = checkpoint  # called often, so that it can stop the solver by raising
        self.effort = 0  # in evaluations of rules
        self.constants: dict[Operand, Any] = {}
        self.entries, self.readers = Memo(self._entry), Memo(self._reader)
        self.complainer = Calls().complainer
        self._stages: dict[object, Stage] = {}

    def stage(self, domains: Domains, rules: Sequence[Rule]) -> "Stage":
        # Keys hold the identity of a domain, which is quick. A stage keeps its domains alive.
        key = tuple(domains), tuple(map(id, domains.values())), frozenset(rules)
        if key not in self._stages:
            self._stages[key] = Stage(domains, rules, self)
        return self._stages[key]

    def spend(self, effort: int) -> None:
        self.effort += effort
        if self.effort % _CHECKPOINT_EFFORT < effort:
            self.checkpoint()

    def _entry(self, key: tuple[Rule, tuple[str, ...]]) -> _Entry | None:
        """None if what is known shows that the rule does not apply."""
        (rule, free), earlier = key, []
        operands = (*rule.takes, *rule.guards)
        for operand in settled_in(operands, set(free)):
            if isinstance(operand, str) and operand in self.known:
                self.constants[operand] = self.known[operand]
            elif isinstance(operand, str) or not all(map(self.known.__contains__, operand.over)):
                earlier.append(operand)
            elif operand not in self.constants:
                self.constants[operand] = evaluate(operand, self.known)
        if any(self.constants.get(each, 0) is None for each in operands):
            return None
        order = len(free) > 1, len(names_in(earlier))
        return _Entry(rule, free, tuple(earlier), order, getter(earlier), {})

    def _reader(self, operand: Operand) -> Callable[[Values], Any]:
        """From the earlier parameters to the operand's value."""
        if isinstance(operand, str):
            return itemgetter(operand)
        inputs, found = getter([name for name in operand.over if name not in self.known]), {}

        def read(earlier: Values) -> Any:
            if (key := inputs(earlier)) not in found:
                found[key] = evaluate(operand, {**self.known, **earlier})
            return found[key]

        return read


class Stage:
    """Some parameters and their rules. A stage caches its solutions, keyed on the earlier
    parameters that its rules read."""

    def __init__(self, domains: Domains, rules: Sequence[Rule], stage_cache: StageCache) -> None:
        self._domains, self._stage_cache = domains, stage_cache
        self.names = frozenset(domains)
        keys = ((rule, tuple(filter(domains.__contains__, rule.over))) for rule in rules)
        entries = filter(None, map(stage_cache.entries.__getitem__, keys))
        self._entries: list[_Entry] = sorted(entries, key=lambda entry: entry.order)
        self._operands = list(dict.fromkeys(x for entry in self._entries for x in entry.earlier))
        self._readers = [stage_cache.readers[operand] for operand in self._operands]
        self.reads = [name for name in names_in(self._operands) if name not in stage_cache.known]
        self._key = getter(self.reads)
        self._answers: dict[tuple[object, ...], Iterator[Values]] = {}
        self._is_solvable: dict[object, bool] = {}

    def without(self, names: Set[str]) -> "Stage":
        """The stage without the parameters `names`, its own or earlier, and the rules that read
        them."""
        rules = [entry.rule for entry in self._entries if names.isdisjoint(entry.rule.over)]
        domains = {name: values for name, values in self._domains.items() if name not in names}
        return self._stage_cache.stage(domains, rules)

    def has_solution(self, earlier: Values) -> bool:
        self._stage_cache.effort += 1
        if (key := self._key(earlier)) not in self._is_solvable:
            self._is_solvable[key] = next(self.solutions(earlier), None) is not None
        return self._is_solvable[key]

    def solutions(self, earlier: Values) -> Iterator[Values]:
        """Each solution is found once, and only when it is asked for."""
        key = tuple([read(earlier) for read in self._readers])
        self._stage_cache.effort += len(key)
        self._answers[key], copy = tee(self._answers.get(key) or self._solve(key))
        return copy

    @cached_property
    def _start(self) -> tuple[Domains | None, list[_Entry]]:
        """The domains under the rules that read no earlier parameter, and the other rules."""
        own = [entry for entry in self._entries if entry.order == (False, 0)]
        return self._filtered(self._domains, own, {}, []), self._entries[len(own) :]

    def _solve(self, operands: tuple[object, ...]) -> Iterator[Values]:
        self._stage_cache.checkpoint()
        domains, entries = self._start
        constraints: list[tuple[RuleConstraint, Sequence[str]]] = []
        if domains is not None:
            read = dict(zip(self._operands, operands, strict=True))
            domains = self._filtered(domains, entries, read, constraints)
        if not domains:
            return iter(() if domains is None else [{}])
        problem = constraint.Problem()
        for each in constraints:
            problem.addConstraint(*each)
        for name, values in domains.items():
            problem.addVariable(name, values[::-1])  # it tries the last value first
        solutions: Iterator[Values] = problem.getSolutionIter()
        return solutions

    def _filtered(
        self,
        domains: Domains,
        entries: list[_Entry],
        read: Mapping[Operand, Any],
        constraints: list[tuple[RuleConstraint, Sequence[str]]],
    ) -> Domains | None:
        """The domains under the rules with at most one free parameter, or None if those rules leave
        no solution. The other rules go to `constraints`."""
        stage_cache, domains = self._stage_cache, dict(domains)
        complainer = stage_cache.complainer
        settled, has_none = {**stage_cache.constants, **read}, None in read.values()
        for rule, free, earlier, _, earlier_values, cached in entries:
            stage_cache.effort += 1
            if has_none and any(read[each] is None for each in earlier):
                continue
            key = earlier_values(read)
            if len(free) > 1:
                if key not in cached:
                    cached[key] = RuleConstraint(complainer(rule, free, settled), stage_cache.spend)
                constraints.append((cached[key], free))
            elif free:
                values = domains[free[0]]
                if (key := (id(values), key)) not in cached:
                    stage_cache.effort += len(values)
                    complain = complainer(rule, free, settled)
                    kept = tuple([value for value in values if not complain((value,))])
                    cached[key] = kept if len(kept) < len(values) else values
                domains[free[0]] = cached[key]
                if not cached[key]:
                    return None
            else:
                if key not in cached:
                    cached[key] = bool(complainer(rule, free, settled)(()))
                if cached[key]:
                    return None
        return domains
