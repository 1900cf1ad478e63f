"""The legal instance that is nearest to an illegal one."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import combinations, islice, product
from math import inf, log2

from cktune.solver.engine.csp import StagedProblem, related_numbers
from cktune.solver.engine.stage import StageCache
from cktune.solver.hardware.targets import Target
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Parameter, Value, Values, numbers_in
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import FACTS, Rule
from cktune.solver.model.signature import Signature

# People choose the tile and guess the rest, so a repair would sooner change three other values.
TILE_WEIGHT = 3.5
_CHOSEN = re.compile(r"BlockSize|K1|(Gemm\d)?([MNK]|K0)PerBlock|tile_[mnk]")
_MOST_TRIES, _MOST_MODES = 200, 12  # that a repair tries to complete: in all, and on one tile

Found = tuple[float, Values]  # a distance, and values at that distance


def nearest(
    instance: Instance, rules: tuple[Rule, ...], target: Target, problem: Problem | None
) -> Instance | None:
    """The result keeps as much of the instance's signature as it can, and takes the rest from the
    problem."""
    if problem and problem.op != instance.family.op:
        return None
    facts = {"target": target, "problem": problem}
    repairs = [
        _Repair(instance, rules, facts | {"signature": x}) for x in _signatures(instance, problem)
    ]
    unchanged = (each for each in repairs if not (instance.malformed or each.broken))
    if only_signature := next(unchanged, None):
        return only_signature.instance({})
    return next(filter(None, (each.nearest() for each in repairs)), None)


def _signatures(instance: Instance, problem: Problem | None) -> list[Signature]:
    own = instance.signature
    if not problem:
        return [own]
    wanted = instance.family.signature(problem)
    needed = wanted if instance.malformed else instance.fitted(problem).signature
    letters = dict.fromkeys(wanted.padding + own.padding)
    enough = "".join(x for x in letters if x in own.padding + needed.padding)
    choices = product((own.specialization, "Default"), (own.padding, enough))
    near = (replace(wanted, specialization=kind, padding=padding) for kind, padding in choices)
    return list(dict.fromkeys([own, *near, wanted]))


class _Repair:
    """Of one instance, under one signature."""

    def __init__(self, instance: Instance, rules: tuple[Rule, ...], facts: Values) -> None:
        self._family, self._rules, self._facts = instance.family, rules, facts
        malformed = instance.malformed
        self._own = {name: x for name, x in instance.params.items() if name not in malformed}
        # A malformed value has to change whatever else does, so it starts at a usual one.
        self._start = {p.name: p.usual[0] for p in self._family.parameters} | self._own

    def instance(self, values: Values) -> Instance:
        return Instance.of(self._family, self._facts["signature"], {**self._start, **values})

    @cached_property
    def broken(self) -> list[Rule]:
        values = {**self._facts, **self._start}
        return [rule for rule in self._rules if rule.complaint(values)]

    @cached_property
    def _distances(self) -> dict[str, dict[Value, float]]:
        """Each parameter's domain, the nearest value first. A parameter among the fixed arguments
        is a type, which bears on the result: it changes only if a rule forbids it outright."""
        shape = (*self._family.tile, *self._family.mode)
        numbers = tuple(related_numbers(self._own[name] for name in shape if name in self._own))
        forbidden = [set(rule.over) - FACTS for rule in self.broken]
        return {
            name: {self._start[name]: 0}
            if name in self._family.fixed and {name} not in forbidden
            else _by_distance(parameter, self._own.get(name), () if name in shape else numbers)
            for name, parameter in self._family.by_name.items()
        }

    def _distance(self, values: Values) -> float:
        return sum([self._distances[name][value] for name, value in values.items()])

    def nearest(self) -> Instance | None:
        """Most slips are one value. Where that is not so, or that value is the tile's, the search
        goes through the other tiles: first those with the same chosen lengths, and then all."""
        if any(FACTS.issuperset(rule.over) for rule in self.broken):
            return None
        if not self.broken:
            return self.instance({})
        values = {**self._facts, **self._start}
        best = self._one_change(self._start, self._rules, self.broken, values)
        chosen = {x for x in self._family.tile if x in self._own and _CHOSEN.fullmatch(x)}
        for kept, at_least in ((chosen, 2), (set(), TILE_WEIGHT + 1)):
            if best and best[0] < at_least:
                break
            best = self._search(kept, best[0] if best else inf) or best
        return self.instance(best[1]) if best else None

    def _one_change(
        self, names: Iterable[str], rules: Sequence[Rule], broken: list[Rule], values: Values
    ) -> Found | None:
        """The parameter must be one that every broken rule reads."""
        least, best = inf, None
        for name in (x for x in names if all(x in rule.over for rule in broken)):
            reading = [*broken, *(x for x in rules if name in x.over and x not in broken)]
            trial = dict(values)
            for value, distance in self._distances[name].items():
                trial[name] = value
                if distance >= least:
                    break
                if not (failed := next((x for x in reading if x.complaint(trial)), None)):
                    least, best = distance, {name: value}
                elif failed is not reading[0]:  # it is likely to fail on the next value too
                    reading.remove(failed)
                    reading.insert(0, failed)
        return (least, best) if best else None

    @cached_property
    def _model(self) -> StagedProblem:
        domains = {name: tuple(values) for name, values in self._distances.items()}
        return StagedProblem(self._family, self._rules, domains, StageCache(self._facts))

    def _search(self, kept: set[str], least: float) -> Found | None:
        """The nearest values that are nearer than `least`, and have the instance's own `kept`."""
        domains = {name: x[:1] if name in kept else x for name, x in self._model.domains.items()}
        model, best, tries = replace(self._model, domains=domains), None, _MOST_TRIES
        for tile in sorted(model.tiles(), key=self._distance)[:_MOST_TRIES]:
            if self._distance(tile) >= least or tries < 0:
                break
            for mode in self._near_modes(tile, least):
                if self._distance(mode) >= least or (tries := tries - 1) < 0:
                    break
                if found := self._with_parts(mode, least):
                    least, best = found
        return (least, best) if best else None

    def _near_modes(self, tile: Values, least: float) -> list[Values]:
        """A tile has thousands of legal modes. So the search tries the instance's own mode, then
        modes that differ in one value, then in two, and last the solver's first modes."""
        names, domains = self._family.mode, self._model.domains
        start = {**tile, **{name: domains[name][0] for name in names}}
        known = {**self._facts, **start}
        found: list[Values] = []
        broken = [rule for rule in self._mode_rules if rule.complaint(known)]
        for count in range(3):
            if self._distance(tile) + count >= least or (found and count > 1):
                break
            for changed in combinations(names, count):
                if not all(set(rule.over).intersection(changed) for rule in broken):
                    continue
                rules = [
                    *broken,
                    *(x for x in self._mode_rules if set(x.over).intersection(changed)),
                ]
                for values in product(*(domains[name][1:] for name in changed)):
                    change = dict(zip(changed, values, strict=True))
                    trial = known | change
                    if not any(rule.complaint(trial) for rule in rules):
                        found.append(start | change)
        if not found and self._distance(tile) + 3 < least:
            found = list(islice(self._model.modes(tile), 50))
        return sorted(found, key=self._distance)[:_MOST_MODES]

    @cached_property
    def _mode_rules(self) -> list[Rule]:
        mode = set(self._family.mode)
        earlier = FACTS.union(self._family.tile, mode)
        return [x for x in self._rules if earlier.issuperset(x.over) and mode.intersection(x.over)]

    @cached_property
    def _part_rules(self) -> list[list[Rule]]:
        parts = map(set, self._family.parts)
        return [[rule for rule in self._rules if part.intersection(rule.over)] for part in parts]

    def _with_parts(self, mode: Values, least: float) -> Found | None:
        """A part is solved in full only where no one change mends it."""
        values, params = {**self._facts, **self._start, **mode}, dict(mode)
        total, failing, hard = self._distance(mode), [], []
        for index, rules in enumerate(self._part_rules):
            if broken := [rule for rule in rules if rule.complaint(values)]:
                failing.append((index, rules, broken))
            if total + len(failing) >= least:
                return None
        for done, (index, rules, broken) in enumerate(failing, 1):
            if found := self._one_change(self._family.parts[index], rules, broken, values):
                total += found[0]
                params.update(found[1])
            else:
                hard.append(index)
            if total + 2 * len(hard) + len(failing) - done >= least:
                return None
        if hard and not self._model.completes(mode):
            return None
        for index in hard:
            part = min(self._model.part(index, mode), key=self._distance)
            total += self._distance(part)
            params.update(part)
        return (total, params) if total < least else None


@lru_cache(maxsize=1024)
def _by_distance(
    parameter: Parameter, own: Value | None, numbers: tuple[int, ...]
) -> dict[Value, float]:
    """1 for a change, and a little more for a larger change."""

    def distance(new: Value) -> float:
        if own is None or own == new:
            return 0
        pairs = zip(numbers_in(own), numbers_in(new), strict=False)
        weight = TILE_WEIGHT if _CHOSEN.fullmatch(parameter.name) else 1
        size = sum(abs(log2((a + 1) / (b + 1))) for a, b in pairs)
        return weight * (1 + size / 100 + (len(numbers_in(own)) != len(numbers_in(new))) / 2)

    values = [*([] if own is None else [own]), *parameter.widened(list(numbers))]
    if parameter.is_ragged and isinstance(own, tuple):  # with as many numbers, and the same ones
        values += [(n, *(n if x > 1 else 1 for x in own[1:])) for n in (1, 2, 4, 8, 16)]
    return dict(sorted(((value, distance(value)) for value in values), key=lambda pair: pair[1]))
