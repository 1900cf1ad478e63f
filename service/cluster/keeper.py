"""Keeping a worker's bench from order to order, with its test data and its loaded kernels."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cktune.hip.devices import Device
from cktune.hip.processes import Processes
from cktune.hip.runtimes import Backend
from cktune.hip.toolchain import Toolchain
from cktune.service.benches import LocalBench
from cktune.service.cluster.orders import Order
from cktune.solver import find_target

_SILENT_SECONDS = 120  # a job that has sent nothing for this long is taken to be over


class Keeper:
    """`data` is a folder of its own."""

    def __init__(self, toolchain: Toolchain, device: Device, data: Path) -> None:
        self.toolchain, self._device, self._data = toolchain, device, data
        self._bench: LocalBench | None = None
        self._heard: dict[str, float] = {}  # when each job that used this bench last did

    @contextmanager
    def lend(self, order: Order) -> Iterator[LocalBench]:
        """A new one for another target, after any error, and to be rid of an ended job's data."""
        self._heard.pop(order.session, None)
        is_cluttered = any(at < time.monotonic() - _SILENT_SECONDS for at in self._heard.values())
        if self._bench and (is_cluttered or self._bench.environment.arch != order.arch):
            self._discard(self._bench)
        bench = self._bench = self._bench or self._open(order.arch)
        try:
            yield bench
        except BaseException:
            self._discard(bench)
            raise
        self._heard[order.session] = time.monotonic()

    def _open(self, arch: str) -> LocalBench:
        device, target = self._device, find_target(arch)
        if device.backend is not Backend.ROCM:  # the stand-ins run code for any target
            chip = target.chip if device.backend is Backend.CPU else device.chip
            device = replace(device, target=target, chip=chip)
        self._data.mkdir(parents=True, exist_ok=True)
        return LocalBench(self.toolchain, device, (), Processes(), self._data)

    def _discard(self, bench: LocalBench) -> None:
        bench.processes.stop()
        shutil.rmtree(self._data, ignore_errors=True)
        self._bench, self._heard = None, {}
