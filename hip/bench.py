"""The bench: instances go in, measurements come out. It hides which back end runs them."""

import logging
import shlex
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import gcd, inf
from pathlib import Path

import psutil

from cktune.hip import trials
from cktune.hip.builder import Build, Builder
from cktune.hip.cache import Cache, digest
from cktune.hip.clang import CompileError
from cktune.hip.code_object import read_kernels
from cktune.hip.devices import Device, find_device, likely_backends
from cktune.hip.gpu_lock import GpuLock
from cktune.hip.instructions import UnknownInstructionError
from cktune.hip.outcomes import Environment, Failure, Measurement, Outcome, Resources, SetupError
from cktune.hip.processes import Processes
from cktune.hip.runtimes import Backend, Runtimes
from cktune.hip.session import Lowered, Program, Session
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain import Toolchain, find_toolchain
from cktune.solver import InputError, Instance, Problem, Target
from cktune.solver.reducing import reduced

log = logging.getLogger(__name__)

_MOST_CUDA_THREADS = 256  # `MostThreads` in native/instructions.hpp
_SLIGHT_BYTES = 64 * 2**20  # of a problem that can be verified while others are


@dataclass(frozen=True)
class Plan:
    """A built instance, ready to run. On the cpu back end `problem` may be a reduced one."""

    instance: Instance
    problem: Problem
    program: Program
    resources: Resources


def choose_device(
    settings: BuildSettings, backend: str | None, target: Target | None, processes: Processes
) -> tuple[Toolchain, Device]:
    """With no `backend`, the first of rocm, cuda and cpu that works."""
    choices = [Backend(backend)] if backend else likely_backends()
    for choice in choices:
        if target is None and choice is not Backend.ROCM:
            raise InputError("there is no AMD GPU here to take the target from; give --arch")
        toolchain = find_toolchain(settings, target, nvptx=choice is Backend.CUDA).set_up()
        try:
            runtimes = Runtimes(toolchain, Cache(toolchain.cache), processes)
            device = find_device(runtimes, choice, target)
        except SetupError as error:
            if choice is choices[-1]:
                raise
            log.warning("Not using %s: %s", choice, error)
        else:
            break
    return toolchain if target else find_toolchain(settings, device.target).set_up(), device


