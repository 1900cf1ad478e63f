"""One run of a job, which goes on from where any earlier run was interrupted."""

import logging
from dataclasses import asdict, dataclass, replace
from typing import Any

from prometheus_client import Counter

from cktune.hip.processes import Processes
from cktune.hip.results import Measurement
from cktune.service.jobs.queue import JobQueue
from cktune.service.replies import Job, JobProgress
from cktune.service.request import Progress
from cktune.service.schemas import JobRequest
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.tuning.executors import ExecutorPool
from cktune.service.tuning.tuner import Listener, Tuner

log = logging.getLogger(__name__)

_MEASUREMENTS = Counter("cktune_measurements", "Instances that jobs tried.", ["outcome"])


@dataclass(frozen=True)
class JobRun:
    job: Job
    holder: str
    database: Database
    executors: ExecutorPool
    backend: str | None
    device: str | None

    def run(self, processes: Processes) -> dict[str, Any] | None:
        """The job's result, or None if the run was interrupted."""
        body, before = JobRequest(**self.job.request), self.job.progress or JobProgress()
        request = replace(body.to_request(), backend=self.backend)
        if request.budget_seconds:
            left = max(request.budget_seconds - before.seconds, 1)
            request = replace(request, budget_seconds=left)
        first, *others = request.workload.layers
        is_one_problem = body.problem is not None and not others
        store = Store(self.database, self.job.id)
        with self.executors.open(request, self.device, processes) as (executor, workers):
            where, verb = executor.environment, "resumes" if self.job.progress else "starts"
            subject = first.problem if is_one_problem else "a workload"
            log.info(
                "Job %s %s: %s, for %s on %s", self.job.id, verb, subject, where.arch, where.device
            )
            timed_on = where.device if executor.device.is_timed else None
            listener = self._listener(before, {"backend": where.backend, "timed_on": timed_on})
            report = Tuner(request, store, executor, workers, listener).run()
        if report.interrupted:
            return None
        return report.layers[0].answer.to_json() if is_one_problem else report.to_json()

    def _listener(self, before: JobProgress, labels: dict[str, Any]) -> Listener:
        queue, curve = JobQueue(self.database), list(before.curve)

        def listener(now: Progress, measurement: Measurement | None) -> None:
            if now.best_ms and (not curve or now.best_ms != curve[-1][1]):
                curve.append((now.done, now.best_ms))
            whole = {"seconds": before.seconds + now.seconds, "curve": curve}
            queue.report(self.job.id, self.holder, progress=asdict(now) | labels | whole)
            if measurement:
                _MEASUREMENTS.labels(measurement.outcome.value).inc()
                time_ms, where = measurement.time_ms, f"{now.done}/{now.total}"
                note = f"{time_ms:.4g} ms" if time_ms else measurement.message
                log.info("Job %s: %s %s %s", self.job.id, where, measurement.outcome, note)

        return listener
