"""What ckProfiler does, on a tuned instance: search, then run the winner as the command asks."""

from dataclasses import dataclass, replace
from statistics import mean

from cktune.hip.results import Failure, Measurement, Outcome
from cktune.hip.settings import BuildSettings
from cktune.service.answer import Answer
from cktune.service.request import Progress, Request
from cktune.service.store.store import Store
from cktune.service.tuning.executors import open_local
from cktune.service.tuning.tuner import Listener, Tuner
from cktune.solver import CktuneError, InputError, NotFoundError, Target
from cktune.solver.readers.tools.ckprofiler import Command

MOST_RUNS = 10_000
_CASES = {0: "zeros", 1: "integers"}  # by `init`; ckProfiler takes any other as decimals


@dataclass(frozen=True)
class Profile:
    answer: Answer
    wrong: int  # instances that failed verification
    time_ms: float | None  # None where there is no GPU
    method: str


def runs(command: Command) -> tuple[int, int]:
    """The numbers of warm-up runs and of timed runs. The defaults are ckProfiler's."""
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
    """None if the search was interrupted."""
    warmup, repeat = runs(command)
    if request.target:
        request.check(request.target)  # fails before anything is downloaded
    outcomes: list[Outcome] = []

    def count(progress: Progress, measurement: Measurement | None) -> None:
        outcomes.extend([measurement.outcome] if measurement else [])
        listener(progress, measurement)

    with open_local(request, settings) as executor:
        request = _with_split(request, command.reading.split_k or 0, executor.device.target)
        report = Tuner(request, store, executor, settings.compilers, count).run()
        if report.interrupted:
            return None
        answer, wrong = report.layers[0].answer, outcomes.count(Outcome.WRONG)
        if not (executor.device.is_timed and command.time):
            return Profile(answer, wrong, answer.best.time_ms, "The time is that of the search.")
        case = _CASES.get(command.init, "random")
        (build,) = executor.build([answer.best.instance], problems=[answer.problem])
        plan = build if isinstance(build, Failure) else executor.plan(build, answer.problem)
        samples = plan if isinstance(plan, Failure) else executor.repeat(plan, case, warmup, repeat)
    if isinstance(samples, Failure):
        failed = Measurement.failed(answer.best.instance, samples)
        store.record(answer.problem, answer.environment, failed)
        raise NotFoundError(f"the winner did not run again: {samples.message}")
    method = f"The mean of {repeat} runs after {warmup} to warm up, on {case}, with cold caches."
    return Profile(answer, wrong, mean(samples), method)


def _with_split(request: Request, split: int, target: Target) -> Request:
    """A positive split of K is pinned. The families that cannot split K still serve for 1."""
    if split < 1:
        return request
    pinned = replace(request, pins={"KBatch": split, **request.pins})
    try:
        pinned.check(target)
    except CktuneError:
        if split == 1:
            return request
        raise
    return pinned