class Bench:
    """Safe to use from several threads. What is timed has the GPU to itself, in any process."""

    def __init__(
        self,
        toolchain: Toolchain,
        device: Device,
        flags: Sequence[str],
        processes: Processes,
        data: Path,
    ) -> None:
        self.toolchain, self.device, self.processes = toolchain, device, processes
        self.is_timed = device.backend is not Backend.CPU
        cache = Cache(toolchain.cache)
        self.builder = Builder(toolchain, device.target, flags, cache, processes)
        self.runtimes = Runtimes(toolchain, cache, processes)
        self._data = data
        self._gpu = GpuLock(toolchain.cache, device, processes)
        self._data_locks: dict[Problem, threading.Lock] = {}
        self._assembled: set[Lowered] = set()
        self.environment = Environment(
            arch=device.target.name,
            backend=device.backend,
            device=device.name,
            compute_units=device.compute_units,
            ck=toolchain.ck_digest,
            compiler=toolchain.compiler,
            flags=shlex.join(flags),
            method=trials.TIMING_METHOD if self.is_timed else "untimed",
        )

    @classmethod
    @contextmanager
    def open(
        cls,
        target: Target | None,
        backend: str | None = None,
        *,
        flags: Sequence[str] = (),
        settings: BuildSettings | None = None,
        processes: Processes | None = None,
    ) -> Iterator["Bench"]:
        """Sets up what the toolchain lacks. Leaving the block stops all that still runs."""
        if not all(flag.isprintable() for flag in flags):
            raise InputError("a compiler flag holds a control character")
        processes = processes or Processes()
        toolchain, device = choose_device(settings or BuildSettings(), backend, target, processes)
        with Cache(toolchain.cache).scratch() as data:
            try:
                yield cls(toolchain, device, flags, processes, data)
            finally:
                processes.stop()

    def check_room(self, problem: Problem) -> None:
        """Refuse at once a problem that would run out of memory after minutes of compiling."""
        size = sum(problem.tensor_bytes)
        for what, needed, free in (
            (f"{self.device.name}'s memory", trials.device_bytes(problem), self.device.free_bytes),
            ("host memory for its reference", 10 * size, psutil.virtual_memory().available),
            (f"disk under {self.toolchain.cache}", 10 * size, shutil.disk_usage(self._data).free),
        ):
            if self.is_timed and needed > free:
                raise SetupError(
                    f"the problem needs {needed / 2**30:.1f} GiB of {what}, "
                    f"and {free / 2**30:.1f} GiB is free"
                )

    def plan(self, build: Build, problem: Problem) -> Plan | Failure:
        """Ask CK which kernels it launches for `problem`, and get those ready for the back end."""
        split, truncates = build.instance.split, build.instance.family.truncates
        program = Program(build.library, build.entry_point, split=split, truncates=truncates)
        launches = self._dry_run(program, problem)
        if isinstance(launches, Failure):
            return launches
        if not launches:
            return Failure(Outcome.WRONG, "CK calls the problem supported, and launches nothing")
        if not self.is_timed:
            smaller = reduced(problem, build.instance, self.device.target)
            if smaller != problem and self._dry_run(program, smaller) == launches:
                problem = smaller
        facts = read_kernels(build.code_object)
        for name, threads in launches:
            if threads > facts[name].launch_bound:
                bound = facts[name].launch_bound
                return Failure(
                    Outcome.CRASHED, f"{threads} threads exceed the launch bound {bound}"
                )
            if threads > _MOST_CUDA_THREADS and self.device.backend is Backend.CUDA:
                cause = f"the cuda back end runs blocks of up to {_MOST_CUDA_THREADS} threads"
                return Failure(Outcome.COMPILE_ERROR, cause)
        if self.device.backend is not Backend.ROCM:
            try:
                aligned = _is_aligned(problem)
                lower = partial(self.runtimes.lower, self.device.backend, build, aligned=aligned)
                program = replace(program, kernels=tuple(lower(name) for name, _ in launches))
            except (UnknownInstructionError, CompileError) as error:
                return Failure(Outcome.COMPILE_ERROR, f"for {self.device.backend}: {error}")
        if self.device.backend is Backend.CUDA:
            self._assemble(program.kernels)
        resources = max((facts[name].resources for name, _ in launches), key=lambda r: r.vgprs)
        return Plan(build.instance, problem, program, resources)

    def _assemble(self, kernels: Sequence[Lowered]) -> None:
        """NVIDIA's driver takes seconds to compile PTX, and keeps the result on disk. Having it do
        so now keeps those seconds out of the turns on the GPU. The turn reports any failure."""
        for kernel in set(kernels) - self._assembled:
            with self._gpu.room():
                task = partial(Session.bind, kernel=kernel)
                self.runtimes.call(Backend.CUDA, "", task, seconds=600, aside=True)
            self._assembled.add(kernel)

    def _dry_run(self, program: Program, problem: Problem) -> list[tuple[str, int]] | Failure:
        task = partial(Session.dry_run, program=program, problem=problem)
        return self.runtimes.call(Backend.CPU, self.device.target.name, task, seconds=120)

    def reference(self, problem: Problem) -> Path:
        """The folder with the problem's test data, which is computed on first use."""
        folder = self._data / digest([], str(problem))
        with self._data_locks.setdefault(problem, threading.Lock()):
            if not folder.exists():
                folder.mkdir()
                task = partial(trials.write_cases, problem=problem, folder=folder)
                if failure := self.runtimes.call(Backend.CPU, "", task, seconds=inf):
                    raise SetupError(f"cannot compute the reference: {failure.message}")
        return folder

    def measure(self, plan: Plan, give_up_ms: float | None = inf) -> Measurement:
        """Verify, then time where the back end can. See `trials.verify_and_time`."""
        task = partial(
            trials.verify_and_time,
            program=plan.program,
            problem=plan.problem,
            folder=self.reference(plan.problem),
            give_up_ms=give_up_ms if self.is_timed else None,
        )
        is_slight = give_up_ms is None and sum(plan.problem.tensor_bytes) < _SLIGHT_BYTES
        with self._gpu.turn(alone=not is_slight):
            result = self.runtimes.call(
                self.device.backend, self.device.target.name, task, self._time_limit(plan)
            )
        if isinstance(result, Failure):
            return Measurement(plan.instance, result.outcome, result.message, (), plan.resources)
        samples, nvidia = result.samples_ms, result.nvidia
        return Measurement(plan.instance, Outcome.OK, "", samples, plan.resources, nvidia)

    def race(self, plans: Sequence[Plan]) -> list[tuple[float, ...]] | Failure:
        """New samples for verified plans of one problem, interleaved."""
        problem, programs = plans[0].problem, [plan.program for plan in plans]
        task = partial(
            trials.race, programs=programs, problem=problem, folder=self.reference(problem)
        )
        with self._gpu.turn(alone=True):
            seconds = sum(map(self._time_limit, plans))
            return self.runtimes.call(self.device.backend, self.device.target.name, task, seconds)

    def repeat(
        self, plan: Plan, case: str, warmup: int, rounds: int
    ) -> tuple[float, ...] | Failure:
        """Exactly `rounds` samples, on the data of one of `reference.CASES` or on "zeros"."""
        folder = self.reference(plan.problem)
        task = partial(
            trials.repeat,
            program=plan.program,
            problem=plan.problem,
            folder=folder,
            case=case,
            counts=(warmup, rounds),
        )
        with self._gpu.turn(alone=True):
            seconds = self._time_limit(plan) * (1 + (warmup + rounds) / 20)
            return self.runtimes.call(self.device.backend, self.device.target.name, task, seconds)

    def _time_limit(self, plan: Plan) -> float:
        """A minute, plus the time for the padded work at a rate that only a hang falls below."""
        flops = 2 * plan.problem.gemms
        for whole, part in zip(plan.problem.gemm, plan.instance.tile, strict=True):
            flops *= -(-whole // part) * part
        return 60 + flops / (2e9 if self.is_timed else 5e7) + sum(plan.problem.tensor_bytes) / 1e7


def _is_aligned(problem: Problem) -> bool:
    """Whether every vector that divides a tensor's rows also divides its stride."""
    pairs = zip(problem.contiguous, problem.alignment, strict=True)
    return all(gcd(length, 16) == gcd(alignment, 16) for length, alignment in pairs)
