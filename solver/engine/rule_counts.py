"""How many combinations of listed values each rule removes."""

from collections import Counter
from math import prod

from cktune.solver.engine.pins import Pins, pin_lists
from cktune.solver.hardware.targets import Target
from cktune.solver.model.family import Family
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import FACTS, Kind, Rule

LEGAL = ""


def count_by_rule(
    family: Family, pins: Pins, target: Target, problem: Problem, *, is_nominal: bool
) -> Counter[str]:
    """Each combination counts once: for the first rule that it breaks, or as `LEGAL`. A parameter
    with no pin has its default. A nominal problem gives only its signature."""
    lists = {p.name: p.usual[:1] for p in family.parameters} | pin_lists(family, pins)
    # Those with one value come first, so that no rule waits for them.
    names = sorted(lists, key=lambda name: len(lists[name]) > 1)
    skipped = {Kind.ADVICE, Kind.PROBLEM} if is_nominal else {Kind.ADVICE}
    ready: list[list[Rule]] = [[] for _ in names]
    for rule in family.rules:
        if rule.kind not in skipped:
            ready[max(map(names.index, set(rule.over) - FACTS), default=0)].append(rule)
    last = max(depth for depth, rules in enumerate(ready) if rules)
    below = [prod(len(lists[name]) for name in names[i + 1 :]) for i in range(len(names))]
    values: dict[str, object] = {"signature": family.signature(problem)}
    values |= {"target": target, "problem": problem}
    counts: Counter[str] = Counter()

    def descend(depth: int) -> None:
        for value in lists[names[depth]]:
            values[names[depth]] = value
            broken = next((rule.name for rule in ready[depth] if rule.complaint(values)), LEGAL)
            if broken or depth == last:
                counts[broken] += below[depth]
            else:
                descend(depth + 1)

    descend(0)
    return counts
