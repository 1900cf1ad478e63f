"""Finding the commands in a line, whichever tool wrote them and whatever stands around them."""

import re
from collections.abc import Callable
from typing import NamedTuple

from cktune.solver.errors import InputError, quoted
from cktune.solver.ops import OPS
from cktune.solver.readers import comments
from cktune.solver.readers.given import Given
from cktune.solver.readers.parsed import ParsedLine
from cktune.solver.readers.tokens import split_words
from cktune.solver.readers.tools import (
    aiter,
    benchmark_gemm,
    blas_bench,
    blas_logs,
    ckprofiler,
    miopen,
    miopen_db,
    tunableop,
)
from cktune.solver.readers.tools.tile_config import TileSpace

LONGEST_LINE = 10_000

Reader = Callable[[str, Given], list[ParsedLine]]


class Command(NamedTuple):
    """A reader and its part of a line. That part has no time, process id or pointer, so that the
    calls of a log come out equal."""

    reader: Reader
    text: str


class _Form(NamedTuple):
    """`pattern` is matched in lower case. The reader's text starts at the group in `pattern`, or
    with the match. The text ends with the match, or else where a shell would end the command."""

    reader: Reader
    pattern: str
    is_shell: bool = False


def _by_words(read: Callable[[list[str]], list[ParsedLine]]) -> Reader:
    return lambda text, _: read(split_words(text))


def _refusing(reason: str) -> Reader:
    def refuse(text: str, _: Given) -> list[ParsedLine]:
        raise InputError(reason.format(quoted(text)))

    return refuse


def _word(word: str) -> str:
    """A whole word, as a pattern that starts with a literal."""
    return rf"{word}(?<![\w,-]{word})"


read_short_form = _by_words(lambda words: [ParsedLine(OPS[words[0].lower()].read(words))])
_MIOPEN, _CKPROFILER = _by_words(miopen.read), _by_words(ckprofiler.read)
_FIND_KEY, _PERF_KEY = _by_words(miopen_db.read_find_key), _by_words(miopen_db.read_perf_key)
_BENCH = _by_words(blas_bench.read)
_TILE = _by_words(lambda x: [benchmark_gemm.read_benchmark(x, TileSpace({})).command.reading])
_MENTION = _refusing("the line names {}, but none of that program's arguments follow")
_CUT_SHORT = _refusing("the line is cut short: no MIOpenDriver command follows {}")

