"""The cluster's Redis. Celery queues the tasks, and keeps their states, results and errors.

Four things are cktune's own, since Celery's do not serve:

- Heartbeats. A busy consumer answers no `inspect` and sends no events.
- Leases, which the server renews while it wants a task. `revoke` reaches no busy consumer and
  never comes from a killed server, and `expires` is fixed when a task is sent.
- Sending a lost task again. With `acks_late`, Redis gives a dead worker's task back only after a
  timeout that must exceed the longest build, and gives back nothing after its own restart.
- Build archives, which go from worker to worker and would not fit a JSON result.
"""

import logging
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from celery import Celery, exceptions, states, uuid
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from cktune.hip.cache import digest
from cktune.hip.results import SetupError
from cktune.service.replies import Worker
from cktune.service.tuning.executors import UnavailableError
from cktune.solver import InputError
from cktune.solver.hardware.targets import TARGETS

log = logging.getLogger(__name__)
# When Redis fails, this logger asks for a restart, though the jobs only have to wait.
logging.getLogger("celery.backends.asynchronous").disabled = True

SILENCE_SECONDS = 15  # a heartbeat or a lease lasts this long unless it is renewed
_KEPT_SECONDS = 1800  # a result that nobody reads, or a build archive
_MOST_DEATHS = 3  # of workers that had the same task
_TIMEOUTS = {"socket_connect_timeout": 10, "socket_timeout": 30}


class _LostError(Exception):
    """A task will have no result. The arguments name the worker that died with it, if any."""


class Broker:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("redis", "rediss") or "@" in parts.path + parts.fragment:
                raise ValueError
            self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
            self._redis: Any = Redis.from_url(url, **_TIMEOUTS)
        except ValueError:  # its text may repeat a password
            raise InputError(
                "the broker's URL is like redis://:PASSWORD@host:6379/0, with any / ? # or @ in "
                "the password percent-encoded"
            ) from None
        self.celery = _celery(url)
        with self.reached():
            self._redis.ping()

    @contextmanager
    def reached(self) -> Iterator[None]:
        """Turns a failure of Redis into `UnavailableError`."""
        try:
            yield
        except (RedisError, OperationalError, RuntimeError) as error:
            # Celery's result backend raises a RuntimeError when it cannot connect again.
            cause = error.__cause__ if isinstance(error, RuntimeError) else error
            if not isinstance(cause, RedisError | OperationalError):
                raise
            raise UnavailableError(f"the broker {self.name}, which fails: {cause}") from None

    def heartbeat(self, worker: Worker) -> None:
        self._redis.set(f"cktune:worker:{worker.name}", worker.model_dump_json(), SILENCE_SECONDS)

    def withdraw(self, worker: Worker) -> None:
        self._redis.delete(f"cktune:worker:{worker.name}")

    def workers(self) -> list[Worker]:
        with self.reached():
            keys = sorted(set(self._redis.scan_iter("cktune:worker:*", count=1000)))
            return [Worker.model_validate_json(each) for each in self._redis.mget(keys) if each]

    def is_leased(self, task_id: str) -> bool:
        return bool(self._redis.exists(f"cktune:lease:{task_id}"))

    def put_archive(self, name: str, content: bytes) -> None:
        self._redis.set(f"cktune:archive:{name}", content, _KEPT_SECONDS)

    def get_archive(self, name: str) -> bytes:
        """Empty once the archive has expired."""
        return bytes(self._redis.get(f"cktune:archive:{name}") or b"")

    def call(
        self, task: str, arguments: Sequence[object], queue: str, checkpoint: Callable[[], None]
    ) -> object:
        """The task's result. An error from `checkpoint` stops the task on its worker."""
        dead: list[str] = []
        while len(dead) < _MOST_DEATHS:
            try:
                with self.reached():
                    return self._call_once(task, arguments, queue, checkpoint)
            except _LostError as lost:
                holder = next(iter(lost.args), "its queue")
                log.warning("A %s task was lost with %s; sending it again", task, holder)
                dead += lost.args
        raise SetupError(f"these workers died with the same {task} task: {', '.join(dead)}")

    def _call_once(
        self, task: str, arguments: Sequence[object], queue: str, checkpoint: Callable[[], None]
    ) -> object:
        checkpoint()
        task_id, seen, holder = uuid(), self._serving(queue), None
        self._redis.set(lease := f"cktune:lease:{task_id}", 1, SILENCE_SECONDS)
        result = self.celery.send_task(task, arguments, task_id=task_id, queue=queue)
        try:
            while True:
                with suppress(exceptions.TimeoutError):
                    return result.get(timeout=0.5)
                checkpoint()
                meta, living = self.celery.backend.get_task_meta(task_id), self._serving(queue)
                if meta["status"] == states.STARTED:
                    holder = meta["result"]["hostname"].partition("@")[2]
                if holder and holder not in living:
                    raise _LostError(holder)
                # Any worker of the queue may have died between getting the task and starting it.
                if (not holder and seen - living) or not self._redis.expire(lease, SILENCE_SECONDS):
                    raise _LostError
                seen |= living
        finally:
            self._redis.delete(lease)
            result.forget()

    def _serving(self, queue: str) -> set[str]:
        if names := {x.name for x in self.workers() for own in consumer_queues(x) if queue in own}:
            return names
        raise UnavailableError(f"a worker in place of the last one that served {queue}")


def _celery(url: str) -> Celery:
    app = Celery("cktune", set_as_current=False)
    app.backend_cls = url  # the setting `result_backend` would yield to CELERY_RESULT_BACKEND
    app.conf.update(
        broker_read_url=url,
        broker_write_url=url,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options=_TIMEOUTS,
        result_backend_transport_options={"retry_policy": {"max_retries": 0}},  # a job waits
        result_expires=_KEPT_SECONDS,
        accept_content=["json"],
        task_track_started=True,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1,
        **{f"redis_{name}": seconds for name, seconds in _TIMEOUTS.items()},
    )
    if url.startswith("rediss:"):  # by default, Celery checks no certificate
        app.conf.redis_backend_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
        if "ssl_" not in urlsplit(url).query:
            app.conf.broker_use_ssl = app.conf.redis_backend_use_ssl
    return app


def build_queue(worker: Worker) -> str:
    """A result is stored under one compiler and one CK, so any worker that has those will do."""
    return f"cktune.build.{worker.toolchain}"


def measure_queue(worker: Worker, arch: str) -> str:
    return f"cktune.measure.{arch}.{digest([], worker.toolchain, str(worker.device))}"


def consumer_queues(worker: Worker) -> list[list[str]]:
    """The queues of each of the worker's consumers: one for each compiler, and one for its GPU."""
    measuring = [measure_queue(worker, x) for x in ([worker.arch] if worker.arch else TARGETS)]
    return [[build_queue(worker)]] * worker.compilers + [measuring] * bool(worker.device)
