"""Keeping a worker's executor from order to order, with its test data and its loaded kernels."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cktune.hip.executor import LocalExecutor
from cktune.hip.processes import Processes
from cktune.hip.run.devices import Device
from cktune.hip.toolchain.find import Toolchain
from cktune.service.cluster.messages import Order
from cktune.solver import find_target

_SILENT_SECONDS = 120  # a job that has sent nothing for this long is taken to be over


class ExecutorCache:
    """`data` is a folder of its own."""

    def __init__(self, toolchain: Toolchain, device: Device, data: Path) -> None:
        self.toolchain, self._device, self._data = toolchain, device, data
        self._executor: LocalExecutor | None = None
        self._kind: object = None
        self._heard: dict[str, float] = {}  # when each job that used this executor last did

    @contextmanager
    def lend(self, order: Order) -> Iterator[LocalExecutor]:
        """A new one for another kind of job, after any error, and to drop an ended job's data."""
        kind = order.arch, order.ops, order.backend
        self._heard.pop(order.session, None)
        is_cluttered = any(at < time.monotonic() - _SILENT_SECONDS for at in self._heard.values())
        if self._executor and (is_cluttered or self._kind != kind):
            self._discard(self._executor)
        executor = self._executor = self._executor or self._open(order)
        self._kind = kind
        try:
            yield executor
        except BaseException:
            self._discard(executor)
            raise
        self._heard[order.session] = time.monotonic()

    def _open(self, order: Order) -> LocalExecutor:
        device, target = self._device.asked_for(order.backend), find_target(order.arch)
        if not device.backend.runs_machine_code:  # the stand-ins run code for any target
            chip = device.timed_chip and replace(device.timed_chip, matrix=target.matrix)
            device = replace(device, target=target, timed_chip=chip)
        self._data.mkdir(parents=True, exist_ok=True)
        return LocalExecutor(
            self.toolchain, device, self.toolchain.ck_flags(order.ops), Processes(), self._data
        )

    def _discard(self, executor: LocalExecutor) -> None:
        executor.processes.stop()
        shutil.rmtree(self._data, ignore_errors=True)
        self._executor, self._heard = None, {}
