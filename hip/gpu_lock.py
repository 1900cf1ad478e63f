"""Taking turns on a GPU, among threads and processes."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cktune.hip.cache import digest
from cktune.hip.devices import Device
from cktune.hip.processes import Processes
from cktune.hip.runtimes import Backend

_CHOOSERS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_BYTES_PER_SHARER = 2 * 2**30  # a child's context, and its small tensors


class GpuLock:
    def __init__(self, folder: Path, device: Device, processes: Processes) -> None:
        # The GPU in use is the first that these variables leave visible.
        firsts = (os.environ.get(name, "").partition(",")[0].strip() or "0" for name in _CHOOSERS)
        self._path = folder / f"{device.backend}-{digest([], *firsts)}.lock"
        self._is_gpu, self._processes = device.backend is not Backend.CPU, processes
        self._sharers = threading.Semaphore(max(device.free_bytes // _BYTES_PER_SHARER, 1))

    def room(self) -> threading.Semaphore:
        """For a process that opens the GPU and runs nothing on it."""
        return self._sharers

    @contextmanager
    def turn(self, *, alone: bool) -> Iterator[None]:
        """A turn that is not `alone` may overlap others of its kind."""
        if not self._is_gpu:
            yield
            return
        with self._sharers, self._path.open("a") as file:
            while True:
                self._processes.raise_if_stopped()
                try:
                    fcntl.flock(file, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(0.02)
            yield
