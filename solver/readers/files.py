"""A whole file, in one pass and in bounded memory. Lines of several tools may be mixed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from io import StringIO
from pathlib import PurePath
from typing import NamedTuple, TextIO

from cktune.solver.errors import InputError
from cktune.solver.ops.conv.variants import with_channels_last
from cktune.solver.readers import comments, detect
from cktune.solver.readers.detect import LONGEST_LINE
from cktune.solver.readers.given import Given
from cktune.solver.readers.parsed import ParsedLine, with_epilogue
from cktune.solver.readers.tables import Row, RowReader, Table, refuse_stray_row
from cktune.solver.readers.tokens import require_text
from cktune.solver.readers.tools import tile_engine

__all__ = ["Given", "Line", "read_lines"]

_START = 2**16  # characters that tell JSON from lines
_REMEMBERED = 2**15  # distinct calls; a log repeats few of them many times
_LONGEST_REMEMBERED = 1000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_TOO_LONG = f"the line is longer than the limit of {LONGEST_LINE:,} characters"

_Result = tuple[tuple[ParsedLine, ...], str, str]  # a `Line` without its number
_NO_PROBLEM: tuple[_Result, ...] = (((), "", ""),)


class Line(NamedTuple):
    """One command or row. With neither readings nor an error, it is a title, a header or unrelated
    output. The commands that share a line of the file share their number."""

    number: int
    readings: tuple[ParsedLine, ...] = ()
    error: str = ""
    name: str = ""


def read_lines(stream: TextIO, given: Given) -> Iterator[Line]:
    """Every line but the blank ones and the comments."""
    start = stream.read(_START)
    require_text(start)
    if tile_engine.recognises(start):
        for number, entry in tile_engine.entries(start + stream.read(tile_engine.LONGEST_TEXT)):
            yield Line(number, *_attempt(partial(tile_engine.read, entry, given), "", given))
        return
    name = PurePath(str(getattr(stream, "name", ""))).name
    read = _LineReader(replace(given, file_name=given.file_name or name)).read
    for number, text in _joined(_physical(start, stream)):
        for result in read(text):
            yield Line(number, *result)


def _attempt(read: Callable[[], list[ParsedLine]], comment: str, given: Given) -> _Result:
    try:
        name, epilogue, note = comments.read_comment(comment, given.epilogue)
        readings = read()
        if given.is_channels_last:
            readings = [replace(each, shape=with_channels_last(each.shape)) for each in readings]
        return tuple(each.noting(note) for each in with_epilogue(readings, epilogue)), "", name
    except InputError as error:
        return (), str(error), ""


class _LineReader:
    def __init__(self, given: Given) -> None:
        self._given = given
        self._table: Table | None = None
        self._commands = lru_cache(_REMEMBERED)(self._read_commands)
        self._command = lru_cache(_REMEMBERED)(self._read_command)
        self._row = lru_cache(_REMEMBERED)(self._read_row)

    def read(self, line: str) -> tuple[_Result, ...]:
        if commands := detect.from_first_command(line):
            if len(line) <= _LONGEST_REMEMBERED:
                return self._commands(commands)
            if len(line) > LONGEST_LINE and not detect.may_be_long(detect.split(commands)[0]):
                return (((), _TOO_LONG, ""),)
            return self._read_commands(commands)
        text, comment = comments.split_comment(line)
        if not text.strip(' \t,;"`'):
            return ()
        if table := Table.from_header(text):
            self._table = table
            return _NO_PROBLEM
        try:
            if not self._table:
                refuse_stray_row(text)
                return _NO_PROBLEM
            row = self._table.row(text)
        except InputError as error:
            return (((), str(error), ""),)
        return _NO_PROBLEM if row is None else (self._row(self._table.reader, row, comment),)

    def _read_commands(self, text: str) -> tuple[_Result, ...]:
        """The comment is about the last of them."""
        (*others, last), comment = detect.split(text)
        return *(self._command(each, "") for each in others), self._command(last, comment)

    def _read_command(self, command: detect.Command, comment: str) -> _Result:
        return _attempt(partial(command.reader, command.text, self._given), comment, self._given)

    def _read_row(self, reader: RowReader, row: Row, comment: str) -> _Result:
        return _attempt(partial(reader, dict(row), self._given), comment, self._given)


def _physical(start: str, stream: TextIO) -> Iterator[str]:
    """Each line, cut a little past the limit. Of the rest, the first command stays in view."""
    line = command = previous = ""
    for source in (StringIO(start + stream.readline(LONGEST_LINE + 2)), stream):
        for piece in iter(partial(source.readline, LONGEST_LINE + 2), ""):
            if line:  # a program's name may lie across two pieces
                command = command or detect.from_first_command(previous[-100:] + piece)
            line, previous = line or piece, piece
            if piece[-1] == "\n":
                yield line + command
                line = command = ""
    if line:
        yield line + command


def _joined(physical: Iterator[str]) -> Iterator[tuple[int, str]]:
    """A command goes on after a backslash, and has the number of its first line."""
    first, text = 0, ""
    for number, piece in enumerate(physical, 1):
        piece = _COLOUR.sub("", piece) if "\x1b" in piece else piece
        piece = piece.rstrip().lstrip("\ufeff")  # files that were joined have several marks
        if text and not piece:
            continue
        first = first if text else number
        if piece.endswith("\\") and _goes_on(piece) and len(text) <= LONGEST_LINE:
            text += piece[:-1] + " "
        else:
            yield first, text + piece
            text = ""
    if text:
        yield first, text


def _goes_on(piece: str) -> bool:
    """A backslash in a comment continues nothing."""
    return not comments.split_comment(detect.from_first_command(piece) or piece)[1]
