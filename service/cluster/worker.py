"""A worker: one process for its GPU and one for each compiler, each a Celery consumer.

A consumer takes one order at a time and holds none back, so an idle worker always gets the next.
"""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from multiprocessing.connection import wait

from cktune.hip.cache import Cache, digest
from cktune.hip.processes import Processes
from cktune.hip.results import Backend, SetupError
from cktune.hip.run.devices import Device, backends_with_drivers, choose_device
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain.find import NATIVE, Toolchain
from cktune.service.cluster.broker import Broker
from cktune.service.cluster.executor_cache import ExecutorCache
from cktune.service.cluster.messages import TASK, build_queue, measure_queues
from cktune.service.cluster.tasks import TaskHandler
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
    """Runs until Ctrl-C. Orders that it then holds go to other workers."""
    # Unlike `tune`, a worker whose GPU fails does not go on with a lesser back end.
    backend = (backend or backends_with_drivers()[0]) if measures else Backend.CPU
    example = target or (None if backend == Backend.ROCM else find_target("gfx1030"))
    processes = Processes()
    toolchain, device = choose_device(settings, backend, example, processes)
    processes.stop()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join(10)  # those that waited on its children, before any fork
    heartbeat = Worker(
        name=f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}",
        toolchain=_toolchain_digest(toolchain),
        compiler=toolchain.compiler,
        compilers=settings.compilers if builds else 0,
        backend=device.backend if measures else None,
        device=_kind(device) if measures else None,
        arch=device.target.name if target or backend == Backend.ROCM else None,
    )
    queues = [[build_queue(heartbeat)]] * heartbeat.compilers + [
        measure_queues(heartbeat)
    ] * measures
    with Cache(toolchain.cache).scratch() as data, suppress(KeyboardInterrupt):
        handlers = {
            TaskHandler(
                heartbeat.name, broker, ExecutorCache(toolchain, device, data / str(index))
            ): own
            for index, own in enumerate(queues)
        }
        with _consumers(handlers) as sentinels, _announced(broker, heartbeat):
            log.info("Worker %s joins %s: %s", heartbeat.name, broker.name, _offer(heartbeat))
            while not wait(sentinels, timeout=1):
                with suppress(UnavailableError), broker.reached():  # Celery logs it, and retries
                    broker.announce(heartbeat)
            raise SetupError("one of this worker's processes has died")


def _toolchain_digest(toolchain: Toolchain) -> str:
    sources = sorted(NATIVE.glob("*.?pp"))
    return digest(sources, version("cktune"), toolchain.compiler, toolchain.ck_digest)


def _kind(device: Device) -> str:
    units = f" ({device.compute_units} compute units)" if device.compute_units else ""
    return device.name + units


def _offer(heartbeat: Worker) -> str:
    measures = f"measures on {heartbeat.device} for {heartbeat.arch or 'any target'}"
    builds = f"builds {heartbeat.compilers} at once with {heartbeat.compiler}"
    return "; ".join([measures] * bool(heartbeat.device) + [builds] * bool(heartbeat.compilers))


@contextmanager
def _announced(broker: Broker, heartbeat: Worker) -> Iterator[None]:
    with broker.reached():
        broker.announce(heartbeat)
    try:
        yield
    finally:
        with suppress(UnavailableError), broker.reached():
            broker.withdraw(heartbeat)


@contextmanager
def _consumers(handlers: dict[TaskHandler, list[str]]) -> Iterator[list[int]]:
    fork = multiprocessing.get_context("fork")
    children = []
    try:
        for handler, queues in handlers.items():
            child = fork.Process(target=_consume, args=(handler, queues))
            child.start()
            children.append(child)
        yield [child.sentinel for child in children]
    finally:
        for child in children:
            child.kill()
            child.join()


def _consume(handler: TaskHandler, queues: list[str]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # the parent gets them too, and ends it
    threading.Thread(target=_die_with_parent, daemon=True).start()
    app = handler.broker.celery()

    @app.task(name=TASK)
    def order(task_id: str, message: dict[str, object]) -> None:
        handler.serve(task_id, message)

    app.WorkController(
        pool="solo",
        concurrency=1,
        queues=queues,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
