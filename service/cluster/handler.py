"""Running a consumer's tasks, one at a time, on an executor that is kept from task to task."""

import logging
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from celery.exceptions import Ignore
from pydantic_core import to_jsonable_python
from redis import RedisError

from cktune.hip.executor import LocalExecutor
from cktune.hip.processes import Processes, StoppedError
from cktune.hip.results import SetupError
from cktune.hip.run.devices import Device
from cktune.hip.toolchain.find import Toolchain
from cktune.service.cluster.broker import Broker
from cktune.service.cluster.tasks import JobContext, Tasks
from cktune.service.tuning.executors import UnavailableError
from cktune.solver import CktuneError, find_target

log = logging.getLogger(__name__)

_SILENT_SECONDS = 120  # a job that has sent nothing for this long is taken to be over


@dataclass
class TaskHandler:
    """The executor holds the jobs' loaded kernels, and their test data in the folder `data`."""

    worker: str
    broker: Broker
    toolchain: Toolchain
    device: Device
    data: Path
    _executor: LocalExecutor | None = None
    _kind: object = None  # of the jobs that the executor suits
    _last_used: dict[str, float] = field(default_factory=dict)  # by each of those jobs

    def run(self, task: str, task_id: str, job: JobContext, *arguments: object) -> object:
        """Celery hands the result to the server, or raises the error there."""
        try:
            with self.broker.reached():
                if not self.broker.is_leased(task_id):
                    raise StoppedError
                log.info("%s for %s", task, job.arch)
                with self._lend(job) as executor, self._while_leased(task_id, executor.processes):
                    method = getattr(Tasks(self.broker, executor), task)
                    return to_jsonable_python(method(*arguments))
        except StoppedError:
            log.info("A %s task was withdrawn", task)
            raise Ignore from None
        except UnavailableError as error:
            log.warning("Waiting for %s", error)
            raise
        except Exception as error:
            is_known = isinstance(error, CktuneError | OSError)
            log.error("%s", error, exc_info=not is_known)
            cause = error if is_known else "an internal error; see the worker's log"
            raise SetupError(f"on the worker {self.worker}: {cause}") from None

    @contextmanager
    def _lend(self, job: JobContext) -> Iterator[LocalExecutor]:
        """The executor is replaced for another kind of job, after any error, and to drop the data
        of a job that is over."""
        kind = job.arch, job.ops, job.backend
        self._last_used.pop(job.run_id, None)
        is_stale = any(at < time.monotonic() - _SILENT_SECONDS for at in self._last_used.values())
        if is_stale or self._kind != kind:
            self._discard()
        self._executor, self._kind = self._executor or self._open(job), kind
        try:
            yield self._executor
        except BaseException:
            self._discard()
            raise
        self._last_used[job.run_id] = time.monotonic()

    def _open(self, job: JobContext) -> LocalExecutor:
        device, target = self.device.asked_for(job.backend), find_target(job.arch)
        if not device.backend.runs_machine_code:  # `cuda` and `cpu` run code for any target
            chip = device.timed_chip and replace(device.timed_chip, matrix=target.matrix)
            device = replace(device, target=target, timed_chip=chip)
        self.data.mkdir(parents=True, exist_ok=True)
        flags = self.toolchain.ck_flags(job.ops)
        return LocalExecutor(self.toolchain, device, flags, Processes(), self.data)

    def _discard(self) -> None:
        if self._executor:
            self._executor.processes.stop()
        shutil.rmtree(self.data, ignore_errors=True)
        self._executor, self._last_used = None, {}

    @contextmanager
    def _while_leased(self, task_id: str, processes: Processes) -> Iterator[None]:
        """Kills the task's child processes if the job is cancelled, or its server dies."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.5):
                with suppress(RedisError):
                    if not self.broker.is_leased(task_id):
                        processes.stop()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
        processes.raise_if_stopped()
