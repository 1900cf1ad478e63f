"""A use of a template, cut into its arguments.

A pasted row is seldom whole C++, so the arguments are cut apart by their brackets and then parsed
one at a time. CK's tables repeat the same few arguments, each of which is parsed only once.
"""

import re
from typing import NamedTuple

from cktune.codegen.parse.preprocessor import Unit
from cktune.solver.errors import InputError

LONGEST_USE = 2**16  # characters, with its comments
_MARK = re.compile(
    r"""(?P<argument> \s*+ (?P<simple> \w++ (?:<[\d,\s]*+>)? ) \s*+ , )
      | (?P<other> [\w\s]++ | << | <= | >=(?!=) | -> | (?<=\s)<(?=\s[^,<>?]{0,200}\?) )
      | [<>(){},;]""",
    re.VERBOSE,
)
_QUALIFIERS = re.compile(r"(?:::)?(?:\w++::)*+$")


class Argument(NamedTuple):
    text: str  # without comments
    start: int
    end: int


class Use(NamedTuple):
    start: int  # of the template's name, with its namespaces
    end: int
    arguments: list[Argument]


def qualified_start(unit: Unit, name: int) -> int:
    if not unit.code.endswith("::", 0, name):
        return name
    found = _QUALIFIERS.search(unit.code, max(name - 100, 0), name)
    return found.start() if found else name


def cut(unit: Unit, name: int, opening: int, limit: int) -> Use:
    """The arguments after the `<` or `:` at `opening`. They end before `limit`: at the closing
    bracket, or after a colon with the line."""
    code = unit.code if unit.branch(name) else unit.usual_code
    is_row, is_long = code[opening] == ":", limit - opening > LONGEST_USE
    limit = min(limit, opening + LONGEST_USE, unit.line_around(opening)[1] if is_row else limit)
    arguments: list[Argument] = []
    start, angles, parentheses = opening + 1, 0, 0

    def take(end: int, *, is_last: bool = False) -> None:
        text = code[start:end].lstrip()
        first, text = end - len(text), text.rstrip()
        if text or not is_last or (arguments and not is_row):
            arguments.append(Argument(" ".join(text.split()), first, first + len(text)))

    for match in _MARK.finditer(code, start, limit):
        if match.lastgroup == "other":
            continue
        mark = match[0][-1]
        if mark == ";":
            limit, is_long = match.start(), False
            break
        if mark in "({})":
            parentheses += 1 if mark in "({" else -1
        elif parentheses:
            continue
        elif mark == "," and not angles:
            if match["simple"] and match.start() == start:  # as nearly all are
                arguments.append(Argument(match["simple"], *match.span("simple")))
            else:
                take(match.end() - 1)
            start = match.end()
        elif mark == ">" and not angles and not is_row:
            take(match.start(), is_last=True)
            return Use(qualified_start(unit, name), match.end(), arguments)
        elif mark != ",":
            angles += 1 if mark == "<" else -1
    if is_row:
        take(limit, is_last=True)
        return Use(name, arguments[-1].end if arguments else start, arguments)
    _, line, column = unit.locate(opening)
    within = f" within {LONGEST_USE:,} characters" if is_long else ""
    raise InputError(f"line {line}, column {column}: this '<' has no closing '>'{within}")
