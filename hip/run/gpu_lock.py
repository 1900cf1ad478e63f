"""Taking turns on a machine's GPUs, among threads and processes.

filelock's `ReadWriteLock` does not serve, since it is an SQLite database, whose locks are unsafe on
NFS and whose file other users cannot write.
"""

import fcntl
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cktune.hip.cache import digest
from cktune.hip.processes import Processes
from cktune.hip.run.devices import Gpu

# Every user of a machine shares this folder, and containers share at most the cache.
MACHINE_FOLDER = Path("/tmp")
# The boot id is the same in all containers of a machine, and differs between machines.
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_BYTES_PER_SHARER = 2 * 2**30  # a child's context, and its small tensors


class GpuLocks:
    def __init__(self, cache: Path, gpus: Sequence[Gpu], processes: Processes) -> None:
        self._folders = dict.fromkeys(folder.resolve() for folder in (MACHINE_FOLDER, cache))
        self._host, self._processes = BOOT_ID.read_text(encoding="utf-8"), processes
        self._sharers = {
            gpu: threading.Semaphore(max(gpu.free_bytes // _BYTES_PER_SHARER, 1)) for gpu in gpus
        }

    def room(self) -> threading.Semaphore:
        """Limits the processes that open the first GPU and run nothing on it."""
        return next(iter(self._sharers.values()))

    @contextmanager
    def turn(self, *, alone: bool) -> Iterator[Gpu]:
        """Takes the first free GPU. Turns that are not `alone` may overlap each other."""
        while True:
            self._processes.raise_if_stopped()
            for gpu in self._sharers:
                with ExitStack() as held:
                    if self._take(gpu, alone, held):
                        yield gpu
                        return
            time.sleep(0.02)

    def _take(self, gpu: Gpu, alone: bool, held: ExitStack) -> bool:
        if not self._sharers[gpu].acquire(blocking=False):
            return False
        held.callback(self._sharers[gpu].release)
        for folder in self._folders:
            file = _open(folder / f"cktune-gpu-{digest([], self._host, gpu.address)}.lock")
            held.callback(os.close, file)
            try:
                fcntl.flock(file, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True


def _open(path: Path) -> int:
    """Opens for reading and writing, as NFS needs for both kinds of lock. Any user may open it."""
    with suppress(FileExistsError):
        made = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        os.fchmod(made, 0o666)
        return made
    return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
