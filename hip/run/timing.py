"""Verifying and timing programs, inside the child process."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_void_p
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
_ENOUGH_MS = 1000  # of samples of one kernel; slow ones get fewer
_FEWEST_SAMPLES = 5


@dataclass(frozen=True)
class Passed:
    samples_ms: tuple[float, ...]
    nvidia: NvidiaResources | None
    error: float


@dataclass(frozen=True)
class _Launch:
    program: Program
    handle: c_void_p


def device_bytes(problem: Problem) -> int:
    return resident_bytes(problem) + _SCRATCH_BYTES


def write_cases(_: Session, problem: Problem, folder: Path) -> None:
    for name in CASES:
        Case.load(problem, name, folder)


def verify_and_time(
    session: Session, program: Program, problem: Problem, folder: Path, give_up_ms: float | None
) -> Passed | Failure:
    """Timing stops after one sample above `give_up_ms`. With None, nothing is timed."""
    tensors = Tensors.of(session, problem, folder)
    launch = _prepare(session, program, tensors)
    for case in CASES:  # these runs are also the warm-up
        tensors.load(case)
        _run(session, launch)
        if mismatch := tensors.mismatch(case, program.split, program.truncates):
            return Failure(Outcome.WRONG, mismatch)
    error = tensors.error(program.truncates)
    samples = () if give_up_ms is None else _sample(session, [launch], _SAMPLES, give_up_ms)[0]
    used = [facts for facts in map(session.bind, program.kernels) if facts.registers]
    return Passed(samples, max(used, key=lambda each: each.registers, default=None), error)


def compare(
    session: Session, programs: Sequence[Program], problem: Problem, folder: Path
) -> list[tuple[float, ...]]:
    """Time verified programs in turn, so that any drift of the clocks hits all alike."""
    tensors = Tensors.of(session, problem, folder)
    tensors.load("random")
    launches = [_prepare(session, program, tensors) for program in programs]
    for launch in launches:
        _run(session, launch)
    return _sample(session, launches, _ROUNDS, float("inf"))


def repeat(
    session: Session,
    program: Program,
    problem: Problem,
    folder: Path,
    case: str,
    counts: tuple[int, int],
) -> tuple[float, ...]:
    """`counts` are the runs that are not timed, and those that are."""
    tensors = Tensors.of(session, problem, folder)
    tensors.load(case)
    launch = _prepare(session, program, tensors)
    for _ in range(max(counts[0], 1)):
        _run(session, launch)
    return tuple(_time(session, launch) for _ in range(counts[1]))


def _run(session: Session, launch: _Launch) -> None:
    with _watched(launch):
        session.run(launch.handle)


@contextmanager
def _watched(launch: _Launch) -> Iterator[None]:
    """Ends the child if this one launch hangs, long before the whole task's alarm would."""
    left = signal.alarm(0)
    signal.alarm(min(launch.program.launch_seconds or left, left))
    try:
        yield
    finally:
        signal.alarm(left)


def _prepare(session: Session, program: Program, tensors: Tensors) -> _Launch:
    for kernel in program.kernels:
        session.bind(kernel)
    return _Launch(program, session.prepare(program, tensors.problem, tensors.pointers))


def _time(session: Session, launch: _Launch) -> float:
    if "scratch" not in session.kept:
        session.kept["scratch"] = session.allocate(_SCRATCH_BYTES)
    with _watched(launch):
        return session.time(launch.handle, session.kept["scratch"], _SCRATCH_BYTES)


def _sample(
    session: Session, launches: list[_Launch], rounds: int, give_up_ms: float
) -> list[tuple[float, ...]]:
    samples: list[list[float]] = [[] for _ in launches]
    # The GPU idled while the host checked its output, so one unrecorded run brings its clocks up.
    _time(session, launches[0])
    for done in range(1, rounds + 1):
        for launch, own in zip(launches, samples, strict=True):
            own.append(_time(session, launch))
        enough = done >= _FEWEST_SAMPLES and max(map(sum, samples)) > _ENOUGH_MS
        if enough or min(map(min, samples)) > give_up_ms:
            break
    return [tuple(own) for own in samples]
