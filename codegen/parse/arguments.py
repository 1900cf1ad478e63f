"""From the text of an instance's template arguments to instances."""

import re
from collections.abc import Mapping
from itertools import product

from cktune.solver import Family, InputError, Instance, Signature
from cktune.solver.errors import quoted, unknown
from cktune.solver.kernels.matrix.shuffle import NARROW, TYPE, WIDE
from cktune.solver.model.cpp_names import TYPES, Arguments, bare
from cktune.solver.model.parameter import FLAGS, Parameter, Value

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
    signature, note = _read_signature(
        family.short_form,
        filled if is_whole else {"ADataType": bare(TYPES[family.short_form.dtype][0])} | filled,
    )

    choices = [_values(p, given.get(p.name), signature) for p in family.parameters]
    opened = [p.name for p in family.parameters if OPEN in given.get(p.name, "")]
    if len(opened) > _MOST_OPEN:
        raise InputError(
            f"{', '.join(opened)} are template parameters here; put values in their place"
        )
    unset = {name for name, term in given.items() if OPEN in term}
    is_open = {"ALayout", "BLayout", "ELayout"} <= unset and any(
        "Specialization" in x for x in unset
    )
    signatures = (signature, *(signature.other_layouts() if is_open else ()))
    return [Instance(family, *pair) for pair in product(signatures, product(*choices))], note


def _read_signature(usual: Signature, terms: Mapping[str, str]) -> tuple[Signature, str]:
    own_names = {usual.synonyms.get(name, name): name for name in terms}
    given = Arguments({name: terms[own] for name, own in own_names.items()}, own_names)
    signature = usual.read(given)
    for name, cpp in signature.arguments().items():
        if given.values.get(name, bare(cpp)) != bare(cpp) and name not in given.explained:
            raise InputError(
                f"{own_names[name]} is {given.values[name]}; with the other arguments, cktune "
                f"knows {bare(cpp)} only"
            )
    return signature, given.note


def _values(parameter: Parameter, term: str | None, signature: Signature) -> tuple[Value, ...]:
    if term is None:
        return parameter.usual[:1]
    if term == OPEN and (parameter.is_choice or "ScalarPerVector" in parameter.name):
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
    if re.fullmatch(_NUMBER, term):
        return (int(term),)
    if re.fullmatch(rf"S<{_NUMBER}(,{_NUMBER})*>", term):
        return (tuple(map(int, term[2:-1].split(","))),)
    what = "a template parameter" if OPEN in term else quoted(term)
    raise InputError(f"{parameter.name} is {what}, not a number or a sequence of numbers")
