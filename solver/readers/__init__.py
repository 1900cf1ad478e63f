"""Problems, from the forms in which people have them. `files` and `workload` read whole files."""

import re
from itertools import chain

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.problem import Problem
from cktune.solver.ops import OPS
from cktune.solver.ops.conv.short_form import EXAMPLE
from cktune.solver.readers import comments, detect
from cktune.solver.readers.detect import LONGEST_LINE
from cktune.solver.readers.given import Given
from cktune.solver.readers.parsed import with_epilogue

__all__ = ["EXAMPLE", "LONGEST_LINE", "command_lines", "read_directions", "read_problem"]

_PROGRAM_ALONE = re.compile(r"""[A-Za-z][\w.-]*["'\s\\]*""")


def read_problem(text: str, *, op: str | None = None, epilogue: str | None = None) -> Problem:
    """Read a line of any tool that cktune knows, or the short form.

    `op` picks among the directions of a line that names several. The epilogue may also end a
    trailing `#` comment.
    """
    if op is not None and op not in OPS:
        raise unknown("op", op, OPS)
    commands = _read_commands(text, epilogue)
    if len(commands) > 1:
        raise InputError(f"the line holds {len(commands)} commands; give one of them")
    problems = commands[0]
    ops = ", ".join(problem.op for problem in problems)
    wanted = [problem for problem in problems if op in (None, problem.op)]
    if not wanted:
        raise InputError(f"the problem is {ops}, not {op}")
    if len(wanted) > 1:
        raise InputError(
            f"the line asks for several directions ({ops}); add -F 1 for forward, -F 2 for "
            "backward data or -F 4 for backward weight"
        )
    return wanted[0]


def read_directions(text: str, *, epilogue: str | None = None) -> list[Problem]:
    """Every distinct problem of one line. A command of MIOpenDriver may have three."""
    return list(dict.fromkeys(chain.from_iterable(_read_commands(text, epilogue))))


def command_lines(text: str) -> list[str]:
    """The lines of a text that hold a problem. A program's name alone is none."""
    commands = map(detect.from_first_command, text.splitlines())
    return [each for each in commands if each and not _PROGRAM_ALONE.fullmatch(each)]


def _read_commands(text: str, epilogue: str | None) -> list[list[Problem]]:
    if len(text) > LONGEST_LINE:
        raise InputError(f"a problem is one line of at most {LONGEST_LINE} characters")
    if (count := len(command_lines(text))) > 1:  # joined, a comment would hide the later ones
        raise InputError(f"the text has {count} lines with a problem; give one, or a workload")
    line = " ".join(word for word in text.removeprefix("\ufeff").split() if word != "\\")
    commands, comment = detect.split(detect.from_first_command(line))
    if not commands and line.partition(" ")[0].lower() in OPS:  # its reader says what is missing
        line, comment = comments.split_comment(line)
        commands = [detect.Command(detect.read_short_form, line)]
    if not commands:
        raise InputError(
            f"cannot read the problem {quoted(text)}: give a line of MIOpenDriver "
            '("convfp16 -n 1 -c 64 ..."), ckProfiler, hipblaslt-bench, rocblas-bench or TunableOp, '
            f'a MIOpen db key, or the short form ("{EXAMPLE}")'
        )
    # The comment is about the last command.
    epilogues = [epilogue] * (len(commands) - 1) + [comments.read_comment(comment, epilogue)[1]]
    return [
        [each.problem for each in with_epilogue(reader(part, Given()), own)]
        for (reader, part), own in zip(commands, epilogues, strict=True)
    ]