_GAP = r"(?:\.exe)?[\"'`]?[\s,\"']+"  # between a program and its first argument
_NAME_ENDS = r"(?:\.exe)?(?![\w/\\-]|\.\w)"
_CONV_TYPE = "(?:[a-z]{1,3}[0-9]+)?"
_CONV_FLAGS = r"(?=(?: +-\S+ +\w+){4})(?=(?: +-\S+ +\w+){0,40}? +(?:-c|--in_channels) )"
_PROFILER = "ck[-_]?profiler"
# TunableOp's op and signature, and any last column that repeats the problem as a profile's entry.
_SIGNATURE = r"tunableop_\w*[\s,;\"(]*\w*\)?(?:(?:[,;][^{,;]*){0,2}(?:, *|;)\"?- \{[^{}]*\}?)?"
# Each pattern starts with a literal, which lets `re` skip ahead to the possible first letters.
_ANYWHERE: tuple[_Form, ...] = (
    _Form(miopen.read_logged, rf"logcmd\w*\]\s+\S{{0,200}}?miopendriver{_GAP}\w+", True),
    _Form(_CUT_SHORT, r"logcmd\w*\]"),
    _Form(_MIOPEN, rf"miopendriver{_GAP}(conv\w*(?![^#|;>&])|\w+(?=[\s,\"']+-|\s*$))", True),
    _Form(_CKPROFILER, rf"{_PROFILER}{_GAP}(\w+)(?=[\s,\"']+[0-9$])", True),
    *(_Form(_BENCH, rf"{x}-bench{_GAP}(?=-)", True) for x in ("hipblaslt", "rocblas")),
    _Form(_TILE, rf"{benchmark_gemm.NAME}\w*\s+(?=-\w+=)", True),
    *(
        _Form(_MENTION, name + _NAME_ENDS)
        for name in ("miopendriver", _PROFILER, "hipblaslt-bench", "rocblas-bench")
    ),
    *(_Form(tunableop.read, rf"{x}\w{{0,30}}{_SIGNATURE}") for x in ("gemm", "scaledgemm")),
    _Form(tunableop.read, r"tunableop_\w{1,80}_[nt]{2}\b"),
    _Form(blas_logs.read_profile, r"\{(?=[^{}]*function[\"']?: *[\"']?matmul\b)[^{}]*\}?"),
    _Form(blas_logs.read_profile, r"\{(?=[^{}]*rocblas_function)[^{}]*\}?"),
    *(
        _Form(_refusing("an entry of a YAML profile is one line, as in `- {{ ... }}`"), start)
        for start in (r"function: *[\"']?matmul\b", "rocblas_function:")
    ),
    _Form(blas_logs.read_hipblaslt_trace, r"\[trace\]\[rocblaslt_matmul\].*?(?:beta=[-+.\w]+|$)"),
    _Form(blas_logs.read_rocblas_trace, _word("rocblas_") + blas_logs.ROCBLAS_CALL),
    _Form(aiter.read_logged, r"shape (?:is )?[bm]:[^!#]*"),
    _Form(aiter.read_logged, r"using \w+ solution:\S+ for m=[^#]*"),
    _Form(_refusing(aiter.NO_MOE), r"\[fused_moe\] using"),
    # With no program's name, only what no other output looks like.
    _Form(_MIOPEN, _word("conv") + rf"(?<!-m conv)(?<!-mode conv){_CONV_TYPE}{_CONV_FLAGS}", True),
    *(_Form(_MIOPEN, rf"{x} *(conv{_CONV_TYPE})(?= +-[^\s>0-9])", True) for x in (";", "&&")),
    *(
        _Form(_CKPROFILER, _word(operation) + r"(?=(?: +-?[0-9]+){12})", True)
        for operation in ckprofiler.OPERATIONS
    ),
    *(_Form(read_short_form, _word(op) + r"(?= +\w+[0-9] +\w+=)", True) for op in OPS),
)
# What a line may start with, after a rank, a file's name or a shell variable.
_PREFIX = r"[\s\"'`]*+(?:(?:\[[^\]]*+\]:?|[^\s:=]++:|\$[{\w}]*+\"?)\s*+){0,4}"
_AT_START: tuple[_Form, ...] = (
    _Form(_CKPROFILER, rf"(?:{'|'.join(ckprofiler.OPERATIONS)})(?=\s+[0-9]+\b)", True),
    _Form(read_short_form, rf"(?:{'|'.join(OPS)})(?=\s+(?:fp|bf|int)[0-9]|\s+\S+=)", True),
    _Form(_MIOPEN, rf"conv{_CONV_TYPE}(?=\s+-[^\s>0-9])", True),
    _Form(_FIND_KEY, miopen_db.FIND_KEY),
    _Form(_PERF_KEY, miopen_db.PERF_KEY),
)
_SEARCH = re.compile("|".join(f"{x.pattern}(?P<_{i}>)" for i, x in enumerate(_ANYWHERE))).search
_MATCH = re.compile(
    f"{_PREFIX}(?:{'|'.join(f'({x.pattern})(?P<_{i}>)' for i, x in enumerate(_AT_START))})"
).match
_SHELL_END = re.compile(rf"(?:\s[12])?>|[|;&)`]|{comments.MARK.pattern}")
# What a program's name has in front of it: a path, or the start of a log line.
_NEXT_START = re.compile(r"(?:\.{0,2}/\S*|\[.*|MIOpen[(:].*)$")
_POINTER = re.compile(r"0x(?<=[=,]0x)[0-9a-f]+")


def _folded(line: str) -> str:
    """In lower-case ASCII, with every character in its place."""
    if line.isascii():
        return line.lower()
    return re.sub(r"\s", " ", line).encode("ascii", "replace").decode().lower()


def from_first_command(line: str) -> str:
    """The line without the prefix that differs from call to call, or "" if it has no command."""
    folded = _folded(line)
    if _MATCH(folded):
        return line
    found = _SEARCH(folded)
    if not found or ("#" in line and _is_remark(line, found)):
        return ""
    return line[found.start() :]


def _is_remark(line: str, found: re.Match[str]) -> bool:
    """A `#` before a whole command is a log's prefix or a prompt, unless it starts the line."""
    is_mention = _form(found, _ANYWHERE).reader is _MENTION
    return comments.is_comment(line) or (
        is_mention and len(comments.split_comment(line)[0]) < found.start()
    )


def _form(found: re.Match[str], forms: tuple[_Form, ...]) -> _Form:
    return forms[int(str(found.lastgroup)[1:])]


def split(line: str) -> tuple[list[Command], str]:
    """The commands of what `from_first_command` left, and the trailing comment."""
    folded, commands, limit = _folded(line), list[Command](), len(line)
    found, forms = _MATCH(folded), _AT_START
    if not found:
        found, forms = _SEARCH(folded), _ANYWHERE
    while found:
        form, end = _form(found, forms), found.end()
        group = (found.lastindex or 1) - 1  # the group in front of the form's empty one
        start = found.start(group if found[group] else 0)
        if not commands and (mark := comments.MARK.search(line, end)):
            limit = mark.start()
        found, forms = _SEARCH(folded, end, limit), _ANYWHERE
        following = found.start() if found else limit
        if form.is_shell:
            if found and (lead := _NEXT_START.search(line, end, following)):
                following = lead.start()
            ending = _SHELL_END.search(line, end, following)
            end = ending.start() if ending else following
        text = line[start:end]
        if form.reader is not read_short_form:  # where 0x3 is a padding
            text = _POINTER.sub("0x0", text)
        commands.append(Command(form.reader, text))
    return commands, line[limit:].partition("#")[2]


def may_be_long(commands: list[Command]) -> bool:
    """A db's key is followed by values of any length."""
    return commands[0].reader in (_FIND_KEY, _PERF_KEY)
