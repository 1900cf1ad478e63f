"""The names that tools print for a kernel: type strings, and Tile Engine's names."""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from functools import partial

from cktune.codegen.parse.arguments import fill
from cktune.codegen.parse.entry import Entry
from cktune.codegen.parse.known_names import ALIASES
from cktune.codegen.parse.preprocessor import Unit
from cktune.codegen.parse.type_strings import find_type_strings
from cktune.solver import InputError
from cktune.solver.model.cpp_names import TYPES, bare
from cktune.solver.ops import BY_DEVICE_OP
from cktune.solver.ops.gemm.signature import MAJORS

_FLAGS = ("pad_m", "pad_n", "pad_k", "persistent")
_TILE_NAME = re.compile(
    r"\b(?:[a-z]{1,20}_){0,3}gemm_(?:universal_)?(?P<ADataType>[a-z]{1,4}[0-9]{1,2})_"
    + "".join(f"(?P<{x}Layout>[rc])" for x in "ABC")
    + "".join(f"_(?P<{name}>[a-z0-9]+)" for name in ("pipeline", "epilogue", "scheduler"))
    + "".join(f"_(?P<{name}>[Tt]rue|[Ff]alse)" for name in _FLAGS)
    + "".join(
        "_" + "x".join(f"(?P<{stem}_{axis}>[0-9]+)" for axis in "mnk")
        for stem in ("tile", "warp", "warp_tile")
    )
)
_PARTIAL = "a type string leaves out most parameters, so it is not one instance"


def find(unit: Unit) -> list[tuple[tuple[int, int], Entry]]:
    """Outside comments, each with its span."""
    found = [
        (match.span(), Entry(0, error=_PARTIAL, type_string=name))
        for match, name in find_type_strings(unit.text)
    ]
    found += _tile_names(unit.text) if "gemm_" in unit.text else ()
    return sorted((x for x in found if unit.code[x[0][0]] != " "), key=lambda x: x[0])


def _tile_names(text: str) -> Iterator[tuple[tuple[int, int], Entry]]:
    for match in _TILE_NAME.finditer(text):
        terms = {name: MAJORS.get(x, x.lower()) for name, x in match.groupdict().items()}
        dtype = match["ADataType"]
        terms["ADataType"] = bare(TYPES[dtype][0]) if dtype in TYPES else ALIASES.get(dtype, dtype)
        try:
            entry = fill(BY_DEVICE_OP["TileGemm"], terms, None)
        except InputError as error:
            entry = Entry(0, error=str(error))
        yield match.span(), replace(entry, rewritten=partial(_renamed, match))


def _renamed(match: re.Match[str], changed: Set[str], cpp: Mapping[str, str]) -> str | None:
    if not changed <= match.groupdict().keys() & BY_DEVICE_OP["TileGemm"].by_name.keys():
        return None
    pieces, done = [], match.start()
    for name in sorted(changed, key=match.start):
        value = str(cpp[name] == "1") if name in _FLAGS else bare(cpp[name]).lower()
        pieces += [match.string[done : match.start(name)], value]
        done = match.end(name)
    return "".join([*pieces, match.string[done : match.end()]])
