"""The legal instance that is nearest to an illegal one."""

from collections.abc import Callable
from itertools import combinations, islice, product
from math import inf, log2

from cktune.solver.engine.csp import StagedProblem, related_numbers
from cktune.solver.engine.stage import StageCache
from cktune.solver.hardware.targets import Target
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Value, Values, numbers_in
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Rule

# People choose the tile and guess the rest, so a repair would sooner change three other values.
TILE_WEIGHT = 3.5
_CHOSEN: tuple[str, ...] = ("BlockSize", "MPerBlock", "NPerBlock", "KPerBlock", "K0PerBlock", "K1")
_CHOSEN += ("tile_m", "tile_n", "tile_k")
_MOST_TRIES, _MOST_MODES = 200, 12  # that a repair tries to complete: in all, and on one tile


def nearest(
    instance: Instance, rules: tuple[Rule, ...], target: Target, problem: Problem | None
) -> Instance | None:
    """The result keeps the instance's signature if possible, and otherwise takes the problem's."""
    if problem and problem.op != instance.family.op:
        return None
    signatures = [instance.signature, *([instance.family.signature(problem)] if problem else [])]
    for signature in dict.fromkeys(signatures):
        facts = {"signature": signature, "target": target, "problem": problem}
        if found := _nearest_given(instance, rules, facts):
            return found
    return None


def _nearest_given(instance: Instance, rules: tuple[Rule, ...], facts: Values) -> Instance | None:
    family, malformed = instance.family, instance.malformed
    own = {name: value for name, value in instance.params.items() if name not in malformed}
    shape = (*family.tile, *family.mode)
    numbers = related_numbers(own[name] for name in shape if name in own)
    domains = {}
    for name, parameter in family.by_name.items():
        values = parameter.usual if name in shape else parameter.widened(numbers)
        domains[name] = tuple(dict.fromkeys([own[name], *values] if name in own else values))
    model = StagedProblem(family, rules, domains, StageCache(facts))

    def distance(values: Values) -> float:
        return sum(
            _distance(own.get(name), value) * (TILE_WEIGHT if name in _CHOSEN else 1)
            for name, value in values.items()
        )

    least, best, tries = inf, None, _MOST_TRIES
    for tile in sorted(model.tiles(), key=distance)[:_MOST_TRIES]:
        if distance(tile) >= least:
            break
        for mode in _near_modes(model, tile, distance):
            total, params, tries = distance(mode), dict(mode), tries - 1
            if total >= least or tries < 0:
                break
            if parts := model.parts(mode):
                for part in parts:
                    values_of_part = min(part, key=distance)
                    total += distance(values_of_part)
                    params.update(values_of_part)
                if total < least:
                    least, best = total, Instance.of(family, facts["signature"], params)
        if tries < 0:
            break
    return best


def _near_modes(
    model: StagedProblem, tile: Values, distance: Callable[[Values], float]
) -> list[Values]:
    """A tile has thousands of legal modes. So the search tries the instance's own mode, then modes
    that differ in one value, then in two, and last the solver's first modes."""
    names = model.family.mode
    rules = [r for r in model.rules if set(r.over) <= {*tile, *names, *model.known}]
    rules = [rule for rule in rules if not set(names).isdisjoint(rule.over)]
    start = {**tile, **{name: model.domains[name][0] for name in names}}
    found: list[Values] = []
    for count in range(3):
        for changed in combinations(names, count):
            for values in product(*(model.domains[name][1:] for name in changed)):
                mode = start | dict(zip(changed, values, strict=True))
                known = {**model.known, **mode}
                if not any(rule.complaint(known) for rule in rules):
                    found.append(mode)
        if found and count:
            break
    return sorted(found or islice(model.modes(tile), 50), key=distance)[:_MOST_MODES]


def _distance(old: Value | None, new: Value) -> float:
    """1 for a change, and a little more for a larger change."""
    if old is None or old == new:
        return 0
    pairs = zip(numbers_in(old), numbers_in(new), strict=True)
    return 1 + sum(abs(log2((a + 1) / (b + 1))) for a, b in pairs) / 100
