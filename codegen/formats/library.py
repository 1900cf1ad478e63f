"""Rows as the instance files of CK's library spell them.

Inductor's CK back end finds such rows with grep and splits them at commas. So a row is one line,
has no comment, and has no brackets but those of `S<…>` where the back end reads it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

from cktune.codegen.cpp import template_arguments
from cktune.codegen.parse.completion import Stock
from cktune.codegen.parse.type_strings import FORMATS, type_string
from cktune.solver import Family, InputError, Instance, Signature
from cktune.solver.model.cpp_names import DEVICE, ELEMENTWISE, LAYOUT

_Shipped = dict[str, list[Instance]] | None  # None where CK is not set up
_MOST_LISTED = 12  # row numbers in a note
_ALIASES = {
    "ck::Sequence": "S",
    "ck::half_t": "F16",
    "ck::bhalf_t": "BF16",
    "ck::f8_t": "F8",
    "ck::bf8_t": "BF8",
    "float": "F32",
    f"{LAYOUT}gemm::RowMajor": "Row",
    f"{LAYOUT}gemm::ColumnMajor": "Col",
}
# A table has a short name for no other elementwise operation than its own and PassThrough.
_NAMESPACES = re.compile(f"{DEVICE}|{ELEMENTWISE}(?=PassThrough)|ck::(tensor_operation::)?")
# A convolution's table is a template, and each of its rows must take the table's layouts and
# epilogue. By op and family: from the device op's arguments to the table's parameters.
_RANK = {"NDimSpatial": "NDimSpatial"}
_WMMA = {"NDimSpatial": "NDSpatial", "CDEElementwiseOp": "CDEElementOp"}
_LAYOUTS = {f"{x}Layout": f"{x}Layout" for x in ("A", "B", "Ds", "E")}
_WEIGHT = {"InLayout": "ALayout", "WeiLayout": "BLayout", "OutLayout": "ELayout"}
_EPILOGUE = {"DsDataType": "DsDatatype", "CDEElementwiseOperation": "CDEElementOp"}
_TABLE_PARAMETERS = {
    "conv-fwd": _RANK
    | _LAYOUTS
    | {"DsDataType": "DsDataTypes", "CDEElementwiseOperation": "OutElementOp"},
    "conv-fwd dl": _EPILOGUE
    | _LAYOUTS
    | {"ALayout": "InLayout", "BLayout": "WeiLayout", "ELayout": "OutLayout"},
    "conv-fwd wmma": _WMMA | _LAYOUTS | _EPILOGUE,
    "conv-bwd-data": _RANK | _LAYOUTS,
    "conv-bwd-data wmma": _WMMA | _LAYOUTS,
    "conv-bwd-weight": _RANK | _WEIGHT,
    "conv-bwd-weight wmma": _WMMA | _WEIGHT | {"OutLayout": "CLayout"},
}


def library_row(instance: Instance) -> str:
    family = instance.family
    if family.definition:
        raise InputError(f"CK's library has no table of {family.device_op}; use --format header")
    if instance.signature.definition:
        raise InputError("CK lacks this epilogue, which cktune defines; use --format header")
    opened = _TABLE_PARAMETERS.get(
        f"{family.op} {family.name}", _TABLE_PARAMETERS.get(family.op, {})
    )
    # Inductor has no default for the pipeline.
    pipeline = [name for name in family.optional if name.startswith("BlkGemmPipe")]
    arguments = template_arguments(instance, pipeline).items()
    return f"{family.device_op}<{', '.join(opened.get(x) or _short(cpp) for x, cpp in arguments)}>"


def _short(cpp: str) -> str:
    aliased = re.sub(r"[\w:]+", lambda name: _ALIASES.get(name[0], name[0]), cpp)
    return re.sub(", *", ", ", _NAMESPACES.sub("", aliased))


def library_rows(instances: Iterable[Instance], stock: Stock) -> tuple[list[str], list[str]]:
    """The distinct rows, and sentences on what the rows cannot say."""
    by_row: dict[str, list[Instance]] = {}
    for instance in instances:
        by_row.setdefault(library_row(instance), []).append(instance)
    numbers: dict[str, dict[int, None]] = {}
    shipped = cache(partial(_by_type_string, stock))
    for number, alike in enumerate(by_row.values(), 1):
        for note in (note for each in alike for note in _notes(each, shipped)):
            numbers.setdefault(note, {})[number] = None
    return list(by_row), [f"{_named(list(rows))}: {note}." for note, rows in numbers.items()]


def _by_type_string(stock: Stock, family: Family, signature: Signature) -> _Shipped:
    """The rows of CK's table for the signature. A type string also has the layout's transposes,
    which a table leaves open, so each row takes the signature."""
    if (rows := stock(family)) is None:
        return None
    found = defaultdict(list)
    for each in (x for x in rows if x.signature.stock_table == signature.stock_table):
        own = Instance(family, signature, each.values)
        found[type_string(own)].append(own)
    return found


def _notes(instance: Instance, shipped: Callable[[Family, Signature], _Shipped]) -> Iterator[str]:
    if instance.split > 1:
        yield f"run with KBatch={instance.split}, which is no template argument"
    if instance.family.device_op not in FORMATS:
        return
    if (rows := shipped(instance.family, instance.signature)) is None:
        yield "not compared with CK's own rows, because CK is not set up here (cktune doctor)"
        return
    twins = rows.get(type_string(instance), [])
    if any(x.with_params(**instance.runtime) == instance for x in twins):
        yield "CK ships this row already"
    elif twins:
        yield (
            "CK ships another row with the same type string. MIOpen takes the first such row, "
            "so replace that row or put this one before it"
        )


def _named(numbers: Sequence[int]) -> str:
    listed, more = ", ".join(map(str, numbers[:_MOST_LISTED])), len(numbers) - _MOST_LISTED
    return f"Row{'s' * (len(numbers) > 1)} {listed}" + f" and {more} more" * (more > 0)
