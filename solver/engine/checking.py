"""Checking one instance: the rules that it breaks, and the nearest instance that breaks none."""

from collections import ChainMap
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from cktune.solver.engine.conflicts import (
    MUCH_EFFORT,
    ConflictError,
    broken_outright,
    explain_conflict,
    widened,
)
from cktune.solver.engine.csp import StagedProblem
from cktune.solver.engine.repair import nearest
from cktune.solver.engine.stage import StageCache
from cktune.solver.errors import NotFoundError
from cktune.solver.hardware.targets import Target, find_target
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Kind, Rule, Violation
from cktune.solver.model.signature import Signature
from cktune.solver.readers import read_problem


@dataclass(frozen=True)
class Verdict:
    violations: tuple[Violation, ...]
    nearest: Instance | None  # None if the instance is legal, or if nothing near it is
    warnings: tuple[Violation, ...] = ()  # how a legal instance can still be wrong

    @property
    def valid(self) -> bool:
        return not self.violations


def check(
    instance: Instance,
    *,
    arch: Target | str,
    problem: Problem | str | None = None,
    waived: Collection[str] = (),
) -> Verdict:
    """Judge `instance` on a target, and on a problem if one is given. `waived` names rules to
    leave out."""
    target = find_target(arch)
    if isinstance(problem, str):
        problem = read_problem(problem)
    broken = tuple(x for x in violations(instance, target, problem) if x.rule not in waived)
    rules = tuple(x for x in _rules(instance.family, bool(problem)) if x.name not in waived)
    if broken:
        return Verdict(broken, nearest(instance, rules, target, problem))
    values = {**instance.params, "signature": instance.signature, "target": target}
    risks = ((x, x.complaint(values)) for x in instance.family.rules if x.is_hazard)
    return Verdict((), None, tuple(Violation(x.name, text, x.source) for x, text in risks if text))


def complete(
    family: Family,
    signatures: Sequence[Signature],
    pins: Values,
    target: Target,
    problem: Problem | None,
) -> Instance:
    """Some legal instance with these pins and one of these signatures. Raises `ConflictError` if
    there is none, and `NotFoundError` if that takes too long to decide."""
    if wrong := _other_op(family, problem) or [
        Violation("well-formed", complaint)
        for name, value in pins.items()
        if (complaint := family.by_name[name].malformed(value))
    ]:
        raise ConflictError(wrong[0].message, list(wrong))
    domains = {p.name: p.usual for p in family.parameters if p.name not in pins}
    models, is_decided = [], True
    for signature in dict.fromkeys(signatures):
        known = {"signature": signature, "target": target, "problem": problem, **pins}
        usual = StagedProblem(family, _rules(family, bool(problem)), domains, StageCache(known))
        models.append(usual)
        for model in () if broken_outright(usual) else (usual, widened(usual)):
            if is_solvable := model.is_solvable(MUCH_EFFORT):
                modes = (mode for tile in model.tiles() for mode in model.modes(tile))
                mode = next(filter(model.completes, modes))
                parts = (part[0] for part in model.parts(mode) or ())
                return Instance.of(
                    family, signature, ChainMap(known, dict(mode), *map(dict, parts))
                )
            is_decided &= is_solvable is not None
    if not is_decided:
        raise NotFoundError("the solver gave up looking for values of the other parameters")
    raise explain_conflict([min(models, key=lambda model: len(broken_outright(model)))])


def unmodelled(family: Family, broken: Sequence[Violation]) -> str:
    """Where the rules only show that the model lacks an instance's types, what the model lacks.
    Such an instance is never proposed, and yet CK may compute it correctly."""
    if any(each.rule in ("signature", "target") for each in broken):
        return ""
    gaps = {rule.name for rule in family.rules if rule.is_gap}
    return next((each.message for each in broken if each.rule in gaps), "")


def _other_op(family: Family, problem: Problem | None) -> tuple[Violation, ...]:
    if problem and problem.op != family.op:
        return (Violation("op", f"the instance is for {family.op}, not {problem.op}"),)
    return ()


def violations(
    instance: Instance, target: Target, problem: Problem | None = None
) -> tuple[Violation, ...]:
    if wrong := _other_op(instance.family, problem):
        return wrong
    malformed = instance.malformed
    found = [Violation("well-formed", complaint) for complaint in malformed.values()]
    values = {**instance.params, "signature": instance.signature}
    values |= {"target": target, "problem": problem}
    for rule in _rules(instance.family, bool(problem)):
        if malformed.keys() & rule.over or any(rule.name == other.rule for other in found):
            continue
        if complaint := rule.complaint(values):
            found.append(Violation(rule.name, complaint, rule.source))
    return tuple(found)


@cache
def _rules(family: Family, has_problem: bool) -> tuple[Rule, ...]:
    skipped = {Kind.ADVICE} if has_problem else {Kind.ADVICE, Kind.PROBLEM}
    return tuple(rule for rule in family.rules if rule.kind not in skipped)


def is_legal(instance: Instance, target: Target, problem: Problem) -> bool:
    """`violations` for many pairs of instance and problem, with no reasons."""
    if instance.family.op != problem.op or not _is_sound(instance, target):
        return False
    facts = {"signature": instance.signature, "target": target, "problem": problem}
    values = {**instance.params, **facts}
    return not any(rule.complaint(values) for rule in _problem_rules(instance.family))


@lru_cache(maxsize=2**16)
def _is_sound(instance: Instance, target: Target) -> bool:
    return not violations(instance, target)


@cache
def _problem_rules(family: Family) -> list[Rule]:
    return [rule for rule in family.rules if rule.kind is Kind.PROBLEM]
