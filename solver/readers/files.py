"""A whole file, in one pass and in bounded memory. Lines of several tools may be mixed."""

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from io import StringIO
from typing import NamedTuple, TextIO

from cktune.solver.errors import InputError, unknown
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.readers import detect
from cktune.solver.readers.detect import LONGEST_LINE
from cktune.solver.readers.parsed import ParsedLine, with_epilogue
from cktune.solver.readers.tokens import require_text
from cktune.solver.readers.tools import aiter, tile_engine

_START = 2**16  # characters that tell JSON from lines
_REMEMBERED = 2**15  # distinct calls; a log repeats few of them many times
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


@dataclass(frozen=True, kw_only=True)
class Given:
    """From the command line. `dtype` and `layout` serve only where the file does not say."""

    dtype: str | None = None
    layout: str | None = None
    epilogue: str | None = None

    def __post_init__(self) -> None:
        if self.dtype is not None and self.dtype not in DTYPE_BYTES:
            raise unknown("type", self.dtype, DTYPE_BYTES)
        if self.epilogue is not None and self.epilogue not in EPILOGUES:
            raise unknown("epilogue", self.epilogue, EPILOGUES)
        if self.layout is not None:
            Gemm.packed_strides(self.layout, 1, 1, 1)


class Line(NamedTuple):
    """A line with neither readings nor an error is a title, a header or unrelated output."""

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
            read = partial(tile_engine.read, entry, given.dtype, given.layout)
            yield Line(number, *_attempt(read, given.epilogue))
        return
    reader = _LineReader(given)
    for number, text in _joined(_physical(start, stream)):
        try:
            if line := reader.read(number, text):
                yield line
        except InputError as error:
            yield Line(number, error=str(error))


def _attempt(
    read: Callable[[], list[ParsedLine]], epilogue: str | None
) -> tuple[tuple[ParsedLine, ...], str]:
    try:
        return with_epilogue(read(), epilogue), ""
    except InputError as error:
        return (), str(error)


class _LineReader:
    def __init__(self, given: Given) -> None:
        self._given = given
        self._header: aiter.Header | None = None
        self._remembered = lru_cache(_REMEMBERED)(self._parse)

    def read(self, number: int, whole: str) -> Line | None:
        text, comment = detect.split_comment(whole)
        found: tuple[Hashable, Hashable] | None = detect.find(text)
        if found and len(whole) > LONGEST_LINE and "=" not in text:  # a db's values may be long
            raise InputError(f"the line is longer than the limit of {LONGEST_LINE:,} characters")
        if not found:
            if not text.strip(' \t,;"`'):
                return None
            if header := aiter.Header.find(text):
                self._header = None
                header.check()
                self._header = header
            if header or not self._header:
                return Line(number)
            found = None, self._header.row(text)
        name, epilogue = detect.read_comment(comment, self._given.epilogue)
        return Line(number, *self._remembered(*found, epilogue), name)

    def _parse(
        self, reader: detect.Reader | None, part: str | aiter.Row, epilogue: str | None
    ) -> tuple[tuple[ParsedLine, ...], str]:
        if isinstance(part, str):
            assert reader
            return _attempt(partial(reader, detect.split_words(part)), epilogue)
        return _attempt(partial(aiter.read, part, self._given.dtype), epilogue)


def _physical(start: str, stream: TextIO) -> Iterator[str]:
    """Each line, cut a little past the limit."""
    is_rest = False
    for source in (StringIO(start + stream.readline(LONGEST_LINE + 2)), stream):
        for piece in iter(partial(source.readline, LONGEST_LINE + 2), ""):
            if not is_rest:
                yield piece
            is_rest = piece[-1] != "\n"


def _joined(physical: Iterator[str]) -> Iterator[tuple[int, str]]:
    """A command goes on after a backslash, and has the number of its first line."""
    first, text = 0, ""
    for number, piece in enumerate(physical, 1):
        piece = _COLOUR.sub("", piece) if "\x1b" in piece else piece
        piece = piece.rstrip().lstrip("\ufeff")  # files that were joined have several marks
        if text and not piece:
            continue
        first = first if text else number
        goes_on = piece.endswith("\\") and not detect.split_comment(piece)[1]
        if goes_on and len(text) <= LONGEST_LINE:
            text += piece[:-1] + " "
        else:
            yield first, text + piece
            text = ""
    if text:
        yield first, text
