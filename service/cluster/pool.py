"""The cluster, as the place where a server's jobs run."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from cktune.hip.processes import Processes
from cktune.hip.results import Backend
from cktune.service.cluster.broker import Broker
from cktune.service.cluster.executor import RemoteExecutor
from cktune.service.replies import Worker
from cktune.service.request import Request
from cktune.service.tuning.executors import Executor
from cktune.service.tuning.pools import UnavailableError
from cktune.solver import Target

_MOST_THREADS = 32  # of one job; with more at once, its search would learn too late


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
        self, request: Request, backend: str | None, device: str | None, processes: Processes
    ) -> Iterator[tuple[Executor, int]]:
        workers, target = self.workers(), request.target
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
