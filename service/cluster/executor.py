"""The server's side of a cluster: a pool of workers, and an executor that sends them tasks."""

import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import inf
from typing import TypeVar, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from cktune.hip.processes import Processes
from cktune.hip.results import Backend, Failure, Measurement
from cktune.hip.run.devices import Device
from cktune.service.cluster.broker import Broker, build_queue, measure_queue
from cktune.service.cluster.tasks import BuildRef, JobContext, Tasks
from cktune.service.replies import Worker
from cktune.service.request import Request
from cktune.service.store.records import InstanceRecord
from cktune.service.tuning.executors import Executor, UnavailableError
from cktune.solver import Family, Instance, Problem, Target

T = TypeVar("T")

_MOST_THREADS = 32  # of one job; with more at once, its search would learn too late


@dataclass(frozen=True)
class RemoteBuild:
    """With a `problem`, this is a plan too: the worker that measures does the planning."""

    instance: Instance
    ref: BuildRef
    problem: str = ""


class RemoteExecutor:
    """Measures on every worker that is like `worker`. See `executors.Executor`."""

    def __init__(
        self, broker: Broker, worker: Worker, target: Target, job: JobContext, processes: Processes
    ) -> None:
        self._broker, self._worker, self._job, self.processes = broker, worker, job, processes
        self._built: dict[tuple[Instance, bool], RemoteBuild | Failure] = {}
        where, chip = self._call(Tasks.describe)
        backend, self.environment = Backend(where.backend), where
        target = replace(target, chip=chip) if chip and backend is Backend.ROCM else target
        self.device = Device(backend, where.device, target, where.compute_units, chip)

    def stock(self, family: Family, problem: Problem) -> list[Instance]:
        return [x.to_instance() for x in self._call(Tasks.stock, family.device_op, str(problem))]

    def check_room(self, problem: Problem) -> None:
        self._call(Tasks.check_room, str(problem))

    def reference(self, problem: Problem) -> None:
        """Each worker computes its own reference, when it first needs one."""

    def kernels(self, instance: Instance, problem: Problem) -> None:
        """Every build has all of its kernels, since the draft that names them may be elsewhere."""

    def has_draft(self, instance: Instance) -> bool:
        return isinstance(self._built.get((instance, True)), RemoteBuild)

    def build(
        self,
        instances: Sequence[Instance],
        *,
        draft: bool = False,
        problems: Sequence[Problem] = (),
    ) -> list[RemoteBuild | Failure]:
        if new := [each for each in instances if (each, draft) not in self._built]:
            refs = self._call(Tasks.build, list(map(InstanceRecord.of, new)), draft)
            for x, ref in zip(new, refs, strict=True):
                self._built[x, draft] = ref if isinstance(ref, Failure) else RemoteBuild(x, ref)
        return [self._built[each, draft] for each in instances]

    def plan(self, build: RemoteBuild, problem: Problem) -> RemoteBuild:
        return replace(build, problem=str(problem))

    def measure(self, plan: RemoteBuild, give_up_ms: float | None = inf) -> Measurement:
        limit = give_up_ms and min(give_up_ms, sys.float_info.max)  # JSON has no infinity
        result = self._call(Tasks.measure, plan.ref, plan.problem, limit)
        return result.to_measurement(plan.instance)

    def compare(self, plans: Sequence[RemoteBuild]) -> list[tuple[float, ...]] | Failure:
        return self._call(Tasks.compare, [plan.ref for plan in plans], plans[0].problem)

    def _call(self, task: Callable[..., T], *arguments: object) -> T:
        worker, message = self._worker, to_jsonable_python([self._job, *arguments])
        queue = (
            build_queue(worker) if task is Tasks.build else measure_queue(worker, self._job.arch)
        )
        result = self._broker.call(task.__name__, message, queue, self.processes.raise_if_stopped)
        return TypeAdapter[T](get_type_hints(task)["return"]).validate_python(result)


class ClusterPool:
    """See `executors.ExecutorPool`."""

    def __init__(self, broker: Broker, backend: str | None = None) -> None:
        self._broker, self.backend = broker, backend

    def workers(self) -> list[Worker]:
        return self._broker.workers()

    def devices(
        self, target: Target, backend: str | None, begun_on: str | None
    ) -> list[str | None]:
        return [worker.device for worker in _able(self.workers(), target, backend, begun_on)]

    @contextmanager
    def open(
        self, request: Request, device: str | None, processes: Processes
    ) -> Iterator[tuple[Executor, int]]:
        workers, target, backend = self.workers(), request.target, request.backend
        assert target, "a server's job names its target"
        able = _able(workers, target, backend, device)
        ((toolchain, gpus),) = Counter(worker.toolchain for worker in able).most_common(1)
        example = next(worker for worker in able if worker.toolchain == toolchain)
        compilers = sum(worker.compilers for worker in workers if worker.toolchain == toolchain)
        job = JobContext(
            run_id=uuid.uuid4().hex, arch=target.name, ops=request.ops, backend=backend
        )
        executor = RemoteExecutor(self._broker, example, target, job, processes)
        yield executor, min(compilers + gpus, _MOST_THREADS)


def _able(
    workers: list[Worker], target: Target, backend: str | None, device: str | None
) -> list[Worker]:
    """The workers that can measure for such a job, on the best back end that any of them has."""
    fitting = [
        worker
        for worker in workers
        if worker.device and worker.arch in (None, target.name)
        if Backend(str(worker.backend)).serves(backend) and device in (None, worker.device)
    ]
    if not fitting:
        wanted = f"a worker for {target.name}" + (f" on the {backend} back end" if backend else "")
        if device:
            wanted += f" with {device}, on which it began"
        has = sorted({f"{w.device} for {w.arch or 'any target'}" for w in workers if w.device})
        raise UnavailableError(
            f"{wanted}; the cluster has {', '.join(has) or 'none that measures'}"
        )
    best = min((str(worker.backend) for worker in fitting), key=list(map(str, Backend)).index)
    fitting = [worker for worker in fitting if worker.backend == best]
    builds = {worker.toolchain for worker in workers if worker.compilers}
    if able := [worker for worker in fitting if worker.toolchain in builds]:
        return able
    raise UnavailableError(f"a worker that builds, with the toolchain of {fitting[0].name}")
