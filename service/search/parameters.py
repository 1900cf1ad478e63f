"""An instance as the parameters of an Optuna trial, under CK's names.

A trial has `family`, and then only that family's parameters. A sequence gives one parameter for
each of its places, such as `ABlockTransferThreadClusterLengths_AK0_M_AK1[1]`. Optuna needs one
distribution for a name, so all the families of an op share each name's distribution.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from optuna.distributions import CategoricalDistribution, IntDistribution

from cktune.solver import Instance
from cktune.solver.model.parameter import Parameter, Value
from cktune.solver.ops import FAMILIES

Distribution = CategoricalDistribution | IntDistribution


@dataclass(frozen=True)
class TrialParameter:
    value: int | str
    distribution: Distribution


Point = dict[str, TrialParameter]


def point_of(instance: Instance) -> Point:
    """In the order in which the solver chooses the parameters: the tile's come first."""
    family, shared = instance.family, distributions(instance.family.op)
    point = {"family": TrialParameter(family.name, shared["family"])}
    for name in dict.fromkeys([*family.tile, *family.mode, *family.by_name]):
        for key, value in _places(name, instance.params[name]):
            own = shared.get(key)
            if isinstance(value, int) and not isinstance(own, CategoricalDistribution):
                own = _holding(own, value)
            assert own, "every enumerator is among its parameter's usual values"
            if key == name or not own.single():  # a place that never varies would clutter plots
                point[key] = TrialParameter(value, own)
    return point


def with_own_choices(points: Sequence[Point]) -> list[Point]:
    """The same points, where each categorical has only the choices that some point takes."""
    taken: dict[str, set[int | str]] = {}
    for point in points:
        for name, each in point.items():
            if isinstance(each.distribution, CategoricalDistribution):
                taken.setdefault(name, set()).add(each.value)
    own = {name: CategoricalDistribution(sorted(values, key=str)) for name, values in taken.items()}
    return [x | {k: TrialParameter(x[k].value, own[k]) for k in own if k in x} for x in points]


@cache
def distributions(op: str) -> dict[str, Distribution]:
    families = [each for each in FAMILIES if each.op == op]
    values: dict[str, set[int | str]] = {"family": {each.name for each in families}}
    kinds: dict[str, list[Parameter]] = {"family": []}
    for parameter in (each for family in families for each in family.parameters):
        for value in (*parameter.usual, *filter(None, [parameter.limit])):
            for key, number in _places(parameter.name, value):
                values.setdefault(key, set()).add(number)
                kinds.setdefault(key, []).append(parameter)
    return {key: _distribution(own, kinds[key]) for key, own in values.items()}


def _distribution(values: set[int | str], kinds: list[Parameter]) -> Distribution:
    if all(each.is_choice for each in kinds):
        return CategoricalDistribution(sorted(values, key=str))
    numbers = [each for each in values if isinstance(each, int)]
    is_length = not any(each.is_order or each.is_index or each.is_flag for each in kinds)
    low = 1 if any(each.limit for each in kinds) and is_length else min(numbers)
    return IntDistribution(low, max(numbers), log=is_length)


def _holding(usual: IntDistribution | None, number: int) -> IntDistribution:
    """A pin or a user's instance may lie outside the usual range. Optuna lets a range grow."""
    if usual is None:
        return IntDistribution(1, number, log=True)
    if usual.low <= number <= usual.high:
        return usual
    return IntDistribution(min(usual.low, number), max(usual.high, number), log=usual.log)


def _places(name: str, value: Value) -> Iterator[tuple[str, int | str]]:
    if isinstance(value, tuple):
        yield from ((f"{name}[{place}]", number) for place, number in enumerate(value))
    else:
        yield name, value
