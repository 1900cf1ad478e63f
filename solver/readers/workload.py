"""A workload: the distinct problems of a file, each with how often it occurs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TextIO

from cktune.solver.errors import InputError
from cktune.solver.model.problem import Problem
from cktune.solver.readers.files import Given, Line, read_lines

MOST_PROBLEMS = 200_000
_MOST_REASONS = 1000
_MOST_NAMES = 8


@dataclass(frozen=True)
class Layer:
    """`line` is the first that has the problem, and `names` come from comments."""

    problem: Problem
    weight: int = 1
    line: int = 0
    names: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return ", ".join(self.names) or f"line {self.line}"


@dataclass(frozen=True, order=True)
class Refusal:
    """`count` lines, from `line` on, that cannot be read or tuned for one reason."""

    line: int
    reason: str
    count: int = 1

    def __str__(self) -> str:
        more = f" and {self.count - 1:,} more" if self.count > 1 else ""
        return f"line {self.line}{more}: {self.reason}"


@dataclass(frozen=True)
class Workload:
    layers: tuple[Layer, ...]
    refusals: tuple[Refusal, ...] = ()
    ignored: int = 0  # titles, headers and unrelated output

    @classmethod
    def of_line(cls, problems: Iterable[Problem]) -> "Workload":
        return cls(tuple(Layer(problem, line=1) for problem in problems))


def read_workload(stream: TextIO, given: Given | None = None) -> Workload:
    return gather(read_lines(stream, given or Given()))


@dataclass
class _Tally:
    line: int
    count: int = 0
    names: tuple[str, ...] = ()


def gather(lines: Iterable[Line]) -> Workload:
    problems: dict[Problem, _Tally] = {}
    reasons: dict[str, _Tally] = {}

    def refuse(number: int, reason: str) -> None:
        if reason not in reasons and len(reasons) >= _MOST_REASONS:
            reason = f"further reasons, past the first {_MOST_REASONS:,}"
        reasons.setdefault(reason, _Tally(number)).count += 1

    ignored = 0
    for number, readings, error, name in lines:
        if error:
            refuse(number, error)
        ignored += not (error or readings)
        for reading in readings:
            if reading.obstacle:
                refuse(number, reading.obstacle)
                continue
            tally = problems.get(reading.shape) or problems.setdefault(
                reading.shape, _Tally(number)
            )
            tally.count += 1
            if name and name not in tally.names and len(tally.names) < _MOST_NAMES:
                tally.names += (name,)
        if len(problems) > MOST_PROBLEMS:
            raise InputError(f"the file has more than {MOST_PROBLEMS:,} distinct problems")
    return Workload(
        tuple(Layer(problem, x.count, x.line, x.names) for problem, x in problems.items()),
        tuple(Refusal(x.line, reason, x.count) for reason, x in reasons.items()),
        ignored,
    )
