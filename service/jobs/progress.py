"""A running job's progress, which moves on between results too."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, cast

import prometheus_client

from cktune.hip.results import Measurement
from cktune.service.jobs.queue import JobQueue
from cktune.service.replies import Job, JobProgress
from cktune.service.request import Progress
from cktune.service.tuning.executors import Executor
from cktune.solver import Instance

log = logging.getLogger(__name__)

_MEASUREMENTS = prometheus_client.Counter(
    "cktune_measurements", "Instances that jobs tried.", ["outcome"]
)


class ProgressWriter:
    """Writes a job's progress to the queue, on top of what earlier runs of the job had done."""

    def __init__(self, queue: JobQueue, job: Job, holder: str) -> None:
        self._queue, self._job_id, self._holder = queue, job.id, holder
        self._before = job.progress or JobProgress()
        self._progress: dict[str, Any] = self._before.model_dump() | {"phase": "planning"}
        self._started: float | None = None  # once the toolchain is there
        self._under_way = Counter({"compiling": 0, "running": 0})
        self._counting, self._writing = threading.Lock(), threading.Lock()

    def watch(self, executor: Executor) -> Executor:
        """Starts the clock. The job is to use the executor that is returned."""
        where = executor.environment
        timed_on = where.device if executor.device.is_timed else None
        self._progress |= {"backend": where.backend, "timed_on": timed_on}
        self._started = time.monotonic()
        return cast(Executor, _WatchedExecutor(executor, self))

    def write(self) -> bool:
        """Also renews the job's lease. False if the lease is lost."""
        with self._writing:
            if self._started is None:
                return self._queue.report(self._job_id, self._holder)
            seconds = self._before.seconds + time.monotonic() - self._started
            progress = {**self._progress, **self._under_way, "seconds": seconds}
            return self._queue.report(self._job_id, self._holder, progress=progress)

    def listen(self, now: Progress, measurement: Measurement | None) -> None:
        curve, failed = self._progress["curve"], self._progress["failed"]
        if now.best_ms and (not curve or now.best_ms != curve[-1][1]):
            curve = [*curve, (now.done, now.best_ms)]
        failed += bool(measurement and not measurement.ok)
        self._progress = self._progress | asdict(now) | {"curve": curve, "failed": failed}
        self.write()
        if measurement:
            _MEASUREMENTS.labels(measurement.outcome.value).inc()
            time_ms, where = measurement.time_ms, f"{now.done}/{now.total}"
            note = f"{time_ms:.4g} ms" if time_ms else measurement.message
            log.info("Job %s: %s %s %s", self._job_id, where, measurement.outcome, note)

    @contextmanager
    def doing(self, what: str, instances: int) -> Iterator[None]:
        with self._counting:
            self._under_way[what] += instances
        try:
            yield
        finally:
            with self._counting:
                self._under_way[what] -= instances


class _WatchedExecutor:
    """Counts the instances that an executor is compiling and running."""

    def __init__(self, executor: Executor, writer: ProgressWriter) -> None:
        self._executor, self._writer = executor, writer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor, name)

    def build(self, instances: Sequence[Instance], **options: Any) -> object:
        with self._writer.doing("compiling", len(instances)):
            return self._executor.build(instances, **options)

    def measure(self, *arguments: Any, **options: Any) -> object:
        with self._writer.doing("running", 1):
            return self._executor.measure(*arguments, **options)

    def compare(self, plans: Sequence[Any]) -> object:
        with self._writer.doing("running", len(plans)):
            return self._executor.compare(plans)
