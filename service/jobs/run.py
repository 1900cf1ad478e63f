"""One run of a job, which goes on from where any earlier run was interrupted."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cktune.hip.processes import Processes
from cktune.service.jobs.progress import ProgressWriter
from cktune.service.jobs.queue import JobQueue
from cktune.service.replies import Job
from cktune.service.schemas import JobRequest
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.store.study_storage import StudyStorage
from cktune.service.tuning.executors import ExecutorPool
from cktune.service.tuning.tuner import Tuner

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobRun:
    job: Job
    holder: str
    database: Database
    executors: ExecutorPool
    backend: str | None
    device: str | None
    studies: StudyStorage | None

    @cached_property
    def progress(self) -> ProgressWriter:
        return ProgressWriter(JobQueue(self.database), self.job, self.holder)

    def run(self, processes: Processes) -> dict[str, Any] | None:
        """The job's result, or None if the run was interrupted."""
        body, before = JobRequest(**self.job.request), self.job.progress
        request = replace(body.to_request(), backend=self.backend)
        if request.budget_seconds and before:
            left = max(request.budget_seconds - before.seconds, 1)
            request = replace(request, budget_seconds=left)
        first, *others = request.workload.layers
        is_one_problem = body.problem is not None and not (others or request.workload.refusals)
        store = Store(self.database, self.job.id)
        with self.executors.open(request, self.device, processes) as (executor, workers):
            where, verb = executor.environment, "resumes" if before else "starts"
            subject = first.problem if is_one_problem else "a workload"
            log.info(
                "Job %s %s: %s, for %s on %s", self.job.id, verb, subject, where.arch, where.device
            )
            watched = self.progress.watch(executor)
            report = Tuner(
                request, store, watched, workers, self.progress.listen, self.studies
            ).run()
        if report.interrupted:
            return None
        return report.layers[0].answer.to_json() if is_one_problem else report.to_json()
