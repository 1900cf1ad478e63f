"""Takes jobs from the queue as the executor pool has room for them, and sees each to its end."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any

from cktune.hip.processes import Processes, StoppedError
from cktune.service.jobs.queue import JobQueue, new_holder
from cktune.service.jobs.run import JobRun
from cktune.service.jobs.wording import in_rest_words
from cktune.service.replies import State
from cktune.service.store.database import Database, DatabaseError
from cktune.service.store.study_storage import StudyStorage
from cktune.service.tuning.executors import ExecutorPool, UnavailableError
from cktune.solver import CktuneError, InputError, find_target

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
PAUSE_SECONDS = 5  # after the database or the cluster has failed


class JobRunner:
    """`on_result` is called before a job is said to have succeeded."""

    def __init__(
        self,
        database: Database,
        executors: ExecutorPool,
        on_result: Callable[[], None],
        studies: StudyStorage | None = None,
    ) -> None:
        self._database, self._executors, self._on_result = database, executors, on_result
        self._queue, self._studies = JobQueue(database), studies
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="jobs")
        self._busy: dict[str, tuple[threading.Thread, str | None]] = {}  # by job, with its device

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        """A running job goes back to the queue, with all that it has measured."""
        self._closing.set()
        self._thread.join()
        for thread, _device in self._busy.values():
            thread.join()

    def _serve(self) -> None:
        while not self._closing.wait(POLL_SECONDS):
            try:
                self._schedule()
            except Exception as error:  # the jobs must go on after any error
                log.error("%s", error, exc_info=not isinstance(error, CktuneError))
                self._closing.wait(PAUSE_SECONDS)

    def _schedule(self) -> None:
        """Starts every job that can start. A job that must wait holds up no other."""
        self._busy = {job: run for job, run in self._busy.items() if run[0].is_alive()}
        devices_for = cache(self._devices)
        for claimable in self._queue.claimable_jobs():
            if claimable.id in self._busy:
                continue
            backend = claimable.backend or self._executors.backend
            devices = devices_for(claimable.arch, backend, claimable.device)
            if isinstance(devices, str):
                self._queue.explain(claimable, devices)
                continue
            taken = [device for _, device in self._busy.values()]
            free = [each for each in devices if devices.count(each) > taken.count(each)]
            holder = new_holder()
            if not free:
                self._queue.explain(claimable, "its turn")
            elif job := self._queue.claim(claimable, holder, free[0]):
                run = JobRun(
                    job, holder, self._database, self._executors, backend, free[0], self._studies
                )
                thread = threading.Thread(target=self._supervise, args=[run])
                self._busy[job.id] = thread, free[0]
                thread.start()

    def _devices(
        self, arch: str, backend: str | None, begun_on: str | None
    ) -> list[str | None] | str:
        """The devices that could run a job, or else what the job waits for."""
        try:
            return self._executors.devices(find_target(arch), backend, begun_on)
        except InputError:
            return f"a server whose cktune knows {arch}"
        except UnavailableError as error:
            return str(error)

    def _supervise(self, run: JobRun) -> None:
        """Renews the job's lease while the job runs, and stops the job if the lease is lost."""
        job, holder, progress, processes = run.job, run.holder, run.progress, Processes()
        try:
            with ThreadPoolExecutor(1) as pool:
                future = pool.submit(run.run, processes)
                try:
                    while not wait([future], POLL_SECONDS).done:
                        if self._closing.is_set() or not progress.write():
                            break
                finally:
                    processes.stop()
            ending = _ending(future)
            progress.write()
            self._on_result()
            if self._queue.report(job.id, holder, **ending):
                cause = ending.get("error") or ending.get("waiting_for")
                log.info("Job %s: %s%s", job.id, ending["state"], f" ({cause})" if cause else "")
            else:
                log.info("Job %s: stopped, being cancelled or taken over", job.id)
            if ending.get("waiting_for"):
                self._closing.wait(PAUSE_SECONDS)
        except DatabaseError as error:
            log.error("Job %s is interrupted until its lease runs out: %s", job.id, error)


def _ending(future: Future[dict[str, Any] | None]) -> dict[str, Any]:
    try:
        result = future.result()
    except StoppedError:
        result = None
    except UnavailableError as error:
        return {"state": State.QUEUED, "waiting_for": str(error)}
    except DatabaseError as error:
        return {"state": State.QUEUED, "waiting_for": f"the database ({error})"}
    except (CktuneError, OSError) as error:
        return {"state": State.FAILED, "error": in_rest_words(str(error)).replace("\0", "")}
    except Exception:
        log.exception("A job failed")
        return {"state": State.FAILED, "error": "an internal error; see the server's log"}
    return {"state": State.SUCCEEDED, "result": result} if result else {"state": State.QUEUED}
