"""C++ to instances. Only numbers and known names get through, so no text reaches a compiler."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from cktune.codegen.parse.arguments import OPEN, fill
from cktune.solver import InputError, Instance, Problem, Target
from cktune.solver.engine.checking import violations
from cktune.solver.errors import quoted
from cktune.solver.model.cpp_names import PADDINGS
from cktune.solver.ops import BY_DEVICE_OP

LONGEST_TEXT = 8 * 2**20
_DEEPEST = 8
_TOKEN = re.compile(
    r"""(?P<skip> \s+ | //[^\n]* | /\*.*?(?:\*/|\Z) | \\
          | \#[ ]*if[ ]+0\b.*?(?:\#[ ]*(?:endif|else)|\Z) | (?:\#|```)[^\n]* )
      | (?:(?:::)?(?:[A-Za-z_]\w*::)+)? (?P<word> -?\w+ | "(?:\\.|[^"\\\n])*" | . )""",
    re.VERBOSE | re.DOTALL,
)
_DEVICE_OP = re.compile(r"Device\w*(Conv|Gemm)\w*|TileGemm")
# The abstract classes that a source file holds instances by.
_INTERFACES = (
    "DeviceBatchedGemmMultipleDGemmMultipleD",
    "DeviceGemm",
    "DeviceGemmV2",
    "DeviceGroupedConvBwdDataMultipleD",
    "DeviceGroupedConvBwdWeight",
    *(f"DeviceGroupedConvFwdMultiple{x}" for x in ("D", "ABD")),
)
# A run-time parameter, in a comment on the line where its instance ends.
_RUNTIME = re.compile(r"(?://|/\*) *(KBatch) *= *(\w{1,12})")
# What CK's tables and examples call things, for text that is cut out of its file.
_USUAL_ALIASES = {
    "F16": "half_t",
    "_Float16": "half_t",
    "fp16_t": "half_t",
    "BF16": "bhalf_t",
    "bf16_t": "bhalf_t",
    "F32": "float",
    "I8": "int8_t",
    "I32": "int32_t",
    "int": "int32_t",
    "Row": "RowMajor",
    "Col": "ColumnMajor",
    "Empty_Tuple": "Tuple<>",
    "ConvFwdDefault": "Default",
    "ConvFwd1x1P0": "Filter1x1Pad0",
    "ConvFwd1x1S1P0": "Filter1x1Stride1Pad0",
    "ConvFwdOddC": "OddC",
    "ConvFwd3x3": "Filter3x3",
    "ConvBwdDataDefault": "Default",
    "ConvBwdWeightDefault": "Default",
    "ConvBwdData1x1S1P0": "Filter1x1Stride1Pad0",
    "ConvBwdDataFilter1x1Stride1Pad0": "Filter1x1Stride1Pad0",
    "ConvBwdWeightFilter1x1Stride1Pad0": "Filter1x1Stride1Pad0",
} | {f"Gemm{name}": name for name in PADDINGS}


@dataclass(frozen=True)
class Entry:
    """An instance and the line that it starts on, or why that line could not be read."""

    line: int
    instance: Instance | None = None
    error: str = ""
    alternatives: tuple[Instance, ...] = ()  # what else its template parameters can make of it
    note: str = ""

    @property
    def instances(self) -> tuple[Instance, ...]:
        return (self.instance, *self.alternatives) if self.instance else ()

    def filled(self, target: Target, problem: Problem | None) -> "Entry":
        """A row of a table that is a template is legal if one of its instances is."""
        legal = (each for each in self.instances if not violations(each, target, problem))
        return replace(self, instance=next(legal, self.instance)) if self.alternatives else self


class _Token(NamedTuple):
    text: str
    line: int
    column: int


def read_instances(text: str) -> list[Entry]:
    """Every instance in a list of instance lines, or in a C++ source file.

    In a list, each line must be an instance. In source, which has a semicolon, the rest of the
    text only supplies aliases.
    """
    if len(text) > LONGEST_TEXT:
        raise InputError(f"the text is longer than the limit of {LONGEST_TEXT:,} characters")
    runtime = {
        number: {match[1]: match[2]}
        for number, line in enumerate(text.split("\n"), 1)
        if (match := _RUNTIME.search(line))
    }
    return list(_Reader(list(_tokens(text)), runtime).entries())


def read_instance(text: str) -> Instance:
    entries = read_instances(text)
    if len(entries) != 1:
        raise InputError(f"expected one instance, found {len(entries)}")
    if entries[0].instance is None:
        raise InputError(entries[0].error)
    return entries[0].instance


def _tokens(text: str) -> Iterator[_Token]:
    line, line_start = 1, 0
    for match in _TOKEN.finditer(text):
        if match["word"]:
            yield _Token(match["word"], line, match.start() - line_start + 1)
        if "\n" in match[0]:
            line += match[0].count("\n")
            line_start = match.start() + match[0].rindex("\n") + 1


