"""Whether an instance is legal for a problem: `violations`, for many pairs and with no reasons."""

from functools import cache, lru_cache

from cktune.solver.engine.checking import violations
from cktune.solver.hardware.targets import Target
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Kind, Rule


def is_legal(instance: Instance, target: Target, problem: Problem) -> bool:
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
