"""A tuning job's request, and its progress."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from cktune.codegen.aiter.tuned import Tuned
from cktune.codegen.miopen import MiopenDbs, MiopenResult
from cktune.hip.results import Backend
from cktune.solver import (
    CktuneError,
    ConflictError,
    Family,
    InputError,
    Instance,
    NotFoundError,
    Problem,
    Space,
    Target,
)
from cktune.solver.consumers import checked_consumer
from cktune.solver.engine.nearest_pins import offering_nearest_pins
from cktune.solver.engine.pins import Pins
from cktune.solver.errors import quoted, unknown
from cktune.solver.model.accuracy import checked_max_error
from cktune.solver.readers.workload import Layer, Refusal, Workload

MOST_TRIALS = 2000
MOST_LAYERS = 2000
LONGEST_BUDGET = 30 * 24 * 3600
# The back ends that a user can name. The emulator is reached as `rocm`.
BACKEND_NAMES = tuple(each.value for each in Backend if each is not Backend.EMULATOR)
SAMPLERS = ("gp", "tpe", "random")  # the first is the default
_UNITS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True, kw_only=True)
class Request:
    """`trials` and `pick` count rows. A `None` leaves the choice to cktune.

    With a `consumer`, the job tries only what that program can build. The stock instances are then
    the consumer's own, and `pick` counts only the rows that the job adds to those.
    """

    workload: Workload
    target: Target | None = None
    family: str | None = None
    pins: Pins = field(default_factory=dict)
    backend: str | None = None
    trials: int | None = None
    budget_seconds: float | None = None
    stock: int | Literal["all"] | None = None
    max_error: float | None = None
    sampler: str | None = None
    flags: tuple[str, ...] = ()
    pick: int | None = None
    baseline: tuple[Instance, ...] | Tuned | MiopenDbs = ()
    consumer: str | None = None

    def __post_init__(self) -> None:
        checked_max_error(self.max_error)
        checked_consumer(self.consumer)
        if self.sampler not in (None, *SAMPLERS):
            raise unknown("sampler", str(self.sampler), SAMPLERS)
        if (count := len(self.workload.layers)) > MOST_LAYERS:
            raise InputError(
                f"the workload has {count:,} distinct problems; a job takes up to {MOST_LAYERS:,}"
            )

    @classmethod
    def of(cls, *problems: Problem, **options: Any) -> "Request":
        return cls(workload=Workload.of_line(problems), **options)

    @property
    def ops(self) -> set[str]:
        return {layer.problem.op for layer in self.workload.layers}

    def space(self, problem: Problem, target: Target, **more: Any) -> Space:
        narrowing: dict[str, Any] = {"family": self.family, "pins": self.pins}
        narrowing |= {"max_error": self.max_error, "consumer": self.consumer}
        return Space(problem, arch=target, **narrowing, **more)

    def baseline_for(
        self, problem: Problem, stock: Callable[[Family, Problem], Iterable[Instance]]
    ) -> Sequence[Instance]:
        baseline = self.baseline
        if isinstance(baseline, MiopenDbs):
            return baseline.instances(problem, stock)
        return baseline.instances(problem) if isinstance(baseline, Tuned) else baseline

    def miopen_result(self, problem: Problem) -> MiopenResult | None:
        return self.baseline.result(problem) if isinstance(self.baseline, MiopenDbs) else None

    def check(self, target: Target) -> None:
        """Raise now, before any compiler runs, if no layer can be tuned."""
        with offering_nearest_pins():
            self.sift(lambda problem: self.space(problem, target), first_only=True)

    def sift(
        self, open_space: Callable[[Problem], Space], *, first_only: bool = False
    ) -> tuple[dict[Layer, Space], list[Refusal]]:
        """The layers that have a space, and why the others have none."""
        spaces: dict[Layer, Space] = {}
        errors: dict[Layer, CktuneError] = {}
        advised: dict[str, ConflictError] = {}
        for layer in self.workload.layers:
            try:
                spaces[layer] = open_space(layer.problem)
            except ConflictError as error:  # layers with one cause share one search
                if str(error) not in advised:
                    advised[str(error)] = error.with_alternatives()
                errors[layer] = advised[str(error)]
            except CktuneError as error:
                errors[layer] = error
            if spaces and first_only:
                break
        refusals = [Refusal(x.line, str(error), x.weight) for x, error in errors.items()]
        refusals = merged([*self.workload.refusals, *refusals])
        if spaces:
            return spaces, refusals
        # One cause for all, such as a misspelt pin, keeps its own kind of error.
        if len(set(map(str, errors.values()))) == 1 and not self.workload.refusals:
            raise next(iter(errors.values()))
        raise NotFoundError("\n".join(["no problem can be tuned", *map(str, refusals)]))


def merged(refusals: Iterable[Refusal]) -> list[Refusal]:
    """One refusal for each reason, in the order of the file."""
    by_reason: dict[str, Refusal] = {}
    for refusal in sorted(refusals):
        first = by_reason.get(refusal.reason, Refusal(refusal.line, refusal.reason, 0))
        by_reason[refusal.reason] = Refusal(first.line, first.reason, first.count + refusal.count)
    return list(by_reason.values())


@dataclass(frozen=True)
class Progress:
    """`done` and `total` count measurements, stock instances included. `trials` counts rows."""

    phase: str
    done: int
    total: int
    trials: int
    seconds: float
    best_ms: float | None = None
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
