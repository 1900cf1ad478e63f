"""Carrying out a server's orders on this machine's executor."""

import io
import logging
import threading
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cktune.hip.builds.builder import Build
from cktune.hip.cache import Cache
from cktune.hip.executor import LocalExecutor, Plan
from cktune.hip.processes import Processes, StoppedError
from cktune.hip.results import Failure, Measurement
from cktune.service.cluster.broker import Broker
from cktune.service.cluster.executor_cache import ExecutorCache
from cktune.service.cluster.messages import BuildRef, Order
from cktune.service.store.records import InstanceRecord, result_json
from cktune.service.tuning.executors import UnavailableError
from cktune.solver import CktuneError, Problem, read_problem
from cktune.solver.ops import BY_DEVICE_OP

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskHandler:
    """Takes one order at a time."""

    name: str
    broker: Broker
    executors: ExecutorCache

    def serve(self, task_id: str, message: dict[str, Any]) -> None:
        try:
            with self.broker.reached():
                if not self.broker.take(task_id, self.name):
                    return
            order = Order(**message)
            log.info("%s for %s %s", order.verb, order.arch, order.problem)
            with (
                self.executors.lend(order) as executor,
                self._while_wanted(task_id, executor.processes),
            ):
                reply = {"value": self._carry_out(order, executor)}
        except StoppedError:
            log.info("The order was withdrawn")
            reply = {}
        except UnavailableError as error:
            log.warning("Waiting for %s", error)
            reply = {}
        except (CktuneError, OSError) as error:
            log.error("%s", error)
            reply = {"error": str(error)}
        except Exception:
            log.exception("An order failed")
            reply = {"error": "an internal error; see the worker's log"}
        self._hand_in(task_id, reply)

    def _hand_in(self, task_id: str, reply: dict[str, Any]) -> None:
        """An empty reply asks for the order to be sent again."""
        while True:
            with suppress(UnavailableError), self.broker.reached():
                return self.broker.reply(task_id, reply)
            time.sleep(1)

    def _carry_out(self, order: Order, executor: LocalExecutor) -> object:
        if order.verb == "describe":
            chip = executor.device.timed_chip
            return {
                "environment": asdict(executor.environment),
                "timed_chip": chip and asdict(chip),
            }
        if order.verb == "build":
            instances = [each.to_instance() for each in order.instances]
            builds = executor.build(instances, draft=order.is_draft)
            for folder in {each.folder for each in builds if isinstance(each, Build)}:
                with self.broker.reached():
                    self.broker.post(folder.name, _pack(folder))
            return [asdict(b) if isinstance(b, Failure) else _build_ref(b, order) for b in builds]
        problem = read_problem(order.problem)
        if order.verb == "stock":
            stock = executor.stock(BY_DEVICE_OP[order.device_op], problem)
            return [InstanceRecord.of(each).model_dump() for each in stock]
        if order.verb == "check_room":
            executor.check_room(problem)
            return None
        planned = [self._plan(executor, each, problem) for each in order.build_refs]
        plans = [each for each in planned if isinstance(each, Plan)]
        failure = next((each for each in planned if isinstance(each, Failure)), None)
        if order.verb == "compare":
            compared = failure or executor.compare(plans)
            return asdict(compared) if isinstance(compared, Failure) else {"samples_ms": compared}
        if failure:
            return result_json(
                Measurement.failed(order.build_refs[0].instance.to_instance(), failure)
            )
        return result_json(executor.measure(plans[0], order.give_up_ms))

    def _plan(
        self, executor: LocalExecutor, build_ref: BuildRef, problem: Problem
    ) -> Plan | Failure:
        instance = build_ref.instance.to_instance()

        def unpack(folder: Path) -> None:
            with self.broker.reached():
                archive = self.broker.fetch(build_ref.archive)
            zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)

        try:
            folder = Cache(self.executors.toolchain.cache).get(build_ref.archive, unpack)
            build: Build | Failure = Build(instance, folder, build_ref.entry_point)
        except (zipfile.BadZipFile, zlib.error):
            log.warning("The build %s has expired or is damaged; building here", build_ref.archive)
            (build,) = executor.build([instance], draft=build_ref.is_draft)
        return build if isinstance(build, Failure) else executor.plan(build, problem)

    @contextmanager
    def _while_wanted(self, task_id: str, processes: Processes) -> Iterator[None]:
        """Kills the children if the job is cancelled, or its server dies."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.5):
                with suppress(UnavailableError), self.broker.reached():
                    if not self.broker.is_wanted(task_id):
                        processes.stop()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
        processes.raise_if_stopped()


def _build_ref(build: Build, order: Order) -> dict[str, Any]:
    record = InstanceRecord.of(build.instance)
    build_ref = BuildRef(
        instance=record,
        archive=build.folder.name,
        entry_point=build.entry_point,
        is_draft=order.is_draft,
    )
    return build_ref.model_dump()


def _pack(folder: Path) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in folder.iterdir():
            archive.write(file, file.name)
    return content.getvalue()
