"""Finding the instances in a text.

In a list, each line must be an instance. In source, the rest of the text only supplies what the
instances refer to. In a tool's output, only the lines that name a kernel count.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from cktune.codegen.parse import printed_names
from cktune.codegen.parse.arguments import argument_names, fill
from cktune.codegen.parse.declarations import Declarations
from cktune.codegen.parse.entry import Entry
from cktune.codegen.parse.instantiation import Instantiator, TooMuchError
from cktune.codegen.parse.preprocessor import Unit
from cktune.codegen.parse.rewriting import rewritten
from cktune.codegen.parse.uses import Use, cut, qualified_start
from cktune.solver import Family, InputError, Problem
from cktune.solver.errors import quoted
from cktune.solver.ops import BY_DEVICE_OP

_DEVICE_OP = re.compile(
    rf"\b(Device\w{{0,80}}(?:Conv|Gemm)\w{{0,80}}+|{'|'.join(BY_DEVICE_OP)})\s*+(<|:(?!:))"
)
_SOURCE = re.compile(r";|\b(?:using\s+\w+\s*=|template\s*<)")
# A run-time parameter, in a comment on the line where its instance ends.
_RUNTIME = re.compile(r"(?://|/\*) *(KBatch) *= *(\w{1,12})")
_MOST_OF_AN_INTERFACE = 20  # arguments; a kernel has more

Span = tuple[int, int]
Found = tuple[int, Entry]  # with its position


def read_entries(text: str, path: Path | None, problem: Problem | None) -> list[Entry]:
    unit = Unit(text, path)
    names = printed_names.find(unit)
    code = _without(unit.code, [span for span, _ in names])
    lines = sorted({unit.line_around(start) for (start, _), _ in names})
    is_source = bool(_SOURCE.search(_without(code, lines)))
    is_output = any(code[start:end].strip().strip(",") for start, end in lines)

    found = [(start, entry) for (start, _), entry in names]
    spans, uses = [], []
    for span, each in _device_ops(unit, code, is_source):
        spans.append(span)
        if isinstance(each, str):
            found.append((span[0], Entry(0, error=each)))
        else:
            uses.append(each)
    if uses:
        listed = [use.arguments for _, use, _ in uses if use.arguments]
        declarations = Declarations(unit, [(x[0].start, x[-1].end) for x in listed])
        found += _instances(unit, Instantiator(unit, declarations, problem), uses, problem)
    if not (is_source or is_output):
        found += _other_lines(unit, _without(code, spans))
    for match in _DEVICE_OP.finditer(unit.text) if is_output else ():
        if code[match.start()] == "~":  # in quotes
            error = f"cktune knows no such type string of {quoted(match[1])}"
            found.append((match.start(), Entry(0, error=error)))
    for name, position, body in unit.macros:
        if re.search(rf"\b(?:{'|'.join(BY_DEVICE_OP)})\s*<", body):
            error = f"the macro {name} holds an instance; check the output of the preprocessor (-E)"
            found.append((position, Entry(0, error=error)))
    located = ((unit.locate(at), entry) for at, entry in sorted(found, key=lambda x: x[0]))
    return [_at(entry, file, line) for (file, line, _), entry in located]


def _at(entry: Entry, file: str, line: int) -> Entry:
    further = tuple(replace(each, file=file, line=line) for each in entry.further)
    return replace(entry, file=file, line=line, further=further)


def _without(code: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in spans:
        start, end = max(start, done), max(end, done)
        pieces += [code[done:start], " " * (end - start)]
        done = end
    return "".join([*pieces, code[done:]])


def _device_ops(
    unit: Unit, code: str, is_source: bool
) -> Iterator[tuple[Span, tuple[Family, Use, bool] | str]]:
    """Each use of a device op and whether it is a whole type, or why the use is refused."""
    matches = list(_DEVICE_OP.finditer(code))
    limits = [*(qualified_start(unit, match.start()) for match in matches[1:]), len(code)]
    own = set(re.findall(r"\b(?:using|struct|class)\s+(Device\w+)", code)) - BY_DEVICE_OP.keys()
    for match, limit in zip(matches, limits, strict=False):
        name, start = match[1], match.start()
        before = code[max(start - 40, 0) : start].split()[-1:]
        if is_source and (name in own or before in (["struct"], ["class"])):
            continue
        family, use, error = BY_DEVICE_OP.get(name), None, ""
        try:
            use = cut(unit, start, match.start(2), limit)
        except InputError as refusal:
            error = str(refusal)
        span = (use.start, use.end) if use else (qualified_start(unit, start), limit)
        if family:
            yield span, (family, use, match[2] == "<") if use else error
        elif not is_source or (use and len(use.arguments) > _MOST_OF_AN_INTERFACE):
            yield span, f"cktune has no model of {quoted(name)}; it has {', '.join(BY_DEVICE_OP)}"


def _instances(
    unit: Unit,
    instantiator: Instantiator,
    uses: list[tuple[Family, Use, bool]],
    problem: Problem | None,
) -> Iterator[Found]:
    """One entry for each row: the text that holds an instance's tuning arguments. That is the
    device op's use, or else the use of a template around the device op."""
    for family, use, is_whole in uses:
        rows: dict[tuple[int, str], dict[object, Entry]] = {}
        try:
            names = argument_names(family, len(use.arguments), is_whole=is_whole)
            for each in instantiator.instantiations(family, use, names):
                row = each.row
                comment = _RUNTIME.search(
                    unit.text, row.end, min(unit.line_around(row.end)[1], row.end + 200)
                )
                try:
                    if comment and comment[1] not in family.by_name:
                        raise InputError(f"{family.device_op} has no {comment[1]}")
                    runtime = {comment[1]: comment[2]} if comment else {}
                    entry = fill(family, each.terms() | runtime, problem, each.written)
                except InputError as error:
                    entry = Entry(0, error=str(error))
                entry = replace(entry, rewritten=partial(rewritten, unit.text, each))
                rows.setdefault((row.start, entry.error), {}).setdefault(entry.instances, entry)
        except TooMuchError:
            raise
        except InputError as error:
            rows = {(use.start, ""): {(): Entry(0, error=str(error))}}
        for (start, _), entries in rows.items():
            first, *further = entries.values()
            yield start, replace(first, further=tuple(further)) if further else first


def _other_lines(unit: Unit, code: str) -> Iterator[Found]:
    at = 0
    for match in re.finditer(r"\w+|[^\s,]", code):
        if match.start() >= at:
            _, line, column = unit.locate(match.start())
            hint = (
                "an instance is a whole C++ type, `DeviceOp: arguments`, or a name that CK prints"
            )
            error = f"line {line}, column {column}: cannot read {quoted(match[0])}; {hint}"
            yield match.start(), Entry(0, error=error)
            at = unit.line_around(match.start())[1]