class _Reader:
    def __init__(self, tokens: list[_Token], runtime: dict[int, dict[str, str]]) -> None:
        self._tokens, self._runtime = tokens, runtime
        self._at = 0
        self._aliases = dict(_USUAL_ALIASES)

    def entries(self) -> Iterator[Entry]:
        is_source = any(token.text == ";" for token in self._tokens)
        while self._at < len(self._tokens):
            start = self._at
            name, line, _ = self._tokens[start]
            if _DEVICE_OP.fullmatch(name) and self._peek(1) in ("<", ":"):
                if is_source and (self._peek(-1) in ("struct", "class") or name in _INTERFACES):
                    self._at += 1
                    continue
                try:
                    yield self._instance()
                except InputError as error:
                    yield Entry(line, error=str(error))
                    self._recover(start, is_source)
            elif is_source:
                self._note_declaration()
                self._at = start + 1
            elif name == ",":
                self._at += 1
            else:
                hint = "an instance is a whole C++ type, or `DeviceOp: arguments`"
                yield Entry(line, error=f"{self._where()}: cannot read {quoted(name)}; {hint}")
                self._skip_line(line)

    def _recover(self, start: int, is_source: bool) -> None:
        """Go on after a refused instance: at the end of its brackets, or at the next instance."""
        self._at = start + 1
        if self._peek() == ":":
            self._skip_line(self._tokens[start].line)
        depth = 0
        while not is_source and (depth or self._peek() == "<"):
            if not self._peek() or _DEVICE_OP.fullmatch(self._peek()):
                return
            depth += {"<": 1, ">": -1}.get(self._peek(), 0)
            self._at += 1

    def _skip_line(self, line: int) -> None:
        while self._peek() and self._tokens[self._at].line == line:
            self._at += 1

    def _peek(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._tokens[at].text if 0 <= at < len(self._tokens) else ""

    def _where(self) -> str:
        _, line, column = self._tokens[min(self._at, len(self._tokens) - 1)]
        return f"line {line}, column {column}"

    def _unexpected(self, wanted: str) -> InputError:
        found = quoted(self._peek()) if self._peek() else "the end of the text"
        return InputError(f"{self._where()}: expected {wanted}, found {found}")

    def _note_declaration(self) -> None:
        """Learn from `using X = Y;`, `constexpr auto X = Y;` and `template <typename X>`."""
        before, name, after = self._peek(-1), self._peek(), self._peek(1)
        if not (before.isidentifier() and name.isidentifier()):
            return
        if after == "=" and (before == "using" or self._peek(-2) == "constexpr"):
            self._at += 2
            try:
                value = self._term()
            except InputError:
                value = name
            # What cannot be read stays unknown, and is refused if an instance uses it.
            self._aliases[name] = value if self._peek() == ";" and len(value) < 200 else name
        elif after in (",", ">", "=") and self._peek(-2) in ("<", ","):
            self._aliases[name] = OPEN

    def _term(self, depth: int = 0) -> str:
        """One template argument, without namespaces or aliases."""
        word = self._peek()
        if not re.fullmatch(r"-?\w+", word) or depth > _DEEPEST:
            raise self._unexpected("a template argument")
        self._at += 1
        if (word, self._peek(), self._peek(1)) == ("make_default_loop_scheduler", "(", ")"):
            self._at += 2
            return "Default"
        if self._peek() != "<":
            return self._aliases.get(word, word)
        return f"{'S' if word == 'Sequence' else word}<{','.join(self._bracketed(depth + 1))}>"

    def _bracketed(self, depth: int) -> list[str]:
        self._at += 1
        terms = [] if self._peek() == ">" else [self._term(depth)]
        while self._peek() == ",":
            self._at += 1
            terms.append(self._term(depth))
        if self._peek() != ">":
            raise self._unexpected("',' or '>'")
        self._at += 1
        return terms

    def _rest_of_line(self, line: int) -> list[str]:
        def on_line() -> bool:
            return bool(self._peek()) and self._tokens[self._at].line == line

        self._at += 1
        terms = []
        while on_line():
            terms.append(self._term())
            if on_line():
                if self._peek() != ",":
                    raise self._unexpected("','")
                self._at += 1
        return terms

    def _instance(self) -> Entry:
        name, line, _ = self._tokens[self._at]
        if name not in BY_DEVICE_OP:
            raise InputError(
                f"cktune has no model of {quoted(name)}; it has {', '.join(BY_DEVICE_OP)}"
            )
        family = BY_DEVICE_OP[name]
        self._at += 1
        is_whole = self._peek() == "<"
        terms = self._bracketed(0) if is_whole else self._rest_of_line(line)
        runtime = self._runtime.get(self._tokens[self._at - 1].line, {})
        instances, note = fill(family, terms, runtime, is_whole=is_whole)
        return Entry(line, instances[0], alternatives=tuple(instances[1:]), note=note)
