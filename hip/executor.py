"""The executor: instances go in, measurements come out. It hides which back end runs them."""

import shlex
import shutil
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from math import gcd, inf
from pathlib import Path
from typing import TypeVar

from cktune.hip.builds.builder import Build, Builder
from cktune.hip.builds.code_object import read_kernels
from cktune.hip.builds.kernels import ALL, Kernels
from cktune.hip.cache import Cache
from cktune.hip.emulation.intrinsics import UnknownInstructionError
from cktune.hip.processes import Processes
from cktune.hip.results import (
    Backend,
    Environment,
    Failure,
    Measurement,
    Outcome,
    Resources,
    SetupError,
)
from cktune.hip.run import limits, timing
from cktune.hip.run.devices import Device, choose_device
from cktune.hip.run.gpu_lock import GpuLocks
from cktune.hip.run.hip_api import Lowered, Program, Session
from cktune.hip.run.runtimes import Runtimes
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain.clang import CompileError
from cktune.hip.toolchain.find import Toolchain
from cktune.hip.toolchain.stock import stock_instances
from cktune.hip.verify.case_files import CaseFiles
from cktune.solver import Family, InputError, Instance, Problem, Target
from cktune.solver.engine.small_shapes import reduced

T = TypeVar("T")

_MOST_CUDA_THREADS = 256  # `MostThreads` in emulation/native/instructions.hpp
_SLIGHT_BYTES = 64 * 2**20  # of a problem that can be verified while others are


@dataclass(frozen=True)
class Plan:
    """A built instance, ready to run. Without a GPU, `problem` may be a reduced one."""

    instance: Instance
    problem: Problem
    program: Program
    resources: Resources


