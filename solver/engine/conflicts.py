"""When no instance is legal: which rules forbid one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from cktune.solver.engine.csp import StagedProblem, related_numbers
from cktune.solver.errors import NotFoundError
from cktune.solver.model.parameter import Parameter, Value, Values, show
from cktune.solver.model.rules import FACTS, Kind, Rule, Violation

T = TypeVar("T")
MOST_EXPLAINED = 4  # models; a list of pins makes many
# In evaluations of rules, of which a million take some seconds.
MUCH_EFFORT, _LEAST_EFFORT, _EXPLAINING_EFFORT = 300_000, 10_000, 2_000_000


class ConflictError(NotFoundError):
    """No instance is legal. In its family, each of `violations` is needed to show it. Each of
    `nearest_pins` is a change to the pins that leaves a legal instance."""

    # For `offering_nearest_pins`: what has no solution, and all that the violated rules read.
    models: Sequence[StagedProblem] = ()
    suspects: frozenset[str] = frozenset()
    alternatives: Callable[[], list[str]] = list  # where there are no pins to change

    def __init__(
        self,
        message: str,
        violations: list[Violation],
        nearest_pins: Sequence[dict[str, str]] = (),
    ) -> None:
        super().__init__(message)
        self.violations, self.nearest_pins = violations, list(nearest_pins)

    def with_alternatives(self) -> "ConflictError":
        """Also says what would serve, which takes a search. Itself if there is nothing to say."""
        if not (others := self.alternatives()):
            return self
        return ConflictError(f"{self}\nwhat would serve: {'; or '.join(others)}", self.violations)

    def __reduce__(self) -> tuple[object, ...]:
        """By default, an error that comes from another process keeps only its message."""
        return type(self), (str(self), self.violations, self.nearest_pins)


def explain_conflict(models: Sequence[StagedProblem]) -> ConflictError:
    """Why none of `models` has a solution. Families that the GPU lacks are left out, unless the GPU
    lacks them all."""
    present = [
        model
        for model in models
        if not any(rule.kind is Kind.TARGET for rule in broken_outright(model, FACTS))
    ]
    explained = (present or models)[:MOST_EXPLAINED]
    lines, violations, suspects = [], [], set[str]()
    for model in explained:
        found = _explain(model)
        names = {violation.rule for violation in found}
        suspects.update(*(rule.over for rule in model.rules if rule.name in names))
        pins = ", ".join(f"{name}={show(value)}" for name, value in pins_of(model).items())
        reason = "these rules conflict" if len(found) > 1 else "this rule forbids it"
        lines.append(f"no legal {model.family.name} instance{pins and ' has '}{pins}; {reason}:")
        lines += [f"  {violation.rule}: {violation.message}" for violation in found]
        violations += found
    error = ConflictError("\n".join(lines), violations)
    error.models, error.suspects = explained, frozenset(suspects)
    return error


def pins_of(model: StagedProblem) -> Values:
    return {name: value for name, value in model.known.items() if name not in FACTS}


def broken_outright(model: StagedProblem, by: frozenset[str] | None = None) -> list[Rule]:
    """The rules that no choice can mend, because they read only what is known."""
    return [
        rule
        for rule in model.rules
        if rule.kind is not Kind.ADVICE
        and set(rule.over) <= (by or model.known.keys())
        and rule.complaint(model.known)
    ]


def widened(usual: StagedProblem) -> StagedProblem:
    listed = (value for name in usual.listed for value in usual.domains[name])
    numbers = tuple(related_numbers([*pins_of(usual).values(), *listed]))
    by_name = usual.family.by_name
    return replace(
        usual,
        rules=tuple(rule for rule in usual.rules if rule.kind is not Kind.ADVICE),
        domains={
            name: values if name in usual.listed else _widened(by_name[name], numbers)
            for name, values in usual.domains.items()
        },
    )


@lru_cache(maxsize=1024)
def _widened(parameter: Parameter, numbers: tuple[int, ...]) -> tuple[Value, ...]:
    """A `StageCache` knows a domain by its identity, and so reuses what earlier proofs found."""
    return parameter.widened(list(numbers))


def apply_most(
    model: StagedProblem,
    changes: Sequence[T],
    apply: Callable[[StagedProblem, Sequence[T]], StagedProblem | None],
) -> StagedProblem:
    """Apply each change that `apply` accepts on top of the earlier ones, trying many at once."""
    if changed := apply(model, changes):
        return changed
    if len(changes) <= 1:
        return model
    half = len(changes) // 2
    return apply_most(apply_most(model, changes[:half], apply), changes[half:], apply)


def _explain(usual: StagedProblem) -> list[Violation]:
    """A smallest set of rules that leaves no solution."""

    def drop(current: StagedProblem, dropped: Sequence[Rule]) -> StagedProblem | None:
        rules = tuple(rule for rule in current.rules if rule not in dropped)
        if len(rules) == len(current.rules):
            return current
        if current.stage_cache.effort > limit:
            return None
        read = {name for rule in rules for name in rule.over}
        domains = {name: values for name, values in current.domains.items() if name in read}
        is_solvable, smaller = replace(current, rules=rules, domains=domains).decide(effort)
        return smaller if is_solvable is False else None

    # The tile's rules go last, since they keep the search small; so do those with few unknowns,
    # since they make the clearest explanation.
    def order(rule: Rule) -> tuple[bool, int]:
        unknowns = model.domains.keys() & rule.over
        return unknowns <= set(model.family.tile), -len(unknowns)

    model = widened(usual)
    # A proof with fewer rules may take a few times the effort of the proof with all of them.
    effort = min(3 * model.stage_cache.effort + _LEAST_EFFORT, MUCH_EFFORT)
    limit = model.stage_cache.effort + _EXPLAINING_EFFORT
    needed: Sequence[Rule] = broken_outright(model)[:1]
    if not needed:
        _, smaller = model.decide(MUCH_EFFORT)
        rules = (rule for rule in smaller.rules if not model.domains.keys().isdisjoint(rule.over))
        smaller = replace(smaller, rules=tuple(rules))  # the others hold
        needed = apply_most(smaller, sorted(smaller.rules, key=order), drop).rules
    statements = {rule.name: rule.statement for rule in reversed(usual.rules)}
    example = {**model.known, **{name: values[0] for name, values in model.domains.items()}}
    violations = {}
    for rule in needed:
        message = statements[rule.name]
        if model.domains.keys().isdisjoint(rule.over):
            message = str(rule.complaint(example))
        elif len(needed) == 1:
            message += f" For example, {rule.complaint(example)}."
        violations[rule.name] = Violation(rule.name, message, rule.source)
    return list(violations.values())
