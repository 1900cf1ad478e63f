"""When the usual space is empty: what to give up to get an instance, or which rules forbid one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from cktune.solver.errors import NotFoundError
from cktune.solver.model import Model, related_numbers
from cktune.solver.parameter import Values, show
from cktune.solver.rules import FACTS, Kind, Rule, Violation

T = TypeVar("T")
_MOST_EXPLAINED = 4  # models; a list of pins makes many


class ConflictError(NotFoundError):
    """No instance is legal. In its family, each of `violations` is needed to show it."""

    def __init__(self, message: str, violations: list[Violation]) -> None:
        super().__init__(message)
        self.violations = violations


def loosen(usual: Model) -> Model | None:
    """`usual`, with just enough domains widened and advice dropped to have a solution."""
    if _broken_outright(usual):
        return None
    if usual.is_solvable():
        return usual
    widest = _widest(usual)
    if not widest.is_solvable():
        return None

    def narrow(model: Model, names: Sequence[str]) -> Model | None:
        domains = {**model.domains, **{name: usual.domains[name] for name in names}}
        return narrower if (narrower := replace(model, domains=domains)).is_solvable() else None

    def advise(model: Model, advice: Sequence[Rule]) -> Model | None:
        advised = replace(model, rules=(*model.rules, *advice))
        return advised if advised.is_solvable() else None

    # The parts stay wide: only the few tiles that are asked for have theirs solved.
    wide = [name for name in (*usual.family.tile, *usual.family.mode) if name in usual.domains]
    advice = [rule for rule in usual.rules if rule.kind is Kind.ADVICE]
    return _apply_most(_apply_most(widest, wide, narrow), advice, advise)


def conflict(models: Sequence[Model]) -> ConflictError:
    """Why none of `models` has a solution. It leaves out the families that the GPU lacks, unless
    it lacks them all."""
    present = [
        model
        for model in models
        if not any(rule.kind is Kind.TARGET for rule in _broken_outright(model, FACTS))
    ]
    lines, violations = [], []
    for model in (present or models)[:_MOST_EXPLAINED]:
        found = _explain(model)
        pins = ", ".join(f"{name}={show(value)}" for name, value in _pins(model).items())
        reason = "these rules conflict" if len(found) > 1 else "this rule forbids it"
        lines.append(f"no legal {model.family.name} instance{pins and ' has '}{pins}; {reason}:")
        lines += [f"  {violation.rule}: {violation.message}" for violation in found]
        violations += found
    return ConflictError("\n".join(lines), violations)


def _pins(model: Model) -> Values:
    return {name: value for name, value in model.known.items() if name not in FACTS}


def _broken_outright(model: Model, by: frozenset[str] | None = None) -> list[Rule]:
    """The rules that no choice can mend, because they read only what is known."""
    return [
        rule
        for rule in model.rules
        if rule.kind is not Kind.ADVICE
        and set(rule.over) <= (by or model.known.keys())
        and rule.complaint(model.known)
    ]


def _widest(usual: Model) -> Model:
    listed = (value for name in usual.listed for value in usual.domains[name])
    numbers = related_numbers([*_pins(usual).values(), *listed])
    return replace(
        usual,
        rules=tuple(rule for rule in usual.rules if rule.kind is not Kind.ADVICE),
        domains={
            name: values if name in usual.listed else usual.family.by_name[name].widened(numbers)
            for name, values in usual.domains.items()
        },
    )


def _apply_most(
    model: Model, changes: Sequence[T], apply: Callable[[Model, Sequence[T]], Model | None]
) -> Model:
    """Apply each change that `apply` accepts on top of the earlier ones, trying many at once."""
    if changed := apply(model, changes):
        return changed
    if len(changes) <= 1:
        return model
    half = len(changes) // 2
    return _apply_most(_apply_most(model, changes[:half], apply), changes[half:], apply)


def _explain(usual: Model) -> list[Violation]:
    """A smallest set of rules that leaves no solution."""

    def drop(current: Model, dropped: Sequence[Rule]) -> Model | None:
        rules = tuple(rule for rule in current.rules if rule not in dropped)
        read = {name for rule in rules for name in rule.over}
        domains = {name: values for name, values in current.domains.items() if name in read}
        smaller = replace(current, rules=rules, domains=domains)
        return None if smaller.is_solvable() else smaller

    # The tile's rules go last, since they keep the search small; so do those with few unknowns,
    # since they make the clearest explanation.
    def order(rule: Rule) -> tuple[bool, int]:
        unknowns = model.domains.keys() & rule.over
        return unknowns <= set(model.family.tile), -len(unknowns)

    model = _widest(usual)
    needed: Sequence[Rule] = _broken_outright(model)[:1]
    needed = needed or _apply_most(model, sorted(model.rules, key=order), drop).rules
    statements = {rule.name: rule.statement for rule in reversed(model.family.rules)}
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
