"""A workload: the distinct problems of a file, each with how often it occurs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TextIO

from cktune.solver.errors import InputError
from cktune.solver.problem import Problem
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


def read_workload(stream: TextIO, given: Given | None = None) -> Workload:
    return gather(read_lines(stream, given or Given()))


def gather(lines: Iterable[Line]) -> Workload:
    layers: dict[Problem, Layer] = {}
    weights: Counter[Problem] = Counter()
    first_lines: dict[str, int] = {}
    counts: Counter[str] = Counter()

    def refuse(number: int, reason: str) -> None:
        if reason not in first_lines and len(first_lines) >= _MOST_REASONS:
            reason = f"further reasons, past the first {_MOST_REASONS:,}"
        first_lines.setdefault(reason, number)
        counts[reason] += 1

    ignored = 0
    for number, readings, error, name in lines:
        if error:
            refuse(number, error)
        ignored += not (error or readings)
        for reading in readings:
            if reading.obstacle:
                refuse(number, reading.obstacle)
                continue
            problem = reading.shape
            weights[problem] += 1
            layer = layers.get(problem) or layers.setdefault(problem, Layer(problem, line=number))
            if name and name not in layer.names and len(layer.names) < _MOST_NAMES:
                layers[problem] = replace(layer, names=(*layer.names, name))
        if len(layers) > MOST_PROBLEMS:
            raise InputError(f"the file has more than {MOST_PROBLEMS:,} distinct problems")
    return Workload(
        tuple(replace(layer, weight=weights[problem]) for problem, layer in layers.items()),
        tuple(Refusal(line, reason, counts[reason]) for reason, line in first_lines.items()),
        ignored,
    )
