"""When the usual space is empty: what to give up to get an instance, or which rules forbid one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from cktune.solver.errors import NotFoundError
from cktune.solver.family import Values, show
from cktune.solver.model import Model, related_numbers
from cktune.solver.rules import Kind, Rule, Violation

T = TypeVar("T")


class ConflictError(NotFoundError):
    """No instance is legal. Each of `violations` is needed to show it."""

    def __init__(self, headline: str, violations: list[Violation]) -> None:
        lines = [f"  {violation.rule}: {violation.message}" for violation in violations]
        super().__init__("\n".join([headline, *lines]))
        self.violations = violations


def loosen(usual: Model) -> Model:
    """`usual`, with just enough domains widened and advice dropped to have a solution."""
    if usual.is_solvable():
        return usual
    family = usual.family
    pins = {name: value for name, value in usual.known.items() if name in family.by_name}
    numbers = related_numbers(pins.values())
    widest = replace(
        usual,
        rules=tuple(rule for rule in usual.rules if rule.kind is not Kind.ADVICE),
        domains={name: family.by_name[name].widened(numbers) for name in usual.domains},
    )
    if not widest.is_solvable():
        raise _conflict(widest, pins)

    def narrow(model: Model, names: Sequence[str]) -> Model | None:
        domains = {**model.domains, **{name: usual.domains[name] for name in names}}
        return narrower if (narrower := replace(model, domains=domains)).is_solvable() else None

    def advise(model: Model, advice: Sequence[Rule]) -> Model | None:
        advised = replace(model, rules=(*model.rules, *advice))
        return advised if advised.is_solvable() else None

    # The parts stay wide: only the few tiles that are asked for have theirs solved.
    wide = [name for name in family.tile if name in usual.domains]
    advice = [rule for rule in usual.rules if rule.kind is Kind.ADVICE]
    return _apply_most(_apply_most(widest, wide, narrow), advice, advise)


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


def _conflict(model: Model, pins: Values) -> ConflictError:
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

    conflict = _apply_most(model, sorted(model.rules, key=order), drop).rules
    statements = {rule.name: rule.statement for rule in reversed(model.family.rules)}
    example = {**model.known, **{name: values[0] for name, values in model.domains.items()}}
    violations = {}
    for rule in conflict:
        message = statements[rule.name]
        if model.domains.keys().isdisjoint(rule.over):
            message = str(rule.complaint(example))
        elif len(conflict) == 1:
            message += f" For example, {rule.complaint(example)}."
        violations[rule.name] = Violation(rule.name, message, rule.source)
    with_pins = ", ".join(f"{name}={show(value)}" for name, value in pins.items())
    headline = f"no legal {model.family.name} instance" + (f" has {with_pins}" if pins else "")
    reason = "these rules conflict" if len(violations) > 1 else "this rule forbids it"
    return ConflictError(f"{headline}; {reason}:", list(violations.values()))
