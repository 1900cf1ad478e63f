"""What a cluster keeps in Redis beside its queues: who is alive, who has which order, and builds.

Celery would take an hour to notice a dead worker, and cannot stop a running task's compilers. So
each worker renews its card, and each server the tickets of the orders that it still wants.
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
from cktune.service.tuning.pools import UnavailableError
from cktune.solver import InputError

SILENCE_SECONDS = 15  # a card or a ticket lasts this long unless it is renewed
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
        self._redis.set(_key("card", worker.name), worker.model_dump_json(), ex=SILENCE_SECONDS)
        self._redis.sadd(_key("cards"), worker.name)

    def withdraw(self, worker: Worker) -> None:
        self._redis.delete(_key("card", worker.name))

    def workers(self) -> list[Worker]:
        names = sorted(name.decode() for name in self._redis.smembers(_key("cards")))
        cards = self._redis.mget([_key("card", name) for name in names]) if names else []
        if gone := [name for name, card in zip(names, cards, strict=True) if not card]:
            self._redis.srem(_key("cards"), *gone)
        return [Worker.model_validate_json(card) for card in cards if card]

    def is_alive(self, worker: str) -> bool:
        return bool(self._redis.exists(_key("card", worker)))

    @contextmanager
    def ticket(self) -> Iterator[str]:
        """Leaving the block tells whoever has the order to stop."""
        ticket = uuid.uuid4().hex
        self._redis.set(_key("ticket", ticket), 1, ex=SILENCE_SECONDS)
        try:
            yield ticket
        finally:
            with suppress(RedisError):
                self._redis.delete(*(_key(kind, ticket) for kind in ("ticket", "taker", "reply")))

    def renew(self, ticket: str) -> bool:
        return bool(self._redis.expire(_key("ticket", ticket), SILENCE_SECONDS))

    def is_wanted(self, ticket: str) -> bool:
        return bool(self._redis.exists(_key("ticket", ticket)))

    def take(self, ticket: str, worker: str) -> bool:
        """True for the first worker to ask, if the order is still wanted."""
        return self.is_wanted(ticket) and bool(
            self._redis.set(_key("taker", ticket), worker, nx=True, ex=24 * 3600)
        )

    def taker(self, ticket: str) -> str | None:
        name = self._redis.get(_key("taker", ticket))
        return name.decode() if name else None

    def reply(self, ticket: str, reply: dict[str, Any]) -> None:
        key = _key("reply", ticket)
        self._redis.pipeline().rpush(key, json.dumps(reply)).expire(key, _KEPT_SECONDS).execute()

    def await_reply(self, ticket: str, seconds: float) -> dict[str, Any] | None:
        found = self._redis.blpop([_key("reply", ticket)], seconds)
        return json.loads(found[1]) if found else None

    def post(self, parcel: str, content: bytes) -> None:
        self._redis.set(_key("parcel", parcel), content, ex=_KEPT_SECONDS)

    def fetch(self, parcel: str) -> bytes:
        """Empty once it has expired."""
        return bytes(self._redis.get(_key("parcel", parcel)) or b"")


def _key(*parts: str) -> str:
    return ":".join(("cktune", *parts))
