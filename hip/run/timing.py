"""Verifying and timing programs, inside the child process."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cktune.hip.results import Failure, NvidiaResources, Outcome
from cktune.hip.run.device_tensors import Tensors, resident_bytes
from cktune.hip.run.hip_api import Program, Session
from cktune.hip.verify.cases import CASES, Case
from cktune.solver import Problem

TIMING_METHOD = "events-cold-2"  # a new method takes a new name, so that times never mix
_SCRATCH_BYTES = 512 * 2**20  # twice the largest last-level cache, MI300X's
_SAMPLES, _ROUNDS = 10, 30
_ENOUGH_MS = 1000  # once one kernel's samples add up to this, the timing ends
_FEWEST_SAMPLES = 5


@dataclass(frozen=True)
class Passed:
    samples_ms: tuple[float, ...]
    nvidia: NvidiaResources | None
    error: float


class _Launch:
    """A program, bound to a problem's tensors."""

    def __init__(self, session: Session, program: Program, tensors: Tensors) -> None:
        self._session, self._seconds = session, program.launch_seconds
        self.resources = [facts for facts in map(session.bind, program.kernels) if facts.registers]
        self._handle = session.prepare(program, tensors.problem, tensors.pointers)

    def run(self) -> None:
        with self._watched():
            self._session.run(self._handle)

    def time(self) -> float:
        """One sample, with cold caches."""
        kept = self._session.kept
        if "scratch" not in kept:
            kept["scratch"] = self._session.allocate(_SCRATCH_BYTES)
        with self._watched():
            return self._session.time(self._handle, kept["scratch"], _SCRATCH_BYTES)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Ends the child if this one launch hangs, long before the whole task's alarm would."""
        left = signal.alarm(0)
        signal.alarm(min(self._seconds or left, left))
        try:
            yield
        finally:
            signal.alarm(left)


def device_bytes(problem: Problem) -> int:
    return resident_bytes(problem) + _SCRATCH_BYTES


def write_cases(_: Session, problem: Problem, folder: Path) -> None:
    for name in CASES:
        Case.load(problem, name, folder)


def load(session: Session, problem: Problem, folder: Path) -> None:
    Tensors.of(session, problem, folder)


def verify_and_time(
    session: Session, program: Program, problem: Problem, folder: Path, give_up_ms: float | None
) -> Passed | Failure:
    """Timing stops if the first sample is above `give_up_ms`. With None, nothing is timed."""
    tensors = Tensors.of(session, problem, folder)
    launch, errors = _Launch(session, program, tensors), {}
    for case in CASES:  # these runs are also the warm-up
        tensors.load(case)
        launch.run()
        verdict = tensors.judge(case, program.rounded_shares, program.truncates)
        if isinstance(verdict, str):
            return Failure(Outcome.WRONG, verdict)
        errors[case] = verdict
    samples = () if give_up_ms is None else _sample([launch], _SAMPLES, give_up_ms)[0]
    resources = max(launch.resources, key=lambda x: x.registers, default=None)
    return Passed(samples, resources, errors["random"])


def compare(
    session: Session, programs: Sequence[Program], problem: Problem, folder: Path
) -> list[tuple[float, ...]]:
    """Time verified programs in turn, so that any drift of the clocks hits all alike."""
    tensors = Tensors.of(session, problem, folder)
    tensors.load("random")
    launches = [_Launch(session, program, tensors) for program in programs]
    for launch in launches:
        launch.run()
    return _sample(launches, _ROUNDS, float("inf"))


def repeat(
    session: Session,
    program: Program,
    problem: Problem,
    folder: Path,
    case: str,
    counts: tuple[int, int],
) -> tuple[float, ...]:
    """`counts` are the numbers of warm-up runs and of timed runs."""
    tensors = Tensors.of(session, problem, folder)
    tensors.load(case)
    launch = _Launch(session, program, tensors)
    for _ in range(max(counts[0], 1)):
        launch.run()
    return tuple(launch.time() for _ in range(counts[1]))


def _sample(launches: list[_Launch], rounds: int, give_up_ms: float) -> list[tuple[float, ...]]:
    samples: list[list[float]] = [[] for _ in launches]
    # The GPU idled while the host checked its output, so one unrecorded run brings its clocks up.
    launches[0].time()
    for done in range(1, rounds + 1):
        for launch, own in zip(launches, samples, strict=True):
            own.append(launch.time())
        enough = done >= _FEWEST_SAMPLES and max(map(sum, samples)) > _ENOUGH_MS
        if enough or min(map(min, samples)) > give_up_ms:
            break
    return [tuple(own) for own in samples]
