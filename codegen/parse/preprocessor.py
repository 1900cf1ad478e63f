"""A text and its local includes as one translation unit, in which every character keeps its place.

cktune does not know the options of the user's build. So a branch of `#if` that depends on a macro
from elsewhere is read too, as an *optional* branch.
"""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from cktune.codegen.parse.entry import LONGEST_TEXT
from cktune.codegen.parse.expressions import literal_value, parse
from cktune.solver.errors import InputError

MOST_INCLUDES = 200
_OFF = -1  # in place of a branch's number
_BLOCK_COMMENT = r"/\*.*?(?:\*/|\Z)"
_NOT_CODE = re.compile(
    rf"""//[^\n]* | {_BLOCK_COMMENT} | ```[^\n]* | \\(?=\r?\n) | '\\?"' | \ufeff
       | R"(?P<mark>\w{{0,16}})\(.*?(?:\)(?P=mark)"|\Z) | "(?:[^"\\\n]++|\\.)*+"?
       | \#(?:[^\n\\/]++|\\\r?\n|//[^\n]*|{_BLOCK_COMMENT}|[\\/])*+""",
    re.VERBOSE | re.DOTALL,
)
_DIRECTIVE = re.compile(r"#\s*(\w*)\s*(.*)", re.DOTALL)
_IN_DIRECTIVE = re.compile(rf"//[^\n]*|{_BLOCK_COMMENT}|\\\r?\n", re.DOTALL)
_MACRO = re.compile(r"defined\s*\(\s*(\w+)\s*\)|defined\s+(\w+)|\b(?!true\b|false\b)([A-Za-z_]\w*)")


class Macro(NamedTuple):
    name: str
    position: int
    body: str  # with its parameters, if it has any


@dataclass
class _Conditional:
    outer: int  # the branch around it
    is_taken: bool = False  # an earlier branch is, in a build that defines no macro
    is_settled: bool = False  # and in every other build


