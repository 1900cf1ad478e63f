"""When the usual space is empty: what to give up to get an instance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cktune.solver.engine.conflicts import (
    MOST_EXPLAINED,
    MUCH_EFFORT,
    apply_most,
    broken_outright,
    explain_conflict,
    pins_of,
    widened,
)
from cktune.solver.engine.csp import StagedProblem
from cktune.solver.errors import NotFoundError
from cktune.solver.model.rules import Kind, Rule

_SLIGHT_EFFORT, _USUAL_EFFORT, _MOST_EFFORT = 15_000, 60_000, 3_000_000  # evaluations of rules


def loosen_all(usual: Sequence[StagedProblem]) -> list[StagedProblem]:
    """The models that can be loosened to have a solution. Raises where none can.

    Where another model serves, fallback families and models that take long to decide are left
    out."""
    undecided: list[tuple[StagedProblem, StagedProblem]] = []

    def loosened(
        model: StagedProblem, widest: StagedProblem, most_effort: int
    ) -> Iterator[StagedProblem]:
        if verdict := widest.is_solvable(most_effort):
            yield _tightened(widest, model)
        elif verdict is None:
            undecided.append((model, widest))

    for is_fallback in (False, True):
        found: list[StagedProblem] = []
        for model in usual:
            if model.family.is_fallback == is_fallback and not broken_outright(model):
                near = _near(model)
                found += [near] if near else loosened(model, widened(model), MUCH_EFFORT)
        if found:
            return found
    hard, undecided = undecided, []
    for model, widest in hard[:MOST_EXPLAINED]:
        if found := list(loosened(model, widest, _MOST_EFFORT)):
            return found
    if undecided or hard[MOST_EXPLAINED:]:
        model = hard[0][0]
        raise NotFoundError(
            f"the solver gave up before it found a legal {model.family.name} instance for these "
            "pins, or proved that there is none; pin more of the tile, as with "
            f"{', '.join(name for name in model.family.tile if name in model.domains)}"
        )
    raise explain_conflict(usual)


def _near(usual: StagedProblem) -> StagedProblem | None:
    """The usual model, if need be without some advice about its pinned parts. Most often, only that
    advice is in the way."""
    if usual.is_solvable(_USUAL_EFFORT):
        return usual
    pinned = pins_of(usual).keys() - {*usual.family.tile, *usual.family.mode}
    suspects = [rule for rule in _advice(usual) if pinned & set(rule.over)]
    others = tuple(rule for rule in usual.rules if rule not in suspects)
    model = _if_solvable(replace(usual, rules=others)) if suspects else None
    return model and apply_most(model, suspects, _advise)


def _tightened(widest: StagedProblem, usual: StagedProblem) -> StagedProblem:
    """The widest model, with each usual domain and piece of advice that is quickly shown to leave a
    solution."""

    def narrow(model: StagedProblem, names: Sequence[str]) -> StagedProblem | None:
        domains = {**model.domains, **{name: usual.domains[name] for name in names}}
        return _if_solvable(replace(model, domains=domains))

    # The parts stay wide: only the few tiles that are asked for have theirs solved.
    wide = [name for name in (*usual.family.tile, *usual.family.mode) if name in usual.domains]
    return apply_most(apply_most(widest, wide, narrow), _advice(usual), _advise)


def _advice(model: StagedProblem) -> list[Rule]:
    return [rule for rule in model.rules if rule.kind is Kind.ADVICE]


def _advise(model: StagedProblem, advice: Sequence[Rule]) -> StagedProblem | None:
    return _if_solvable(replace(model, rules=(*model.rules, *advice)))


def _if_solvable(model: StagedProblem) -> StagedProblem | None:
    return model if model.is_solvable(_SLIGHT_EFFORT) else None
