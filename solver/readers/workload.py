"""A workload: the distinct problems of a file, each with how often it occurs."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TextIO

from cktune.solver.errors import InputError
from cktune.solver.model.problem import Problem
from cktune.solver.readers.files import Given, Line, read_lines
from cktune.solver.readers.parsed import ParsedLine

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
    """`count` lines, from `line` on, that cannot be read or tuned for one reason, or that
    were read on one assumption."""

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
    notes: tuple[Refusal, ...] = ()

    @property
    def problems(self) -> list[Problem]:
        return [layer.problem for layer in self.layers]

    @classmethod
    def of_line(cls, problems: Iterable[Problem]) -> "Workload":
        return cls(tuple(Layer(problem, line=1) for problem in problems))


def read_workload(stream: TextIO, given: Given | None = None) -> Workload:
    return gather(read_lines(stream, given or Given()))


@dataclass
class _Tally:
    line: int = 0
    calls: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))  # by `log`
    names: tuple[str, ...] = ()

    @property
    def weight(self) -> int:
        """A trace, a bench log and a profile of one run record the same calls."""
        logged = max((count for log, count in self.calls.items() if log), default=0)
        return max(self.calls[""] + logged, 1)


class _Reasons:
    def __init__(self) -> None:
        self._first_lines: dict[str, int] = {}
        self._counts: Counter[str] = Counter()

    def add(self, number: int, reason: str) -> None:
        if reason not in self._counts and len(self._counts) >= _MOST_REASONS:
            reason = f"further reasons, past the first {_MOST_REASONS:,}"
        self._first_lines.setdefault(reason, number)
        self._counts[reason] += 1

    def listed(self) -> tuple[Refusal, ...]:
        return tuple(Refusal(line, x, self._counts[x]) for x, line in self._first_lines.items())


def gather(lines: Iterable[Line]) -> Workload:
    problems: defaultdict[Problem, _Tally] = defaultdict(_Tally)
    refusals, notes, ignored = _Reasons(), _Reasons(), 0

    @lru_cache(maxsize=2**15)
    def tally_of(reading: ParsedLine) -> _Tally:
        """A repeated line is the same object, which is quicker to find than an equal problem."""
        return problems[reading.shape]

    for number, readings, error, name in lines:
        if error:
            refusals.add(number, error)
        ignored += not (error or readings)
        for reading in readings:
            if reading.obstacle:
                refusals.add(number, reading.obstacle)
                continue
            tally = tally_of(reading)
            tally.line = tally.line or number
            tally.calls[reading.log] += reading.calls
            for note in reading.notes:
                notes.add(number, note)
            if name and name not in tally.names and len(tally.names) < _MOST_NAMES:
                tally.names += (name,)
        if len(problems) > MOST_PROBLEMS:
            raise InputError(f"the file has more than {MOST_PROBLEMS:,} distinct problems")
    layers = tuple(Layer(problem, x.weight, x.line, x.names) for problem, x in problems.items())
    return Workload(layers, refusals.listed(), ignored, notes.listed())
