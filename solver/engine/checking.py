"""Checking one instance: the rules that it breaks, and the nearest instance that breaks none."""

from dataclasses import dataclass
from functools import cache, lru_cache

from cktune.solver.engine.repair import nearest
from cktune.solver.hardware.targets import Target, find_target
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Kind, Rule, Violation
from cktune.solver.readers import read_problem


@dataclass(frozen=True)
class Verdict:
    violations: tuple[Violation, ...]
    nearest: Instance | None  # None if the instance is legal, or if nothing near it is

    @property
    def valid(self) -> bool:
        return not self.violations


def check(
    instance: Instance, *, arch: Target | str, problem: Problem | str | None = None
) -> Verdict:
    """Judge `instance` on a target, and on a problem if one is given."""
    target = find_target(arch)
    if isinstance(problem, str):
        problem = read_problem(problem)
    broken = violations(instance, target, problem)
    return Verdict(
        broken, nearest(instance, _rules(instance, problem), target, problem) if broken else None
    )


def violations(
    instance: Instance, target: Target, problem: Problem | None = None
) -> tuple[Violation, ...]:
    if problem and problem.op != instance.family.op:
        return (Violation("op", f"the instance is for {instance.family.op}, not {problem.op}"),)
    malformed = instance.malformed
    found = [Violation("well-formed", complaint) for complaint in malformed.values()]
    values = {**instance.params, "signature": instance.signature}
    values |= {"target": target, "problem": problem}
    for rule in _rules(instance, problem):
        if malformed.keys() & rule.over or any(rule.name == other.rule for other in found):
            continue
        if complaint := rule.complaint(values):
            found.append(Violation(rule.name, complaint, rule.source))
    return tuple(found)


def _rules(instance: Instance, problem: Problem | None) -> tuple[Rule, ...]:
    skipped = {Kind.ADVICE} if problem else {Kind.ADVICE, Kind.PROBLEM}
    return tuple(rule for rule in instance.family.rules if rule.kind not in skipped)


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
