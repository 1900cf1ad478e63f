"""Verifying and timing programs, inside the child process."""

from collections.abc import Sequence
from ctypes import c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cktune.hip.outcomes import Failure, NvidiaResources, Outcome
from cktune.hip.reference import CASES, Array, Case
from cktune.hip.session import Program, Session
from cktune.solver import Problem

TIMING_METHOD = "events-cold-1"  # a new method takes a new name, so that times never mix
SCRATCH_BYTES = 512 * 2**20  # twice the largest last-level cache, MI300X's
_GUARD_BYTES = 64 * 2**10
_POISON = 0xFF  # a NaN in every floating-point type
_SAMPLES, _ROUNDS = 10, 30
_ENOUGH_MS = 1000  # of samples of one kernel; slow ones get fewer
_FEWEST_SAMPLES = 5


@dataclass(frozen=True)
class Passed:
    samples_ms: tuple[float, ...]
    nvidia: NvidiaResources | None


class _Tensors:
    """A problem's tensors on the device, each between two poisoned guard bands."""

    def __init__(self, session: Session, case: Case) -> None:
        self._session = session
        in_place = case.problem.epilogue == "residual_relu"
        self._output_bytes = case.problem.tensor_bytes[2]
        image, weight = map(self._allocate, (case.image.nbytes, case.weight.nbytes))
        self._output = self._allocate(self._output_bytes)
        extra = self._output if in_place else self._allocate(case.extra.nbytes)
        self.pointers = (image, weight, extra, self._output)

    def _allocate(self, size: int) -> int:
        start = self._session.allocate(size + 2 * _GUARD_BYTES)
        self._session.fill(start, _POISON, size + 2 * _GUARD_BYTES)
        return start + _GUARD_BYTES

    def load(self, case: Case) -> None:
        self._session.fill(self._output, _POISON, self._output_bytes)
        for device, file in zip(self.pointers, (case.image, case.weight, case.extra), strict=False):
            host = np.array(file)  # ordinary memory, which a runtime can pin
            self._session.upload(device, host.ctypes.data, host.nbytes)

    def mismatch(self, case: Case) -> str | None:
        stored: Array = np.empty(self._output_bytes + 2 * _GUARD_BYTES, np.uint8)
        self._session.download(stored.ctypes.data, self._output - _GUARD_BYTES, stored.nbytes)
        if (stored[:_GUARD_BYTES] != _POISON).any() or (stored[-_GUARD_BYTES:] != _POISON).any():
            return "the kernel wrote outside its output"
        return case.mismatch(stored[_GUARD_BYTES:-_GUARD_BYTES])


def write_cases(_: Session, problem: Problem, folder: Path) -> None:
    for name in CASES:
        Case.load(problem, name, folder)


def verify_and_time(
    session: Session, program: Program, problem: Problem, folder: Path, give_up_ms: float | None
) -> Passed | Failure:
    """Timing stops after one sample above `give_up_ms`. With None, nothing is timed."""
    cases = [Case.load(problem, name, folder) for name in CASES]
    tensors = _Tensors(session, cases[0])
    facts = [session.bind(kernel) for kernel in program.kernels]
    launch = session.prepare(program, problem, tensors.pointers)
    for case in cases:  # these runs are also the warm-up
        tensors.load(case)
        session.run(launch)
        if mismatch := tensors.mismatch(case):
            return Failure(Outcome.WRONG, mismatch)
    samples = () if give_up_ms is None else _sample(session, [launch], _SAMPLES, give_up_ms)[0]
    used = [each for each in facts if each.registers]
    return Passed(samples, max(used, key=lambda each: each.registers, default=None))


def race(
    session: Session, programs: Sequence[Program], problem: Problem, folder: Path
) -> list[tuple[float, ...]]:
    """Time verified programs in turn, so that any drift of the clocks hits all alike."""
    case = Case.load(problem, "random", folder)
    tensors = _Tensors(session, case)
    tensors.load(case)
    for program in programs:
        for kernel in program.kernels:
            session.bind(kernel)
    launches = [session.prepare(program, problem, tensors.pointers) for program in programs]
    for launch in launches:
        session.run(launch)
    return _sample(session, launches, _ROUNDS, float("inf"))


def _sample(
    session: Session, launches: list[c_void_p], rounds: int, give_up_ms: float
) -> list[tuple[float, ...]]:
    scratch = session.allocate(SCRATCH_BYTES)
    samples: list[list[float]] = [[] for _ in launches]
    # The GPU idled while the host checked its output, so one unrecorded run brings its clocks up.
    session.time(launches[0], scratch, SCRATCH_BYTES)
    for done in range(1, rounds + 1):
        for launch, own in zip(launches, samples, strict=True):
            own.append(session.time(launch, scratch, SCRATCH_BYTES))
        enough = done >= _FEWEST_SAMPLES and max(map(sum, samples)) > _ENOUGH_MS
        if enough or min(map(min, samples)) > give_up_ms:
            break
    return [tuple(own) for own in samples]
