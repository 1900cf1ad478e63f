"""An executor whose work is done by a cluster's workers."""

import logging
import sys
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from celery import Celery

from cktune.hip.processes import Processes
from cktune.hip.results import Backend, Environment, Failure, Measurement, Outcome, SetupError
from cktune.hip.run.devices import Device
from cktune.service.cluster.broker import Broker
from cktune.service.cluster.messages import (
    TASK,
    BuildRef,
    Order,
    build_queue,
    measure_queue,
    serves,
)
from cktune.service.replies import Worker
from cktune.service.request import Request
from cktune.service.store.records import InstanceRecord, ResultRecord
from cktune.service.tuning.executors import Executor, UnavailableError
from cktune.solver import Family, Instance, Problem, Target
from cktune.solver.hardware.targets import Chip

log = logging.getLogger(__name__)

_MOST_DEATHS = 3  # of workers that had the same order
_MOST_THREADS = 32  # of one job; with more at once, its search would learn too late


@dataclass(frozen=True)
class RemoteBuild:
    """Both a build and, with its problem, a plan: the planning is done where the GPU is."""

    instance: Instance
    build_ref: BuildRef
    problem: Problem | None = None


class RemoteExecutor:
    """Measures on every worker that is like `worker`. See `executors.Executor`."""

    def __init__(
        self,
        broker: Broker,
        celery: Celery,
        worker: Worker,
        target: Target,
        ops: Collection[str],
        backend: str | None,
        processes: Processes,
    ) -> None:
        self._broker, self._celery, self._worker = broker, celery, worker
        self._common = Order(
            verb="describe",
            arch=target.name,
            session=uuid.uuid4().hex,
            ops=tuple(sorted(ops)),
            backend=backend,
        )
        self._built: dict[tuple[Instance, bool], RemoteBuild | Failure] = {}
        self.processes = processes
        facts = self._order("describe")
        self.environment = where = Environment(**facts["environment"])
        own, chip = Backend(where.backend), facts["timed_chip"] and Chip(**facts["timed_chip"])
        target = replace(target, chip=chip) if own is Backend.ROCM else target
        self.device = Device(own, where.device, target, where.compute_units, chip)

    def stock(self, family: Family, problem: Problem) -> list[Instance]:
        found = self._order("stock", problem=str(problem), device_op=family.device_op)
        return [InstanceRecord(**each).to_instance() for each in found]

    def check_room(self, problem: Problem) -> None:
        self._order("check_room", problem=str(problem))

    def reference(self, problem: Problem) -> None:
        """Each worker computes its own, when it first needs it."""

    def has_draft(self, instance: Instance) -> bool:
        return isinstance(self._built.get((instance, True)), RemoteBuild)

    def build(
        self, instances: Sequence[Instance], *, draft: bool = False
    ) -> list[RemoteBuild | Failure]:
        if new := [each for each in instances if (each, draft) not in self._built]:
            records = list(map(InstanceRecord.of, new))
            replies = self._order("build", instances=records, is_draft=draft)
            for each, reply in zip(new, replies, strict=True):
                self._built[each, draft] = _failure(reply) or RemoteBuild(each, BuildRef(**reply))
        return [self._built[each, draft] for each in instances]

    def plan(self, build: RemoteBuild, problem: Problem) -> RemoteBuild:
        return replace(build, problem=problem)

    def measure(self, plan: RemoteBuild, give_up_ms: float | None = inf) -> Measurement:
        limit = give_up_ms and min(give_up_ms, sys.float_info.max)  # JSON has no infinity
        reply = self._order(
            "measure", problem=str(plan.problem), build_refs=[plan.build_ref], give_up_ms=limit
        )
        return ResultRecord(**reply).to_measurement(plan.instance)

    def compare(self, plans: Sequence[RemoteBuild]) -> list[tuple[float, ...]] | Failure:
        build_refs = [plan.build_ref for plan in plans]
        reply = self._order("compare", problem=str(plans[0].problem), build_refs=build_refs)
        return _failure(reply) or [tuple(samples) for samples in reply["samples_ms"]]

    def _order(self, verb: Any, **details: Any) -> Any:
        """Send an order, and again whenever it is lost."""
        order = self._common.model_copy(update={"verb": verb, **details})
        queue = measure_queue(self._worker, order.arch)
        if verb == "build":
            queue = build_queue(self._worker)
        dead: list[str] = []
        while len(dead) < _MOST_DEATHS:
            with self._broker.reached(), self._broker.task_id() as task_id:
                reply, taker = self._send(order, queue, task_id), self._broker.taker(task_id)
            if reply and "error" in reply:
                raise SetupError(f"on the worker {taker}: {reply['error']}")
            if reply:
                return reply["value"]
            log.warning("A %s order was lost with %s; sending it again", verb, taker or "its queue")
            dead += filter(None, [taker])
        raise SetupError(f"these workers died with the same {verb} order: {', '.join(dead)}")

    def _send(self, order: Order, queue: str, task_id: str) -> dict[str, Any] | None:
        """The reply, or nothing if the order was lost."""
        self.processes.raise_if_stopped()
        seen = self._serving(queue)
        self._celery.send_task(TASK, (task_id, order.model_dump(mode="json")), queue=queue)
        while (reply := self._broker.await_reply(task_id, 0.5)) is None:
            self.processes.raise_if_stopped()
            if taker := self._broker.taker(task_id):
                is_lost = not self._broker.is_alive(taker)
            else:  # a worker can die between getting an order and saying so
                living = self._serving(queue)
                is_lost, seen = bool(seen - living), seen | living
            if is_lost or not self._broker.renew(task_id):
                return None
        return reply

    def _serving(self, queue: str) -> set[str]:
        if names := {worker.name for worker in self._broker.workers() if serves(worker, queue)}:
            return names
        raise UnavailableError(f"a worker in place of the last one like {self._worker.name}")


def _failure(reply: dict[str, Any]) -> Failure | None:
    return Failure(Outcome(reply["outcome"]), reply["message"]) if "outcome" in reply else None


class ClusterPool:
    def __init__(self, broker: Broker, backend: str | None = None) -> None:
        self._broker, self._celery, self.backend = broker, broker.celery(), backend

    def workers(self) -> list[Worker]:
        with self._broker.reached():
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
        model = next(worker for worker in able if worker.toolchain == toolchain)
        compilers = sum(worker.compilers for worker in workers if worker.toolchain == toolchain)
        executor = RemoteExecutor(
            self._broker, self._celery, model, target, request.ops, backend, processes
        )
        yield executor, min(compilers + gpus, _MOST_THREADS)


def _able(
    workers: list[Worker], target: Target, backend: str | None, device: str | None
) -> list[Worker]:
    """Those that can measure for such a job, on the best back end that any of them has."""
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
