"""Runs the queue's jobs inside the server, one at a time."""

import logging
import threading
import uuid
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import asdict, replace
from typing import Any

from cktune.hip.outcomes import Measurement
from cktune.hip.processes import Processes, StoppedError
from cktune.hip.settings import BuildSettings
from cktune.service.database import DatabaseError
from cktune.service.jobs import Job, JobQueue, State
from cktune.service.request import Progress
from cktune.service.schemas import JobRequest
from cktune.service.store import Store
from cktune.service.tuner import Result, tune
from cktune.solver import CktuneError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class JobRunner:
    def __init__(
        self, queue: JobQueue, store: Store, settings: BuildSettings, backend: str | None
    ) -> None:
        self._queue, self._store, self._settings, self._backend = queue, store, settings, backend
        self._name = uuid.uuid4().hex
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="jobs")

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        """A running job goes back to the queue, with all that it has measured."""
        self._closing.set()
        self._thread.join()

    def _serve(self) -> None:
        while not self._closing.wait(_POLL_SECONDS):
            try:
                if job := self._queue.claim(self._name):
                    self._supervise(job)
            except DatabaseError as error:  # the job's lease runs out, and it is taken up again
                log.error("%s", error)
                self._closing.wait(10)

    def _supervise(self, job: Job) -> None:
        log.info("Job %s starts", job.id)
        processes = Processes()
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(self._tune, job, processes)
            try:
                while not wait([future], _POLL_SECONDS).done:
                    if self._closing.is_set() or not self._queue.report(job.id, self._name):
                        break
            finally:
                processes.stop()
        ending = _ending(future)
        is_mine = self._queue.report(job.id, self._name, **ending)
        log.info("Job %s is %s", job.id, ending["state"] if is_mine else State.CANCELLED)

    def _tune(self, job: Job, processes: Processes) -> Result:
        request = replace(JobRequest(**job.request).to_request(), backend=self._backend)
        before = Progress(**job.progress) if job.progress else Progress(0, 0, 0, 0, None)
        if job.progress:  # it was interrupted, and goes on with what it has left
            budget = request.budget_seconds and max(request.budget_seconds - before.seconds, 1)
            request = replace(request, budget_seconds=budget, trials_done=before.trials)

        def listener(now: Progress, _: Measurement | None) -> None:
            whole = Progress(
                before.done + now.done,
                before.done + now.total,
                before.trials + now.trials,
                before.seconds + now.seconds,
                now.best_ms,
            )
            self._queue.report(job.id, self._name, progress=asdict(whole))

        return tune(
            request, self._store, settings=self._settings, processes=processes, listener=listener
        )


def _ending(future: Future[Result]) -> dict[str, Any]:
    try:
        result = future.result()
    except StoppedError:
        return {"state": State.QUEUED}
    except (CktuneError, OSError) as error:
        return {"state": State.FAILED, "error": str(error)}
    except Exception:
        log.exception("A job failed")
        return {"state": State.FAILED, "error": "an internal error; see the server's log"}
    if result.interrupted or result.answer is None:
        return {"state": State.QUEUED}
    return {"state": State.SUCCEEDED, "result": result.answer.to_json()}
