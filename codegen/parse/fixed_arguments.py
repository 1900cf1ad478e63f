"""From an instance's fixed template arguments to its signature. Some may have no value."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from cktune.codegen.parse.entry import EPILOGUE
from cktune.solver import Family, InputError, Problem, Signature
from cktune.solver.errors import quoted
from cktune.solver.model.cpp_names import Arguments, bare

OPEN = "?"
# Names that are CK's own, even where the text lacks the `using namespace` for them.
_CKS_OWN = re.compile(
    r"\?(RowMajor|ColumnMajor|MFMA|[GNKCDHWZYX_]{2,}|Default|[MNKO]+Padding|Filter\dx\d\w*|OddC)\b"
)
_OPERATION_ALIAS = re.compile(r"\?(\w*(Op|Operation|Element\w*))?")
# Besides the type, the arguments that the rules read.
_JUDGED = re.compile(r"NDimSpatial|[ABCE]\d?Layout|ConvForwardSpecialization|GemmSpec")


class Fixed(NamedTuple):
    signatures: tuple[Signature, ...]  # several if a layout is open
    note: str
    open: tuple[str, ...]
    kept: frozenset[str]
    replaced: tuple[str, ...]  # by a stand-in


@lru_cache(maxsize=1024)  # the rows of a table have the same fixed arguments
def read_fixed(
    family: Family, terms: tuple[tuple[str, str], ...], problem: Problem | None
) -> Fixed:
    """An open argument is the problem's. With no problem, an open layout stands for each layout,
    and anything else but the type takes the short form's value."""
    usual = family.short_form
    own_names = {usual.synonyms.get(name, name): name for name, _ in terms}
    values = {name: _unmarked(name, term) for name, (_, term) in zip(own_names, terms, strict=True)}
    cpp = _terms(usual)
    dtype = next(name for name in ("ADataType", *cpp) if name in cpp and name.endswith("DataType"))
    values.setdefault(dtype, cpp[dtype])
    judged = (x for x in values if x == dtype or _JUDGED.fullmatch(x) or EPILOGUE.fullmatch(x))
    opened = [name for name in judged if values[name].startswith(OPEN)]
    notes, names = [], [own_names[name] for name in opened]
    if problem and problem.op == family.op:
        values |= _taken_from(family.signature(problem), values, dtype)
        notes = [f"taken from the problem: {', '.join(names)}"] if opened else []
        opened, names = [], []
    if values[dtype].startswith(OPEN):
        raise InputError(
            f"{own_names[dtype]} has no value here; put a type in its place, or give a "
            f"{family.op} problem"
        )
    signature, given = _read(family, values, own_names)
    signatures = [signature]
    for other in other_layouts(signature) if any("Layout" in name for name in opened) else ():
        filled = {name: cpp for name, cpp in _terms(other).items() if name in opened}
        signatures.append(_read(family, values | filled, own_names)[0])
    note = "; ".join(filter(None, (*notes, given.note)))
    differing = (name for name, cpp in _terms(signature).items() if values.get(name, cpp) != cpp)
    standing_in = given.explained if given.note else ()
    replaced = {x: own_names[x] for x in differing if OPEN not in values[x] or x in standing_in}
    kept, distinct = frozenset(given.explained & replaced.keys()), tuple(dict.fromkeys(signatures))
    return Fixed(distinct, note, tuple(names), kept, tuple(replaced.values()))


def other_layouts(signature: Signature) -> Iterator[Signature]:
    """A GEMM's layout is a letter for each matrix, and its result is row-major."""
    yield from signature.other_layouts()
    if set(signature.layout) <= set("rc"):
        for letters in product("rc", repeat=len(signature.layout) - 1):
            yield replace(signature, layout="".join(letters) + "r")


def _terms(signature: Signature) -> dict[str, str]:
    return {name: bare(cpp).replace(" ", "") for name, cpp in signature.arguments().items()}


def _unmarked(name: str, term: str) -> str:
    """Only an alias is open. Any other name of an operation is the operation itself."""
    if "Elementwise" in name:
        return term if _OPERATION_ALIAS.fullmatch(term) else term.replace(OPEN, "")
    return _CKS_OWN.sub(r"\1", term)


def _taken_from(wanted: Signature, values: Mapping[str, str], dtype: str) -> dict[str, str]:
    """Types go together, and so do an epilogue and its tensors."""
    its = {name: cpp for name, cpp in _terms(wanted).items() if name in values}

    def agrees(*names: str) -> bool:
        """An open part of a value matches anything."""
        given = ((re.escape(values[name]), its[name]) for name in names if name in its)
        return all(re.fullmatch(re.sub(r"\\\?(\w*\\?<.*|\w*)", ".+", a), b) for a, b in given)

    epilogue = [name for name in its if re.match(r"D\d?s", name) or EPILOGUE.fullmatch(name)]
    has_type, has_epilogue = agrees(dtype), agrees(*(x for x in epilogue if "Layout" not in x))
    return {
        name: cpp
        for name, cpp in its.items()
        if OPEN in values[name]
        and (has_type or "Type" not in name)
        and (has_epilogue or name not in epilogue)
    }


def _read(
    family: Family, values: Mapping[str, str], own_names: Mapping[str, str]
) -> tuple[Signature, Arguments]:
    known = {name: term for name, term in values.items() if term[0] != OPEN}
    given = Arguments(known, own_names, family.compute_default)
    signature = family.short_form.read(given)
    for name, cpp in _terms(signature).items():
        term = given.values.get(name, OPEN)
        if term == cpp or OPEN in term or name in given.explained:
            continue
        if "Elementwise" not in name:
            raise InputError(
                f"{own_names[name]} is {term}; with the other arguments, cktune knows {cpp} only"
            )
        note = f"judged with {cpp} in place of {quoted(term)} as {own_names[name]}"
        given.note = "; ".join(filter(None, (given.note, note)))
    return signature, given
