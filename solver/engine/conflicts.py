"""When the usual space is empty: what to give up to get an instance, or which rules forbid one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from cktune.solver.engine.csp import Model, related_numbers
from cktune.solver.errors import NotFoundError
from cktune.solver.model.parameter import Values, show
from cktune.solver.model.rules import FACTS, Kind, Rule, Violation

T = TypeVar("T")
_MOST_EXPLAINED = 4  # models; a list of pins makes many
# In evaluations of rules, of which a million take some seconds.
_SLIGHT_EFFORT, _USUAL_EFFORT, _MUCH_EFFORT, _MOST_EFFORT = 15_000, 60_000, 300_000, 3_000_000


class ConflictError(NotFoundError):
    """No instance is legal. In its family, each of `violations` is needed to show it."""

    def __init__(self, message: str, violations: list[Violation]) -> None:
        super().__init__(message)
        self.violations = violations


def loosen_all(usual: Sequence[Model]) -> list[Model]:
    """Those of the models that can be loosened to have a solution; it raises if there is none.
    Where another serves, it leaves out a fallback, and a model that takes long to decide."""
    undecided: list[tuple[Model, Model]] = []

    def loosened(model: Model, widest: Model, most_effort: int) -> Iterator[Model]:
        if verdict := widest.is_solvable(most_effort):
            yield _tightened(widest, model)
        elif verdict is None:
            undecided.append((model, widest))

    for is_fallback in (False, True):
        found: list[Model] = []
        for model in usual:
            if model.family.is_fallback == is_fallback and not _broken_outright(model):
                near = _near(model)
                found += [near] if near else loosened(model, _widest(model), _MUCH_EFFORT)
        if found:
            return found
    hard, undecided = undecided, []
    for model, widest in hard[:_MOST_EXPLAINED]:
        if found := list(loosened(model, widest, _MOST_EFFORT)):
            return found
    if undecided or hard[_MOST_EXPLAINED:]:
        model = hard[0][0]
        raise NotFoundError(
            f"the solver gave up before it found a legal {model.family.name} instance for these "
            "pins, or proved that there is none; pin more of the tile, as with "
            f"{', '.join(name for name in model.family.tile if name in model.domains)}"
        )
    raise _conflict(usual)


def _near(usual: Model) -> Model | None:
    """`usual`, if need be without some advice about its pinned parts, which is most often all that
    is in the way."""
    if usual.is_solvable(_USUAL_EFFORT):
        return usual
    pinned = _pins(usual).keys() - {*usual.family.tile, *usual.family.mode}
    suspects = [rule for rule in _advice(usual) if pinned & set(rule.over)]
    others = tuple(rule for rule in usual.rules if rule not in suspects)
    model = _if_solvable(replace(usual, rules=others)) if suspects else None
    return model and _apply_most(model, suspects, _advise)


def _tightened(widest: Model, usual: Model) -> Model:
    """With each usual domain and each piece of advice that is quickly shown to leave a solution."""

    def narrow(model: Model, names: Sequence[str]) -> Model | None:
        domains = {**model.domains, **{name: usual.domains[name] for name in names}}
        return _if_solvable(replace(model, domains=domains))

    # The parts stay wide: only the few tiles that are asked for have theirs solved.
    wide = [name for name in (*usual.family.tile, *usual.family.mode) if name in usual.domains]
    return _apply_most(_apply_most(widest, wide, narrow), _advice(usual), _advise)


def _advice(model: Model) -> list[Rule]:
    return [rule for rule in model.rules if rule.kind is Kind.ADVICE]


def _advise(model: Model, advice: Sequence[Rule]) -> Model | None:
    return _if_solvable(replace(model, rules=(*model.rules, *advice)))


def _if_solvable(model: Model) -> Model | None:
    return model if model.is_solvable(_SLIGHT_EFFORT) else None


def _conflict(models: Sequence[Model]) -> ConflictError:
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
        return smaller if smaller.is_solvable(_MUCH_EFFORT) is False else None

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