class Unit:
    """`text` is as the user wrote it. `code` is as long, but blank wherever the compiler sees no
    code, and has `~` in strings. `usual_code` is also blank in the optional branches.

    Only with the `path` of the text are includes followed."""

    def __init__(self, text: str, path: Path | None) -> None:
        self.macros: list[Macro] = []
        self._pieces: list[tuple[str, str, str]] = []
        self._length = self._read = 0
        self._files: list[tuple[int, str, int]] = []  # from where, which file and which line
        self._branches = [(0, 0)]  # from where, and which optional branch; 0 is none
        self._defined: dict[str, str] = {}
        self._included = {path.resolve()} if path else set()
        self._add_file(text, path, "")
        self.text, self.code, self.usual_code = map("".join, zip(*self._pieces, strict=True))

    def branch(self, position: int) -> int:
        return self._branches[bisect_right(self._branches, position, key=itemgetter(0)) - 1][1]

    def locate(self, position: int) -> tuple[str, int, int]:
        """The included file if it is one, the line and the column."""
        start, file, line = self._files[bisect_right(self._files, position, key=itemgetter(0)) - 1]
        breaks = bisect_left(self._breaks, position)
        column = position - self._breaks[breaks - 1]
        return file, line + breaks - bisect_left(self._breaks, start), column

    def line_around(self, position: int) -> tuple[int, int]:
        after = bisect_left(self._breaks, position)
        return self._breaks[after - 1] + 1, self._breaks[after]

    @cached_property
    def _breaks(self) -> list[int]:
        return [-1, *(match.start() for match in re.finditer("\n", self.text)), len(self.text)]

    def _add(self, text: str, code: str | None) -> None:
        branch, blank = self._branches[-1][1], " " * len(text)
        code = blank if code is None or branch == _OFF else code
        self._pieces.append((text, code, blank if branch else code))
        self._length += len(text)

    def _add_file(self, text: str, path: Path | None, name: str) -> None:
        if "\0" in text:
            what = name or "the input"
            raise InputError(f"{what} has NUL bytes, as UTF-16 has; save it as UTF-8")
        self._read += len(text)
        if self._read > LONGEST_TEXT:
            what = "the text with its includes" if name else "the text"
            raise InputError(f"{what} is longer than the limit of {LONGEST_TEXT:,} characters")
        self._files.append((self._length, name, 1))
        conditionals: list[_Conditional] = []
        done, line, counted = 0, 1, 0
        for match in _NOT_CODE.finditer(text):
            self._add(text[done : match.start()], text[done : match.start()])
            found, done = match[0], match.end()
            self._add(
                found, f'"{"~" * (len(found) - 2)}"'[: len(found)] if found[0] in "R\"'" else None
            )
            if found[0] != "#" or not (
                directive := _DIRECTIVE.match(_IN_DIRECTIVE.sub(" ", found))
            ):
                continue
            word, rest = directive[1], directive[2].strip()
            if word != "include":
                self._obey(word, rest, conditionals, self._length - len(found))
            elif path and self._branches[-1][1] != _OFF and self._include(path.parent, rest):
                line, counted = line + text.count("\n", counted, done), done
                self._files.append((self._length, name, line))
        self._add(text[done:], text[done:])
        if conditionals:
            self._branches.append((self._length, conditionals[0].outer))

    def _include(self, folder: Path, argument: str) -> bool:
        """Each file is read once. One that is not beside its includer is a library's."""
        if not (named := re.fullmatch(r'"([^"\0]{1,255})"', argument)):
            return False
        path = folder / named[1]
        try:
            if not path.is_file() or path.resolve() in self._included:
                return False
            with path.open(encoding="utf-8-sig", errors="replace") as stream:
                text = stream.read(LONGEST_TEXT + 1)
        except OSError as error:
            raise InputError(f"cannot read the include {path}: {error.strerror}") from None
        if len(self._included) > MOST_INCLUDES:
            raise InputError(f"the text has more than the limit of {MOST_INCLUDES} local includes")
        self._included.add(path.resolve())
        self._add("\n", "\n")
        self._add_file(text + "\n", path, str(path))
        return True

    def _obey(self, word: str, rest: str, conditionals: list[_Conditional], position: int) -> None:
        branch = self._branches[-1][1]
        if word in ("if", "ifdef", "ifndef"):
            conditionals.append(_Conditional(branch))
        if word == "define" and branch != _OFF and (macro := re.match(r"(\w+)(.*)", rest, re.S)):
            self.macros.append(Macro(macro[1], position, macro[2]))
            if not branch:
                self._defined[macro[1]] = macro[2]
        elif word == "undef" and not branch:
            self._defined.pop(rest, None)
        elif word == "endif" and conditionals:
            self._branches.append((self._length, conditionals.pop().outer))
        elif word in ("if", "ifdef", "ifndef", "elif", "else") and conditionals:
            tests = {"ifdef": f"defined {rest}", "ifndef": f"!defined {rest}", "else": "1"}
            self._branches.append(
                (self._length, self._enter(conditionals[-1], tests.get(word, rest)))
            )

    def _enter(self, conditional: _Conditional, test: str) -> int:
        """The number of the branch that `test` opens."""
        names = [next(filter(None, groups)) for groups in _MACRO.findall(test)]
        is_certain = all(name in self._defined for name in names)

        def value(match: re.Match[str]) -> str:
            if match[3]:
                return f"({self._defined.get(match[3], '0')[:100]})"
            return str(int((match[1] or match[2]) in self._defined))

        try:
            holds = bool(literal_value(parse(_MACRO.sub(value, test))))
        except InputError:
            holds = is_certain = False
        if conditional.outer == _OFF or conditional.is_settled or (is_certain and not holds):
            return _OFF
        is_usual = holds and not conditional.is_taken
        conditional.is_taken |= holds
        conditional.is_settled = holds and is_certain
        return conditional.outer if is_usual else len(self._branches)
