"""From the values of an instance's template arguments to instances."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product

from cktune.codegen.parse.entry import Entry
from cktune.codegen.parse.fixed_arguments import OPEN, read_fixed
from cktune.solver import Family, InputError, Instance, Problem, Signature
from cktune.solver.errors import quoted, unknown
from cktune.solver.kernels.matrix.shuffle import NARROW, TYPE, WIDE
from cktune.solver.model.cpp_names import TYPES, bare
from cktune.solver.model.parameter import FLAGS, Parameter, Value

_NUMBER = r"-?(?:0|[1-9][0-9]{0,9})"
_NUMBERS = re.compile(rf"{_NUMBER}|(S<{_NUMBER}(?:,{_NUMBER})*>)")
_MOST_OPEN = 2  # tuning parameters


def argument_names(family: Family, count: int, *, is_whole: bool) -> tuple[str, ...]:
    """Of all the template's arguments, or of those after the fixed ones."""
    fixed = family.fixed if is_whole else ()
    names, least = (*fixed, *family.tuning, *family.optional), len(fixed) + len(family.tuning)
    if not least <= count <= len(names):
        counts = f"{least} to {len(names)}" if family.optional else str(least)
        raise InputError(f"this form of {family.device_op} takes {counts} arguments, not {count}")
    return names


def fill(
    family: Family,
    terms: Mapping[str, str],
    problem: Problem | None,
    written: Callable[[str], str] = str,
) -> Entry:
    """An entry with no line yet. A term is an argument's value without namespaces. OPEN is a
    parameter of the template that the instance is written in, and starts a name that is defined
    nowhere. Without fixed arguments, the instance has the short form's signature.
    `written` gives an argument's text."""
    fixed = {
        name: term for name, term in terms.items() if name not in family.by_name or name == TYPE
    }
    signatures, note, opened, kept, replaced = read_fixed(family, tuple(fixed.items()), problem)
    choices = [_values(p, terms.get(p.name), signatures[0]) for p in family.parameters]
    several = [p.name for p, values in zip(family.parameters, choices, strict=True) if values[1:]]
    if len(several) - (TYPE in several) > _MOST_OPEN:
        raise InputError(f"{', '.join(several)} have no values here; put values in their place")
    first, *others = (Instance(family, *pair) for pair in product(signatures, product(*choices)))
    own = tuple((name, written(name)) for name in replaced)
    entry = Entry(0, first, "", tuple(others), note, open=(*opened, *several), kept=kept)
    return replace(entry, own=own, omitted=frozenset(family.optional).difference(terms))


def _values(parameter: Parameter, term: str | None, signature: Signature) -> tuple[Value, ...]:
    if term is None:
        return parameter.usual[:1]
    if not parameter.enum and (numbers := _NUMBERS.fullmatch(term)):
        return (tuple(map(int, term[2:-1].split(","))) if numbers[1] else int(term),)
    # An argument named after its parameter is an alias from another file.
    is_undefined, term = term.startswith(OPEN), term if term == OPEN else term.removeprefix(OPEN)
    is_open = term in (OPEN, parameter.name) or (is_undefined and parameter.name == TYPE)
    if is_open and (parameter.is_choice or "ScalarPerVector" in parameter.name):
        return parameter.usual
    if parameter.name == TYPE:
        output, accumulator = bare(TYPES[signature.output][0]), bare(TYPES[signature.dtype][1])
        if term == output == accumulator:
            return parameter.usual[:1]
        types = {accumulator: WIDE, output: NARROW}
        if term not in types:
            raise unknown(TYPE, term, types)
        return (types[term],)
    if parameter.enum:
        if named := [x for x in parameter.usual if term in (x, parameter.spell(str(x)))]:
            return (named[0],)
        known = ", ".join(map(str, parameter.usual))
        raise InputError(f"{parameter.name} is {quoted(term)}, not one of {known}")
    if term in FLAGS:
        return (FLAGS[term],)
    if term == OPEN:
        raise InputError(f"{parameter.name} is a template parameter, which no use gives a value")
    why = "which is not defined here" if is_undefined else "not a number or a sequence of numbers"
    raise InputError(f"{parameter.name} is {quoted(term.replace(OPEN, '') or OPEN)}, {why}")
