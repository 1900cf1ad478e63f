"""From a type string to an instance that can be judged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cktune.codegen.parse.entry import Entry
from cktune.codegen.parse.fixed_arguments import other_layouts
from cktune.codegen.parse.type_strings import TypeString
from cktune.solver import ConflictError, Family, Instance, NotFoundError, Problem, Signature, Target
from cktune.solver.engine.checking import complete
from cktune.solver.model.cpp_names import TYPES

Stock = Callable[[Family], Sequence[Instance] | None]  # None where CK's library is not at hand


def completed(entry: Entry, target: Target, problem: Problem | None, stock: Stock) -> Entry:
    """CK's stock instances with the entry's type string. If there is none, any legal instance with
    that string. The note says which, and `ConflictError` that there is no such instance either."""
    if not (name := entry.type_string):
        return entry
    meant = [x for x in name.families if problem and problem.op == x.op and x.is_meant_for(problem)]
    families = meant or name.families
    tables = list(map(stock, families))
    found = name.select(_for_problem([each for rows in tables for each in rows or ()], problem))
    if found:
        count = len({(x.family, x.signature.dtype, x.values) for x in found})
        note = f"a type string leaves out parameters; of CK's stock instances, {count} "
        note += "has it, and is judged" if count == 1 else "have it, and one must be legal"
        return replace(entry, instance=found[0], alternatives=tuple(found[1:]), error="", note=note)
    why = "CK's library was not searched" if None in tables else "no stock instance has this string"
    refusals = []
    for family in families:
        try:
            signatures = list(_signatures(name, family, problem))
            instance = complete(family, signatures, name.pins(family), target, problem)
            break
        except NotFoundError as error:
            refusals.append(error)
    else:
        if undecided := [x for x in refusals if not isinstance(x, ConflictError)]:
            return replace(entry, error=f"{entry.error}, and {undecided[0]}")
        raise refusals[0]
    note = (
        f"a type string leaves out parameters, and {why}; the verdict is only that some values of "
        "those parameters make a legal instance"
    )
    return replace(entry, instance=instance, error="", note=note)


def _for_problem(rows: Sequence[Instance], problem: Problem | None) -> Iterator[Instance]:
    for each in rows:
        if not problem or problem.op != each.family.op:
            yield each
        elif each.signature.stock_table == problem.signature.stock_table:
            yield each.fitted(problem)


def _signatures(name: TypeString, family: Family, problem: Problem | None) -> Iterator[Signature]:
    if problem and problem.op == family.op:
        yield name.specialized(family.signature(problem))
        return
    usual = family.short_form
    for dtype in dict.fromkeys((usual.dtype, *TYPES)):
        for each in (usual, *other_layouts(usual)):
            yield name.specialized(replace(each, dtype=dtype))
