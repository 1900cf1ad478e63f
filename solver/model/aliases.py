"""Some device ops are a known kernel with its parameters spelled otherwise: under other names, with
one more dimension, or left out. They borrow that kernel's rules."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Parameter, Value, Values
from cktune.solver.model.rules import Derived, Kind, Operand, Rule, derived, evaluate


@dataclass(frozen=True)
class Alias:
    """What stands in the place of one of the kernel's parameters, and how its value follows."""

    parameter: Parameter | None
    value: Derived


def constant(value: Value) -> Alias:
    return Alias(None, derived()(lambda: value))


def same_as(name: str) -> Alias:
    return Alias(None, derived(name)(lambda value: value))


def renamed(parameter: Parameter, name: str, **changes: Any) -> Alias:
    return Alias(replace(parameter, name=name, **changes), same_as(name).value)


def converted(parameter: Parameter, to_kernel: Callable[[Any], Value], **changes: Any) -> Alias:
    changed = replace(parameter, **changes)
    return Alias(changed, derived(changed.name)(to_kernel))


def with_aliases(
    kernel: Family,
    aliases: Mapping[str, Alias],
    own_rules: Iterable[Rule] = (),
    without: Iterable[str] = (),
) -> Family:
    """`own_rules` read the new parameters. `without` names rules of the kernel to leave out."""

    @cache
    def translate(operand: Any) -> Any:
        if isinstance(operand, Derived):
            return Derived(tuple(map(translate, operand.takes)), operand.compute)
        return aliases[operand].value if operand in aliases else operand

    def borrowed(rule: Rule) -> Rule:
        takes: tuple[Operand, ...] = tuple(map(translate, rule.takes))
        return replace(rule, takes=takes, guards=tuple(map(translate, rule.guards)))

    def names(old: Iterable[str]) -> tuple[str, ...]:
        return tuple(new[name].name for name in old if name in new)

    def in_kernel(values: Values) -> Values:
        """Of those that can be worked out yet."""
        return {**values} | {
            name: evaluate(each.value, values)
            for name, each in aliases.items()
            if all(read in values for read in each.value.over)
        }

    def multiples(instance: Instance) -> Iterable[tuple[str, int]]:
        return kernel.multiples(Instance.of(kernel, instance.signature, in_kernel(instance.params)))

    spelled = {n: aliases[n].parameter if n in aliases else p for n, p in kernel.by_name.items()}
    new = {name: parameter for name, parameter in spelled.items() if parameter}
    dropped = set(without)
    rules = (borrowed(rule) for rule in kernel.rules if rule.name not in dropped)
    return replace(
        kernel,
        parameters=tuple(new.values()),
        tile=names(kernel.tile),
        mode=names(kernel.mode),
        parts=tuple(map(names, kernel.parts)),
        summary=names(kernel.summary),
        # Advice that reads no parameter would not be a choice.
        rules=(*own_rules, *(rule for rule in rules if rule.over or rule.kind is not Kind.ADVICE)),
        tile_lengths=lambda values: kernel.tile_lengths(in_kernel(values)),
        stages=lambda values: kernel.stages(in_kernel(values)),
        work=lambda values, *rest: kernel.work(in_kernel(values), *rest),
        thread_at=lambda values, *rest: kernel.thread_at(in_kernel(values), *rest),
        multiples=multiples,
    )