class LocalExecutor:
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
        cache = self.cache = Cache(toolchain.cache)
        builder = partial(Builder, toolchain, device.target, flags, cache, processes)
        self.builder, self.drafter = builder(draft=False), builder(draft=True)
        self.runtimes = Runtimes(toolchain, cache, processes, device.hip_runtime)
        self._gpus = GpuLocks(toolchain.cache, device.gpus, processes)
        self._cases = CaseFiles(data, self._write_cases, shutil.disk_usage(data).free // 3)
        self._kernels: dict[tuple[Instance, Problem], Kernels] = {}
        self._assembling: dict[Lowered, threading.Lock] = {}
        self._assembled: set[Lowered] = set()
        self._passed: dict[Plan, Measurement] = {}  # without a GPU, where layers share small shapes
        self.environment = Environment(
            arch=device.target.name,
            backend=device.backend,
            device=device.name,
            compute_units=device.compute_units,
            ck=toolchain.ck_digest,
            compiler=toolchain.compiler,
            flags=shlex.join(flags),
            method=timing.TIMING_METHOD if device.is_timed else "untimed",
            runtime=device.runtime,
        )

    @classmethod
    @contextmanager
    def open(
        cls,
        target: Target | None,
        backend: str | None = None,
        *,
        ops: Collection[str] = (),
        flags: Sequence[str] = (),
        settings: BuildSettings | None = None,
        processes: Processes | None = None,
    ) -> Iterator["LocalExecutor"]:
        """Sets up what the toolchain lacks. Leaving the block stops all that still runs.

        Builds get the options of CK's own build for `ops`, and then `flags`.
        """
        if not all(flag.isprintable() for flag in flags):
            raise InputError("a compiler flag holds a control character")
        processes = processes or Processes()
        toolchain, device = choose_device(settings or BuildSettings(), backend, target, processes)
        with Cache(toolchain.cache).scratch() as data:
            try:
                all_flags = [*toolchain.ck_flags(ops), *flags]
                executor = cls(toolchain, device.asked_for(backend), all_flags, processes, data)
                with closing(executor.cache):
                    yield executor
            finally:
                processes.stop()

    def check_room(self, problem: Problem) -> None:
        """Refuse at once a problem that would run out of memory after minutes of compiling."""
        if self.device.backend.is_gpu:
            limits.check_room(problem, self.device, self.toolchain.cache)

    def stock(self, family: Family, problem: Problem) -> list[Instance]:
        return stock_instances(self.toolchain.ck, family, problem)

    def build(
        self,
        instances: Sequence[Instance],
        *,
        draft: bool = False,
        problems: Sequence[Problem] = (),
    ) -> list[Build | Failure]:
        """A `draft` leaves out CK's two inlining options, which make a build much slower. So
        does every build of a family that does not bear them. With `problems`, one for each
        instance, a full build need serve no other problem."""
        full = [i for i, x in enumerate(instances) if x.family.bears_inlining and not draft]
        drafts = [i for i in range(len(instances)) if i not in full]
        uses = [self.kernels(instances[i], problems[i]) if problems else ALL for i in full]
        built = self.builder.build([instances[i] for i in full], uses)
        built += self.drafter.build([instances[i] for i in drafts])
        by_place = dict(zip([*full, *drafts], built, strict=True))
        return [by_place[i] for i in range(len(instances))]

    def kernels(self, instance: Instance, problem: Problem) -> Kernels:
        """Those that the instance's draft launches for the problem."""
        if (instance, problem) not in self._kernels:
            (draft,) = self.drafter.build([instance])
            found = draft if isinstance(draft, Failure) else self._dry_run(_program(draft), problem)
            names = ALL if isinstance(found, Failure) else Kernels(name for name, _ in found)
            self._kernels[instance, problem] = names
        return self._kernels[instance, problem]

    def has_draft(self, instance: Instance) -> bool:
        return self.drafter.cached(instance) is not None

    def plan(self, build: Build, problem: Problem) -> Plan | Failure:
        """Ask CK which kernels it launches for `problem`, and get those ready for the back end."""
        program = _program(build)
        launches = self._dry_run(program, problem)
        if isinstance(launches, Failure):
            return launches
        if not launches:
            return Failure(Outcome.WRONG, "CK calls the problem supported, and launches nothing")
        if not self.device.backend.is_gpu:
            smaller = reduced(problem, build.instance, self.device.target)
            # A larger problem may launch the same kernels more often.
            fewer = self._dry_run(program, smaller) if smaller != problem else launches
            if not isinstance(fewer, Failure) and set(fewer) == set(launches):
                problem = smaller
            if limits.needs_gpu(problem):
                cause = "no reduced shape launches the same kernels, and only a GPU runs this size"
                return Failure(Outcome.UNSUPPORTED, cause)
        seconds = limits.launch_seconds(build.instance, problem, self.device)
        program = replace(program, launch_seconds=seconds)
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
        if not self.device.backend.runs_machine_code:
            try:
                own = build.instance.family.is_unaligned(build.instance.params, problem)
                aligned = _is_aligned(problem) and not own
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
        for kernel in kernels:
            with self._assembling.setdefault(kernel, threading.Lock()):
                if kernel in self._assembled:
                    continue
                with self._gpus.room():
                    task = partial(Session.bind, kernel=kernel)
                    self.runtimes.call(Backend.CUDA, "", task, seconds=600, aside=True)
                self._assembled.add(kernel)

    def _dry_run(self, program: Program, problem: Problem) -> list[tuple[str, int]] | Failure:
        task = partial(Session.dry_run, program=program, problem=problem)
        return self.runtimes.call(Backend.CPU, self.device.target.name, task, seconds=120)

    def reference(self, problem: Problem) -> None:
        """Compute the problem's test data and load it on a GPU now, ahead of its first use."""
        self._run(timing.load, problem, seconds=600)

    def _write_cases(self, problem: Problem, folder: Path) -> None:
        task = partial(timing.write_cases, problem=problem, folder=folder)
        if failure := self.runtimes.call(Backend.CPU, "", task, seconds=inf):
            raise SetupError(f"cannot compute the reference: {failure.message}")

    def measure(self, plan: Plan, give_up_ms: float | None = inf) -> Measurement:
        """Verify, then time where the back end can. See `timing.verify_and_time`."""
        if passed := self._passed.get(plan):
            return passed
        give_up_ms = give_up_ms if self.device.is_timed else None
        task = partial(timing.verify_and_time, program=plan.program, give_up_ms=give_up_ms)
        is_slight = give_up_ms is None and sum(plan.problem.tensor_bytes) < _SLIGHT_BYTES
        result = self._run(task, plan.problem, self._time_limit(plan), alone=not is_slight)
        if isinstance(result, Failure):
            return Measurement(plan.instance, result.outcome, result.message, (), plan.resources)
        samples, nvidia, error = result.samples_ms, result.nvidia, result.error
        passed = Measurement(plan.instance, Outcome.OK, "", samples, plan.resources, nvidia, error)
        if not self.device.backend.is_gpu:
            self._passed[plan] = passed
        return passed

    def compare(self, plans: Sequence[Plan]) -> list[tuple[float, ...]] | Failure:
        """New samples for verified plans of one problem, interleaved on one GPU."""
        task = partial(timing.compare, programs=[plan.program for plan in plans])
        return self._run(task, plans[0].problem, sum(map(self._time_limit, plans)))

    def repeat(
        self, plan: Plan, case: str, warmup: int, rounds: int
    ) -> tuple[float, ...] | Failure:
        """Exactly `rounds` samples, on the data of one of `cases.CASES` or on "zeros"."""
        task = partial(timing.repeat, program=plan.program, case=case, counts=(warmup, rounds))
        seconds = self._time_limit(plan) * (1 + (warmup + rounds) / 20)
        return self._run(task, plan.problem, seconds)

    def _run(
        self,
        task: Callable[..., T | Failure],
        problem: Problem,
        seconds: float,
        *,
        alone: bool = True,
    ) -> T | Failure:
        """`task` also gets the problem, and the folder of its test data."""
        backend, first = self.device.backend, next(iter(self.device.gpus), None)
        turn = self._gpus.turn(alone=alone) if backend.is_gpu else nullcontext(first)
        with self._cases.use(problem) as folder, turn as gpu:
            task = partial(task, problem=problem, folder=folder)
            arch, selector = self.device.target.name, gpu.selector if gpu else None
            is_aside = backend.is_gpu and not alone
            return self.runtimes.call(backend, arch, task, seconds, aside=is_aside, gpu=selector)

    def _time_limit(self, plan: Plan) -> float:
        return limits.task_seconds(plan.instance, plan.problem, self.device)


def _program(build: Build) -> Program:
    instance = build.instance
    return Program(
        build.library,
        build.entry_point,
        split=instance.split,
        rounded_shares=instance.rounded_shares,
        truncates=instance.family.truncates,
    )


def _is_aligned(problem: Problem) -> bool:
    """Whether every vector that divides a tensor's rows also divides its stride."""
    pairs = zip(problem.contiguous, problem.alignment, strict=True)
    return all(gcd(length, 16) == gcd(alignment, 16) for length, alignment in pairs)
