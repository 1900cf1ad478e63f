"""What ckProfiler does, on a tuned instance: search, then run the winner as the command asks."""

from dataclasses import dataclass, replace
from statistics import mean
from typing import cast

from cktune.hip.outcomes import Failure, Measurement, Outcome
from cktune.hip.settings import BuildSettings
from cktune.service import benches
from cktune.service.answer import Answer
from cktune.service.request import Progress, Request
from cktune.service.store import Store
from cktune.service.tuner import Listener, Tuner
from cktune.solver import CktuneError, InputError, NotFoundError, Target
from cktune.solver.readers.ckprofiler import Command

MOST_RUNS = 10_000
_CASES = {0: "zeros", 1: "integers"}  # by `init`; ckProfiler takes any other as decimals


@dataclass(frozen=True)
class Profile:
    answer: Answer
    wrong: int  # instances that failed verification
    time_ms: float | None  # None where there is no GPU
    method: str


def runs(command: Command) -> tuple[int, int]:
    """How many to warm up, and how many to time. The defaults are ckProfiler's."""
    warmup = 1 if command.warmup is None else command.warmup
    repeat = command.iterations
    if repeat is None:
        repeat = command.time if command.time > 1 else 10
    if not (0 <= warmup <= MOST_RUNS and 1 <= repeat <= MOST_RUNS):
        raise InputError(f"warm-up runs are from 0, and timed runs from 1, to {MOST_RUNS:,}")
    return warmup, repeat


def profile(
    command: Command, request: Request, store: Store, settings: BuildSettings, listener: Listener
) -> Profile | None:
    """None if it was interrupted."""
    warmup, repeat = runs(command)
    if request.target:
        request.space(request.target)  # fails before anything is downloaded
    outcomes: list[Outcome] = []

    def count(progress: Progress, measurement: Measurement | None) -> None:
        outcomes.extend([measurement.outcome] if measurement else [])
        listener(progress, measurement)

    with benches.LocalBench.open(
        request.target, request.backend, flags=request.flags, settings=settings, processes=None
    ) as bench:
        request = _with_split(request, command.reading.split_k or 0, bench.device.target)
        local = cast(benches.LocalBench, bench)
        result = Tuner(request, store, local, settings.compilers, count).run()
        if result.interrupted or result.answer is None:
            return None
        answer, wrong = result.answer, outcomes.count(Outcome.WRONG)
        if not (bench.is_timed and command.time):
            return Profile(answer, wrong, answer.best.time_ms, "The time is that of the search.")
        case = _CASES.get(command.init, "random")
        (build,) = bench.builder.build([answer.best.instance])
        plan = build if isinstance(build, Failure) else bench.plan(build, request.problem)
        samples = plan if isinstance(plan, Failure) else bench.repeat(plan, case, warmup, repeat)
    if isinstance(samples, Failure):
        raise NotFoundError(f"the winner did not run again: {samples.message}")
    method = f"The mean of {repeat} runs after {warmup} to warm up, on {case}, with cold caches."
    return Profile(answer, wrong, mean(samples), method)


def _with_split(request: Request, split: int, target: Target) -> Request:
    """A positive split of K is pinned. The families that cannot split K still serve for 1."""
    if split < 1:
        return request
    pinned = replace(request, pins={"KBatch": split, **request.pins})
    try:
        pinned.space(target)
    except CktuneError:
        if split == 1:
            return request
        raise
    return pinned
