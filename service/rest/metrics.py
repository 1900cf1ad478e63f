"""The metrics for Prometheus, and the log of refused and failed requests."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPMethod

from prometheus_client import REGISTRY, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cktune.service.jobs.queue import JobQueue
from cktune.service.store.database import DatabaseError
from cktune.service.tuning.executors import ExecutorPool, UnavailableError

log = logging.getLogger(__name__)

LOOKUPS = Counter("cktune_lookups", "Look-ups, by their match.", ["match"])
_REQUESTS = Histogram(
    "cktune_request_seconds",
    "Requests, by how long they took.",
    ["method", "route", "status"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10),
)


class Gauges(Collector):
    """Read afresh at each scrape. A gauge whose source is down is left out."""

    def __init__(self, queue: JobQueue, executors: ExecutorPool) -> None:
        self._queue, self._executors = queue, executors

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with suppress(DatabaseError):
            jobs = GaugeMetricFamily("cktune_jobs", "Jobs, by their state.", labels=["state"])
            for state, count in self._queue.counts().items():
                jobs.add_metric([state.value], count)
            yield jobs
        with suppress(UnavailableError):
            devices = [worker.device or "none" for worker in self._executors.workers()]
            workers = GaugeMetricFamily("cktune_workers", "Workers, by GPU.", labels=["device"])
            for device in sorted(set(devices)):
                workers.add_metric([device], devices.count(device))
            yield workers

    def exposition(self) -> bytes:
        return generate_latest(REGISTRY) + generate_latest(self)


class MetricsMiddleware:
    """ASGI middleware. It labels a request by its route, and so repeats no client's text."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, note_status)
        finally:
            route = scope.get("route_path") or getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            _REQUESTS.labels(method, route, status).observe(time.perf_counter() - started)
            if status in (401, 403, 429) or status >= 500:
                client = (scope.get("client") or ["?"])[0]
                log.warning("Answered %s with %d to %s %s", client, status, method, route)
