"""A worker: one process for its GPU and one for each compiler, each a Celery consumer.

A consumer takes one task at a time and holds none back, so an idle worker always gets the next.
"""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import uuid
from contextlib import ExitStack, suppress
from importlib.metadata import version
from multiprocessing.connection import wait
from typing import Any

from celery import Task
from redis import RedisError

from cktune.hip.cache import Cache, digest
from cktune.hip.processes import Processes
from cktune.hip.results import Backend, SetupError
from cktune.hip.run.devices import backends_with_drivers, choose_device
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain.find import Toolchain
from cktune.hip.versions import native_sources
from cktune.service.cluster.broker import Broker, consumer_queues
from cktune.service.cluster.handler import TaskHandler
from cktune.service.cluster.tasks import TASK_NAMES, JobContext
from cktune.service.replies import Worker
from cktune.service.tuning.executors import UnavailableError
from cktune.solver import Target, find_target

log = logging.getLogger(__name__)


def work(
    broker: Broker,
    settings: BuildSettings,
    *,
    backend: str | None,
    target: Target | None,
    builds: bool,
    measures: bool,
) -> None:
    """Runs until Ctrl-C. The tasks that the worker then holds go to other workers."""
    # Unlike `tune`, a worker whose GPU fails does not go on with a lesser back end.
    backend = (backend or backends_with_drivers()[0]) if measures else Backend.CPU
    example = target or (None if backend == Backend.ROCM else find_target("gfx1030"))
    processes = Processes()
    toolchain, device = choose_device(settings, backend, example, processes)
    processes.stop()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join(10)  # the threads that waited on child processes must end before any fork
    units = f" ({device.compute_units} compute units)" if device.compute_units else ""
    worker = Worker(
        name=f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}",
        toolchain=_toolchain_digest(toolchain),
        compiler=toolchain.compiler,
        compilers=settings.compilers if builds else 0,
        backend=device.backend if measures else None,
        device=device.name + units if measures else None,
        arch=device.target.name if target or backend == Backend.ROCM else None,
    )
    fork, sentinels = multiprocessing.get_context("fork"), []
    with (
        Cache(toolchain.cache).scratch() as data,
        suppress(KeyboardInterrupt),
        ExitStack() as stack,
    ):
        for index, queues in enumerate(consumer_queues(worker)):
            handler = TaskHandler(worker.name, broker, toolchain, device, data / str(index))
            consumer = fork.Process(target=_consume, args=(handler, queues))
            consumer.start()
            stack.callback(consumer.join)
            stack.callback(consumer.kill)
            sentinels.append(consumer.sentinel)
        _send_heartbeats(broker, worker, sentinels)


def _send_heartbeats(broker: Broker, worker: Worker, sentinels: list[int]) -> None:
    """Until one of the consumers ends, which its entry in `sentinels` shows."""
    with broker.reached():
        broker.heartbeat(worker)
    log.info("Worker %s joins %s: %s", worker.name, broker.name, _offer(worker))
    try:
        while not wait(sentinels, timeout=1):
            with suppress(RedisError):  # the consumers log the failure, and connect again
                broker.heartbeat(worker)
        raise SetupError("one of this worker's processes has died")
    finally:
        with suppress(RedisError):
            broker.withdraw(worker)


def _toolchain_digest(toolchain: Toolchain) -> str:
    sources = native_sources()
    return digest(sources, version("cktune"), toolchain.compiler, toolchain.ck_digest)


def _offer(worker: Worker) -> str:
    measures = f"measures on {worker.device} for {worker.arch or 'any target'}"
    builds = f"builds {worker.compilers} at once with {worker.compiler}"
    return "; ".join([measures] * bool(worker.device) + [builds] * bool(worker.compilers))


def _consume(handler: TaskHandler, queues: list[str]) -> None:
    def run(task: "Task[..., object]", job: dict[str, Any], *arguments: object) -> object:
        return handler.run(task.name, str(task.request.id), JobContext(**job), *arguments)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # the parent gets these too, and ends the consumer
    threading.Thread(target=_die_with_parent, daemon=True).start()
    app = handler.broker.celery
    app.set_current()  # a consumer stores its results through the current app
    app.conf.result_backend_always_retry = True  # the server waits for a living worker's result
    for name in TASK_NAMES:
        app.task(name=name, bind=True, throws=(SetupError, UnavailableError))(run)
    quiet = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    app.WorkController(
        hostname=handler.worker, pool="solo", concurrency=1, queues=queues, **quiet
    ).start()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
