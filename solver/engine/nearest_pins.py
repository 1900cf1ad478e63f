"""When pins leave no legal instance: the nearest values that do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import log2

from cktune.solver.engine.conflicts import ConflictError, broken_outright, pins_of, widened
from cktune.solver.engine.csp import StagedProblem, related_numbers
from cktune.solver.engine.stage import StageCache
from cktune.solver.model.parameter import Value, Values, numbers_in, show
from cktune.solver.model.rules import Kind

_EFFORT_EACH, _EFFORT_IN_ALL = 40_000, 500_000  # evaluations of rules
_LEAST_EFFORT = 500  # that a try counts as, since setting up its stages takes time too


@contextmanager
def offering_nearest_pins() -> Iterator[None]:
    """Adds the nearest pins that work to a `ConflictError`, or with no pins, what else would serve.
    That takes a search of its own, so it is for an error that a person will read, and not for each
    layer of a workload."""
    try:
        yield
    except ConflictError as error:
        if (advised := error.with_alternatives()) is not error:
            raise advised from None
        if not (changes := _Search(error.models, error.suspects).nearest()):
            raise
        spelt = [{name: show(value) for name, value in each.items()} for each in changes]
        offers = (" with ".join(f"{name}={text}" for name, text in each.items()) for each in spelt)
        message = f"{error}\nthe nearest values that work: {', or '.join(offers)}"
        raise ConflictError(message, error.violations, spelt) from None


class _Search:
    """A change works if it gives any of the models a solution."""

    def __init__(self, models: Sequence[StagedProblem], suspects: frozenset[str]) -> None:
        self._models, self._suspects, self._effort_left = models, suspects, _EFFORT_IN_ALL
        self._pins = {name: x for model in models[::-1] for name, x in pins_of(model).items()}

    def nearest(self) -> list[Values]:
        """Changes of one pin each. If no one pin is enough, one change of several."""
        names = [name for name in self._pins if name in self._suspects]
        alone: list[Values] = [
            {name: value} for name in names for value in self._values(name, {}, ())
        ]
        return alone or (self._together() if names and len(self._pins) > 1 else [])

    def _together(self) -> list[Values]:
        """Settles the pins in turn, while the later ones are free."""
        changes: dict[str, Value] = {}
        names = list(self._pins)
        for i, name in enumerate(names):
            if not self._works(changes, names[i + 1 :]):
                if (value := next(self._values(name, changes, names[i + 1 :]), None)) is None:
                    return []
                changes[name] = value
        return [changes] if changes else []

    def _values(self, name: str, changes: Values, free: Sequence[str]) -> Iterator[Value]:
        """The nearest value that works on each side of the pin, the nearer first."""
        old = self._pins[name]
        numbers = related_numbers(value for other, value in self._pins.items() if other != name)
        parameters = (model.family.by_name[name] for model in self._models)
        values = {
            value: None
            for each in parameters
            for value in (each.usual if each.length else each.widened(numbers))
            if value != old
        }
        sides_left = {False, True}
        for value in sorted(values, key=lambda value: _distance(old, value)):
            side = numbers_in(value) > numbers_in(old)
            if side in sides_left and self._works({**changes, name: value}, free):
                sides_left.remove(side)
                yield value

    def _works(self, changes: Values, free: Sequence[str]) -> bool:
        for model in self._models:
            if self._effort_left <= 0:
                break
            by_name = model.family.by_name
            if any(by_name[name].malformed(value) for name, value in changes.items()):
                continue
            known = {name: x for name, x in {**model.known, **changes}.items() if name not in free}
            usual = replace(
                model,
                rules=tuple(rule for rule in model.rules if rule.kind is not Kind.ADVICE),
                domains={**model.domains, **{name: by_name[name].usual for name in free}},
                stage_cache=StageCache(known, model.stage_cache.checkpoint),
            )
            if broken_outright(usual):
                continue
            wide = widened(usual)
            # Most changes leave the same conflict, which is quick to find again.
            works = wide.among(self._suspects).is_solvable(_EFFORT_EACH) is not False and (
                usual.is_solvable(_EFFORT_EACH) or wide.is_solvable(_EFFORT_EACH)
            )
            self._effort_left -= max(usual.stage_cache.effort, _LEAST_EFFORT)
            if works:
                return True
        return False


def _distance(old: Value, new: Value) -> float:
    pairs = zip(numbers_in(old), numbers_in(new), strict=False)
    return sum(abs(log2((a + 1) / (b + 1))) for a, b in pairs)
