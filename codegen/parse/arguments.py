"""From the text of an instance's template arguments to instances."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

from cktune.codegen.arguments import read_shuffle_type, read_signature
from cktune.solver import Family, InputError, Instance, Signature
from cktune.solver.errors import quoted
from cktune.solver.kernels.matrix.shuffle import TYPE
from cktune.solver.model.parameter import FLAGS, Parameter, Value
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, as_operands, layout_name

OPEN = "?"  # stands for a parameter of the template that the instance is written in
_NUMBER = r"-?(?:0|[1-9][0-9]{0,9})"
_MOST_OPEN = 2  # tuning parameters


def fill(
    family: Family, terms: list[str], runtime: Mapping[str, str], *, is_whole: bool
) -> tuple[list[Instance], str]:
    """The instance, then the others that it stands for if it has open arguments; and a note for
    the reader. `terms` are all of the template's arguments, or those after the fixed ones."""
    fixed = family.fixed if is_whole else ()
    names, least = (*fixed, *family.tuning, *family.optional), len(fixed) + len(family.tuning)
    if not least <= len(terms) <= len(names):
        counts = f"{least} to {len(names)}" if family.optional else str(least)
        raise InputError(
            f"this form of {family.device_op} takes {counts} arguments, not {len(terms)}"
        )
    if stray := [name for name in runtime if name not in family.by_name]:
        raise InputError(f"{family.device_op} has no {stray[0]}")
    # An argument named after its parameter is an alias from another file.
    given = {name: OPEN if term == name else term for name, term in zip(names, terms, strict=False)}
    given |= runtime
    filled = {n: term for n, term in given.items() if n not in family.by_name and OPEN not in term}
    signature, note = read_signature(
        family, filled if is_whole else {"ADataType": "half_t"} | filled
    )

    choices = [_values(p, given.get(p.name), signature) for p in family.parameters]
    opened = [p.name for p in family.parameters if OPEN in given.get(p.name, "")]
    if len(opened) > _MOST_OPEN:
        raise InputError(
            f"{', '.join(opened)} are template parameters here; put values in their place"
        )
    signatures = _signatures(signature, {name for name, term in given.items() if OPEN in term})
    return [Instance(family, *pair) for pair in product(signatures, product(*choices))], note


def _signatures(usual: Signature, opened: set[str]) -> Iterator[Signature]:
    """Some of CK's tables leave the layout open, and yet are for 1x1 with channels first."""
    yield usual
    is_open = any(name.endswith("Specialization") for name in opened)
    if is_open and {"ALayout", "BLayout", "ELayout"} <= opened:
        names = as_operands(usual.direction, *layout_name(CHANNELS_FIRST, usual.ndim).split("_"))
        yield replace(usual, layout="_".join(names), specialization="Filter1x1Stride1Pad0")


def _values(parameter: Parameter, term: str | None, signature: Signature) -> tuple[Value, ...]:
    if term is None:
        return parameter.usual[:1]
    if term == OPEN and (parameter.is_choice or "ScalarPerVector" in parameter.name):
        return parameter.usual
    if parameter.name == TYPE:
        return (read_shuffle_type(term, signature),)
    if parameter.enum:
        if named := [x for x in parameter.usual if term in (x, parameter.spell(str(x)))]:
            return (named[0],)
        known = ", ".join(map(str, parameter.usual))
        raise InputError(f"{parameter.name} is {quoted(term)}, not one of {known}")
    if term in FLAGS:
        return (FLAGS[term],)
    if re.fullmatch(_NUMBER, term):
        return (int(term),)
    if re.fullmatch(rf"S<{_NUMBER}(,{_NUMBER})*>", term):
        return (tuple(map(int, term[2:-1].split(","))),)
    what = "a template parameter" if OPEN in term else quoted(term)
    raise InputError(f"{parameter.name} is {what}, not a number or a sequence of numbers")
