"""What a cluster keeps in Redis beside its queues: who is alive, who has which order, and builds.

Celery would take an hour to notice a dead worker, and cannot stop a running task's compilers. So
each worker renews its heartbeat, and each server the tickets of the orders that it still wants.
"""

import json
import ssl
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from cktune.service.replies import Worker
from cktune.service.tuning.executors import UnavailableError
from cktune.solver import InputError

SILENCE_SECONDS = 15  # a heartbeat or a task_id lasts this long unless it is renewed
_KEPT_SECONDS = 1800  # a reply that nobody reads, or a build
_TIMEOUTS = {"socket_connect_timeout": 10, "socket_timeout": 30}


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
        self._url = url
        with self.reached():
            self._redis.ping()

    def celery(self) -> Celery:
        app = Celery("cktune", set_as_current=False)
        app.conf.update(
            broker_read_url=self._url,
            broker_write_url=self._url,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_transport_options=_TIMEOUTS,
            accept_content=["json"],
            task_serializer="json",
            task_ignore_result=True,
            worker_enable_remote_control=False,
            worker_prefetch_multiplier=1,
        )
        if self._url.startswith("rediss:") and "ssl_" not in urlsplit(self._url).query:
            app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}  # Celery's is none
        return app

    @contextmanager
    def reached(self) -> Iterator[None]:
        """Goes around every use of the broker or of Celery."""
        try:
            yield
        except (RedisError, OperationalError) as error:
            raise UnavailableError(f"the broker {self.name}, which fails: {error}") from None

    def announce(self, worker: Worker) -> None:
        self._redis.set(
            _key("heartbeat", worker.name), worker.model_dump_json(), ex=SILENCE_SECONDS
        )
        self._redis.sadd(_key("heartbeats"), worker.name)

    def withdraw(self, worker: Worker) -> None:
        self._redis.delete(_key("heartbeat", worker.name))

    def workers(self) -> list[Worker]:
        names = sorted(name.decode() for name in self._redis.smembers(_key("heartbeats")))
        heartbeats = self._redis.mget([_key("heartbeat", name) for name in names]) if names else []
        if gone := [
            name for name, heartbeat in zip(names, heartbeats, strict=True) if not heartbeat
        ]:
            self._redis.srem(_key("heartbeats"), *gone)
        return [Worker.model_validate_json(heartbeat) for heartbeat in heartbeats if heartbeat]

    def is_alive(self, worker: str) -> bool:
        return bool(self._redis.exists(_key("heartbeat", worker)))

    @contextmanager
    def task_id(self) -> Iterator[str]:
        """Leaving the block tells whoever has the order to stop."""
        task_id = uuid.uuid4().hex
        self._redis.set(_key("task_id", task_id), 1, ex=SILENCE_SECONDS)
        try:
            yield task_id
        finally:
            with suppress(RedisError):
                self._redis.delete(*(_key(kind, task_id) for kind in ("task_id", "taker", "reply")))

    def renew(self, task_id: str) -> bool:
        return bool(self._redis.expire(_key("task_id", task_id), SILENCE_SECONDS))

    def is_wanted(self, task_id: str) -> bool:
        return bool(self._redis.exists(_key("task_id", task_id)))

    def take(self, task_id: str, worker: str) -> bool:
        """True for the first worker to ask, if the order is still wanted."""
        return self.is_wanted(task_id) and bool(
            self._redis.set(_key("taker", task_id), worker, nx=True, ex=24 * 3600)
        )

    def taker(self, task_id: str) -> str | None:
        name = self._redis.get(_key("taker", task_id))
        return name.decode() if name else None

    def reply(self, task_id: str, reply: dict[str, Any]) -> None:
        key = _key("reply", task_id)
        self._redis.pipeline().rpush(key, json.dumps(reply)).expire(key, _KEPT_SECONDS).execute()

    def await_reply(self, task_id: str, seconds: float) -> dict[str, Any] | None:
        found = self._redis.blpop([_key("reply", task_id)], seconds)
        return json.loads(found[1]) if found else None

    def post(self, archive: str, content: bytes) -> None:
        self._redis.set(_key("archive", archive), content, ex=_KEPT_SECONDS)

    def fetch(self, archive: str) -> bytes:
        """Empty once it has expired."""
        return bytes(self._redis.get(_key("archive", archive)) or b"")


def _key(*parts: str) -> str:
    return ":".join(("cktune", *parts))
