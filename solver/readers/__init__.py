"""Problems, from the forms in which people have them. `files` and `workload` read whole files."""

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.problem import OPS, Problem
from cktune.solver.readers import lines, short
from cktune.solver.readers.lines import LONGEST_LINE
from cktune.solver.readers.reading import Reading

__all__ = ["LONGEST_LINE", "read_problem"]


def read_problem(text: str, *, op: str | None = None, epilogue: str | None = None) -> Problem:
    """Read a line of any tool that cktune knows, or the short form.

    `op` picks among the directions of a line that names several. The epilogue may also be a word
    in a trailing `#` comment.
    """
    if len(text) > LONGEST_LINE:
        raise InputError(f"a problem is one line of at most {LONGEST_LINE} characters")
    line, comment = lines.split_comment(text.removeprefix("\ufeff"))
    found = lines.find(" ".join(word for word in line.split() if word != "\\"))
    if not found:
        raise InputError(
            f"cannot read the problem {quoted(text)}: give a line of MIOpenDriver "
            '("convfp16 -n 1 -c 64 ..."), ckProfiler, hipblaslt-bench, rocblas-bench or TunableOp, '
            f'a MIOpen db key, or the short form ("{short.EXAMPLE}")'
        )
    reader, command = found
    reading = _pick(reader(lines.split_words(command)), op)
    return reading.with_epilogue(lines.read_comment(comment, epilogue)[1]).problem


def _pick(readings: list[Reading], op: str | None) -> Reading:
    if op is not None and op not in OPS:
        raise unknown("op", op, OPS)
    ops = ", ".join(reading.shape.op for reading in readings)
    wanted = [reading for reading in readings if op in (None, reading.shape.op)]
    if not wanted:
        raise InputError(f"the problem is {ops}, not {op}")
    if len(wanted) > 1:
        raise InputError(f"the line asks for several directions ({ops}); add -F 1 for forward")
    return wanted[0]
