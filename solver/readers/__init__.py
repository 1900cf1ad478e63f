"""Problems, from the forms in which people have them. `files` and `workload` read whole files."""

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.problem import Problem
from cktune.solver.ops import OPS
from cktune.solver.ops.conv.short_form import EXAMPLE
from cktune.solver.readers import detect
from cktune.solver.readers.detect import LONGEST_LINE
from cktune.solver.readers.parsed import with_epilogue

__all__ = ["EXAMPLE", "LONGEST_LINE", "read_directions", "read_problem"]


def read_problem(text: str, *, op: str | None = None, epilogue: str | None = None) -> Problem:
    """Read a line of any tool that cktune knows, or the short form.

    `op` picks among the directions of a line that names several. The epilogue may also be a word
    in a trailing `#` comment.
    """
    if op is not None and op not in OPS:
        raise unknown("op", op, OPS)
    problems = read_directions(text, epilogue=epilogue)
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
    """Every problem of one line. MIOpenDriver's may have three."""
    if len(text) > LONGEST_LINE:
        raise InputError(f"a problem is one line of at most {LONGEST_LINE} characters")
    line, comment = detect.split_comment(text.removeprefix("\ufeff"))
    found = detect.find(" ".join(word for word in line.split() if word != "\\"))
    if not found:
        raise InputError(
            f"cannot read the problem {quoted(text)}: give a line of MIOpenDriver "
            '("convfp16 -n 1 -c 64 ..."), ckProfiler, hipblaslt-bench, rocblas-bench or TunableOp, '
            f'a MIOpen db key, or the short form ("{EXAMPLE}")'
        )
    reader, command = found
    readings = reader(detect.split_words(command))
    epilogue = detect.read_comment(comment, epilogue)[1]
    return [reading.problem for reading in with_epilogue(readings, epilogue)]
