"""Problems, from the one-line forms in which people have them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.problem import EPILOGUES, OPS, Problem
from cktune.solver.readers import miopen, short

LONGEST_LINE = 10_000


def read_problem(text: str, *, op: str | None = None, epilogue: str | None = None) -> Problem:
    """Read a MIOpenDriver line or the short form.

    `op` picks among the directions of a line that names several. The epilogue may also be a word
    in a trailing `#` comment.
    """
    if len(text) > LONGEST_LINE:
        raise InputError(f"a problem is one line of at most {LONGEST_LINE} characters")
    # A lone # or one before a letter starts a comment; "-#" is a flag of MIOpenDriver.
    line, *comment = re.split(r"(?:^|\s)#", text, maxsplit=1)
    words = [word for word in line.split() if word != "\\"]
    problems: Sequence[Problem]
    if short.recognises(words):
        problems = [short.read(words)]
    elif miopen.recognises(words):
        problems = miopen.read(words)
    else:
        raise InputError(
            f"cannot read the problem {quoted(text)}: give a MIOpenDriver line "
            f'("convfp16 -n 1 -c 64 ...") or the short form ("{short.EXAMPLE}")'
        )
    problem = _pick(problems, op)
    named = {word for word in re.findall(r"\w+", "".join(comment).lower()) if word in EPILOGUES}
    if epilogue is not None:
        named.add(epilogue)
    if problem.epilogue != "none":
        named.add(problem.epilogue)
    if len(named) > 1:
        raise InputError("the problem is given two epilogues: " + " and ".join(sorted(named)))
    return replace(problem, epilogue=named.pop()) if named else problem


def _pick(problems: Sequence[Problem], op: str | None) -> Problem:
    if op is not None and op not in OPS:
        raise unknown("op", op, OPS)
    ops = ", ".join(problem.op for problem in problems)
    wanted = [problem for problem in problems if op in (None, problem.op)]
    if not wanted:
        raise InputError(f"the problem is {ops}, not {op}")
    if len(wanted) > 1:
        raise InputError(f"the line asks for several directions ({ops}); add -F 1 for forward")
    return wanted[0]
