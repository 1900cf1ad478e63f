"""Checking one instance: the rules that it breaks, and the nearest instance that breaks none."""

from dataclasses import dataclass
from math import inf, log2

from cktune.solver.family import Instance, Signature, Value, Values
from cktune.solver.model import Model, related_numbers
from cktune.solver.problem import Problem
from cktune.solver.readers import read_problem
from cktune.solver.rules import Kind, Rule, Violation
from cktune.solver.targets import Target, find_target

# People choose the tile and guess the rest, so a repair would sooner change three other values.
TILE_WEIGHT = 3.5
_MOST_TILES = 200  # that a repair tries to complete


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
    return Verdict(broken, _nearest(instance, target, problem) if broken else None)


def violations(
    instance: Instance, target: Target, problem: Problem | None = None
) -> tuple[Violation, ...]:
    malformed = _malformed(instance)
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


def _malformed(instance: Instance) -> dict[str, str]:
    return {
        parameter.name: complaint
        for parameter, value in zip(instance.family.parameters, instance.values, strict=True)
        if (complaint := parameter.malformed(value))
    }


def _nearest(instance: Instance, target: Target, problem: Problem | None) -> Instance | None:
    family, signature = instance.family, instance.signature
    rules = _rules(instance, problem)
    facts = {"signature": signature, "target": target, "problem": problem}
    if problem and any(set(rule.over) <= facts.keys() and rule.complaint(facts) for rule in rules):
        facts["signature"] = signature = Signature.of(problem)
    malformed = _malformed(instance)
    own = {name: value for name, value in instance.params.items() if name not in malformed}
    numbers = related_numbers(own[name] for name in family.tile if name in own)
    domains = {}
    for name, parameter in family.by_name.items():
        values = parameter.usual if name in family.tile else parameter.widened(numbers)
        domains[name] = tuple(dict.fromkeys([own[name], *values] if name in own else values))
    model = Model(family, rules, domains, facts)

    def distance(values: Values) -> float:
        return sum(_distance(own.get(name), value) for name, value in values.items())

    least, best = inf, None
    for tile in sorted(model.tiles(), key=distance)[:_MOST_TILES]:
        total, params = TILE_WEIGHT * distance(tile), dict(tile)
        if total >= least:
            break
        if parts := model.parts(tile):
            for part in parts:
                values_of_part = min(part, key=distance)
                total += distance(values_of_part)
                params.update(values_of_part)
            if total < least:
                least, best = total, Instance.of(family, signature, params)
    return best


def _distance(old: Value | None, new: Value) -> float:
    """1 for a change, and a little more the larger it is."""
    if old is None or old == new:
        return 0
    olds, news = ((value,) if isinstance(value, int) else value for value in (old, new))
    return 1 + sum(abs(log2((a + 1) / (b + 1))) for a, b in zip(olds, news, strict=True)) / 100
