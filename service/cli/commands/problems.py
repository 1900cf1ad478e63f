"""`cktune problems`."""

import json
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Annotated

from typer import Argument, Exit

from cktune.service.cli import options
from cktune.service.cli.output import say
from cktune.service.reports.table import table
from cktune.solver import NotFoundError
from cktune.solver.readers.files import Given, Line, read_lines
from cktune.solver.readers.parsed import ParsedLine
from cktune.solver.readers.workload import Workload, gather


def problems(
    file: Annotated[str, Argument(help="A log, a script, a db or a table; - for standard input.")],
    dtype: options.Dtype = None,
    layout: options.Layout = None,
    scale: options.Scale = None,
    preshuffle: options.Preshuffle = False,
    epilogue: options.Epilogue = None,
    as_json: options.Json = False,
) -> None:
    """List the problems in a file, as cktune understands them."""
    given = Given(dtype=dtype, layout=layout, scale=scale, preshuffle=preshuffle, epilogue=epilogue)
    refused = False

    def listed(lines: Iterable[Line]) -> Iterator[Line]:
        nonlocal refused
        for line in lines:
            refused |= bool(line.error)
            if as_json:
                sys.stdout.write(_json_lines(line))
            yield line

    with options.open_text(file) as stream:
        workload = gather(listed(read_lines(stream, given)))
    if not as_json:
        _print(workload)
    say_what_was_read(workload)
    if refused:
        raise Exit(1)


def say_what_was_read(workload: Workload) -> None:
    if not (workload.layers or workload.refusals):
        raise NotFoundError(
            "no line holds a problem: cktune reads MIOpenDriver and ckProfiler commands, MIOpen db "
            "keys, the logs of hipBLASLt, rocBLAS, TunableOp and AITER, rows under a header with "
            "M, N and K, and Tile Engine's problem lists"
        )
    for note in workload.notes:
        say(f"Note on {note}.")
    calls = sum(layer.weight for layer in workload.layers)
    left_out = sum(refusal.count for refusal in workload.refusals)
    say(
        f"Calls: {calls:,}. Distinct problems: {len(workload.layers):,}. "
        f"Left out: {left_out:,}. Lines with no problem: {workload.ignored:,}."
    )


def _print(workload: Workload) -> None:
    if workload.layers:
        rows = (
            {"line": x.line, "calls": x.weight, "problem": x.problem, "name": ", ".join(x.names)}
            for x in workload.layers
        )
        print(table(rows))
    for refusal in workload.refusals:
        print(refusal)


def _json_lines(line: Line) -> str:
    if line.error:
        return json.dumps({"line": line.number, "error": line.error}) + "\n"
    start = f'{{"line": {line.number}, "name": {json.dumps(line.name or None)}, '
    return "".join(start + _members(reading) for reading in line.readings)


@lru_cache(maxsize=2**15)
def _members(reading: ParsedLine) -> str:
    """A log repeats its problems, so each is encoded once."""
    return json.dumps(reading.to_json())[1:] + "\n"
