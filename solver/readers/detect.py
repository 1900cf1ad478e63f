"""Finding the problem in a line, whichever tool wrote it and whatever stands around it."""

import re
from collections.abc import Callable
from functools import lru_cache

from cktune.solver.model.problem import EPILOGUES
from cktune.solver.ops import OPS
from cktune.solver.readers.parsed import ParsedLine, two_epilogues
from cktune.solver.readers.tools import blas, ckprofiler, miopen, miopen_db, tunableop

LONGEST_LINE = 10_000
_LONGEST_NAME = 80

Reader = Callable[[list[str]], list[ParsedLine]]


def _read_short_form(words: list[str]) -> list[ParsedLine]:
    return [ParsedLine(OPS[words[0].lower()].read(words))]


_COMMAND = r"(?-i:[^|;>&]*)"  # up to where a shell would end it
_PROGRAM = r"(?:\.exe)?[\"']?\s+"
_DRIVER = rf"MIOpenDriver{_PROGRAM}(conv\w*\s*$|\w+\s+-{_COMMAND})"
# What a line may start with. The pattern's group is the text that the reader gets.
_STARTS: dict[Reader, str] = {
    ckprofiler.read: rf"((?:{'|'.join(ckprofiler.OPERATIONS)})\s+[0-9]+\b{_COMMAND})",
    _read_short_form: rf"((?:{'|'.join(OPS)})(?:\s+(?:fp|bf|int)[0-9].*|\s.*=.*|\s*$))",
    miopen.read: rf"(conv(?:b?fp[0-9]+|int[0-9]+)?\s*$|conv\w*\s+-[^\s]{_COMMAND})",
    miopen_db.read_find_key: r"((?:[0-9]+-){3,4}[0-9]+x[^=\s\"]*)",
    miopen_db.read_perf_key: r"((?:[0-9]+x){8}[^=\s\"]*)",
    tunableop.read: r"(\w+TunableOp_[^,;\s]*[\s,;\"]*[^,;\s]*)",
}
# Programs, which may stand anywhere in it.
_PROGRAMS: dict[Reader, str] = {
    miopen.read_logged: rf"LogCmd\w*\]\s+\S{{0,200}}?{_DRIVER}",
    miopen.read: _DRIVER,
    ckprofiler.read: rf"ckProfiler{_PROGRAM}(\w+\s+[0-9$]{_COMMAND})",
    blas.read: rf"((?:hipblaslt|rocblas)-bench{_PROGRAM}-{_COMMAND})",
}
_START = re.compile(r"[\s\"']*(?:" + "|".join(_STARTS.values()) + ")", re.IGNORECASE)
# Looking at the first two letters alone makes the search several times faster.
_ANYWHERE = re.compile(rf"(?=[LMCHRlmchr][OIKoik])(?i:{'|'.join(_PROGRAMS.values())})")
_SEARCHES = ((_START.match, list(_STARTS)), (_ANYWHERE.search, list(_PROGRAMS)))
# "-#" is a flag of MIOpenDriver, and "#N/A" or "#REF!" is a spreadsheet's error in a cell.
_COMMENT = re.compile(r"(?:^|\s)#(?!N/A|[A-Z/0]+[!?])")


def split_comment(line: str) -> tuple[str, str]:
    found = _COMMENT.search(line) if "#" in line else None
    return (line[: found.start()], line[found.end() :]) if found else (line, "")


def find(line: str) -> tuple[Reader, str] | None:
    """The reader and its part of the line. Times and process ids stay outside that part, so that
    the calls of a log come out equal."""
    for search, readers in _SEARCHES:
        if (found := search(line)) and found.lastindex:
            text = found[found.lastindex]
            if line[found.end() : found.end() + 1] == ">":
                text = re.sub(r"\s[12]$", "", text)  # of 2>&1
            return readers[found.lastindex - 1], text
    return None


def split_words(text: str) -> list[str]:
    """Without what a spreadsheet or a shell puts between and around them."""
    return [word.strip("'") for word in re.findall(r'[^\s,;"`]+', text) if word != "\\"]


@lru_cache(maxsize=4096)
def read_comment(comment: str, epilogue: str | None) -> tuple[str, str | None]:
    """The layer's name, and the epilogue that the comment or the caller names."""
    named = {epilogue} if epilogue is not None else set()

    def take(word: re.Match[str]) -> str:
        spelling = re.sub("[-+]", "_", word[0].lower())
        if spelling not in EPILOGUES:
            return word[0]
        named.add(spelling)
        return ""

    words = re.sub(r"\w+(?:[-+.]\w+)*", take, comment).split()
    name = "".join(filter(str.isprintable, " ".join(words)[:_LONGEST_NAME]))
    if len(named) > 1:
        raise two_epilogues(named)
    return name.strip(' ,;"'), next(iter(named), None)
