"""What a tuning job is asked to do, and what it says while it runs."""

import re
from dataclasses import dataclass, field
from typing import Literal

from cktune.solver import InputError, Problem, Space, Target
from cktune.solver.errors import quoted
from cktune.solver.pins import Pins
from cktune.solver.targets import Chip

MOST_TRIALS = 2000
LONGEST_BUDGET = 30 * 24 * 3600
_UNITS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Of any job. A `None` leaves the choice to cktune."""

    target: Target | None = None
    family: str | None = None
    pins: Pins = field(default_factory=dict)
    backend: str | None = None
    trials: int | None = None
    budget_seconds: float | None = None
    stock: int | Literal["all"] | None = None
    flags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    problem: Problem

    def space(self, target: Target, chip: Chip | None = None) -> Space:
        return Space(self.problem, arch=target, family=self.family, pins=self.pins, chip=chip)


@dataclass(frozen=True)
class Progress:
    """`done` and `total` count shipped instances too; `trials` does not."""

    done: int
    total: int
    trials: int
    seconds: float
    best_ms: float | None
    stock_ms: float | None = None


def read_budget(text: str) -> float:
    """Seconds, from `90`, `90s`, `10m` or `1h30m`."""
    bare = text.lower().replace(" ", "")
    part = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(s|m|h|$)"
    seconds = 0.0
    if len(bare) < 50 and re.fullmatch(f"(?:{part})+", bare):
        seconds = sum(float(n) * _UNITS[unit or "s"] for n, unit in re.findall(part, bare))
    if not 0 < seconds <= LONGEST_BUDGET:
        raise InputError(f"a budget is like 90s, 10m or 1h30m, up to 720h, not {quoted(text)}")
    return seconds
