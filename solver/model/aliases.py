"""Some device ops are a known kernel whose parameters have other names, have one more dimension, or
are left out. Such an op borrows the kernel's rules, through an alias for each of those parameters.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Parameter, Value, Values
from cktune.solver.model.rules import (
    Derived,
    Kind,
    Rule,
    RuleBook,
    Rules,
    always,
    derived,
    evaluate,
)


@dataclass(frozen=True)
class Alias:
    """What a device op has in the place of one of the kernel's parameters."""

    parameter: Parameter | None  # None if the op has nothing there
    value: Derived  # of the kernel's parameter, from the op's
    rules: Rules = ()  # over the op's parameter


def constant(value: Value) -> Alias:
    return Alias(None, always(value))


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
    own_rules: Rules = (),
    without: tuple[str, ...] = (),
) -> Family:
    """The family `kernel`, under its aliases. `own_rules` read the op's own parameters. `without`
    names rules of the kernel to leave out."""

    @cache
    def translate(operand: Any) -> Any:
        if isinstance(operand, Derived):
            return Derived(tuple(map(translate, operand.takes)), operand.compute)
        return aliases[operand].value if operand in aliases else operand

    def borrowed(rule: Rule) -> Rule:
        takes, guards = (tuple(map(translate, each)) for each in (rule.takes, rule.guards))
        return replace(rule, takes=takes, guards=guards)

    def names(old: Iterable[str]) -> tuple[str, ...]:
        return tuple(new[name].name for name in old if name in new)

    def in_kernel(values: Values) -> Values:
        """Adds each of the kernel's parameters that follows from `values`."""
        return {**values} | {
            name: evaluate(each.value, values)
            for name, each in aliases.items()
            if all(map(values.__contains__, each.value.over))
        }

    def multiples(instance: Instance) -> Iterable[tuple[str, int]]:
        return kernel.multiples(Instance.of(kernel, instance.signature, in_kernel(instance.params)))

    aliased = {n: aliases[n].parameter if n in aliases else p for n, p in kernel.by_name.items()}
    new = {name: parameter for name, parameter in aliased.items() if parameter}
    own = RuleBook(own_rules, *(alias.rules for alias in aliases.values()))
    rules = (borrowed(rule) for rule in kernel.rules if rule.name not in without)
    return replace(
        kernel,
        parameters=tuple(new.values()),
        tile=names(kernel.tile),
        mode=names(kernel.mode),
        parts=tuple(map(names, kernel.parts)),
        summary=names(kernel.summary),
        # Advice that reads no parameter would not be a choice.
        rules=(*own, *(rule for rule in rules if rule.over or rule.kind is not Kind.ADVICE)),
        tile_lengths=lambda values: kernel.tile_lengths(in_kernel(values)),
        stages=lambda values: kernel.stages(in_kernel(values)),
        work=lambda values, *rest: kernel.work(in_kernel(values), *rest),
        thread_at=lambda values, *rest: kernel.thread_at(in_kernel(values), *rest),
        multiples=multiples,
    )
