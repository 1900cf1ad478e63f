"""The build cache: folders that appear whole, are rebuilt if they are ever damaged, and are evicted
when they outgrow `CKTUNE_CACHE_LIMIT`."""

import hashlib
import os
import shutil
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from filelock import BaseFileLock, FileLock, Timeout

from cktune.hip.settings import load_settings

_SEAL = ".digest"
_HELD = "held"
_AFTER_EVICTION = 0.9  # of the limit, so that not every build starts a scan
_ABANDONED_SECONDS = 7 * 24 * 3600


def digest(files: Iterable[Path], *texts: str) -> str:
    hashed = hashlib.sha256("\0".join(texts).encode())
    for file in files:
        hashed.update(file.name.encode() + b"\0" + file.read_bytes())
    return hashed.hexdigest()[:24]


class Cache:
    """A caller goes on using the paths that it was given. So each `Cache` holds a lease until it is
    closed or dropped, and no entry is evicted that was used since the oldest lease began."""

    def __init__(self, root: Path) -> None:
        self._entries, self._scratch, self._leases = folders = [
            root / name for name in ("builds", "scratch", "leases")
        ]
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for left in self._scratch.iterdir():  # by a process that was killed
            with suppress(FileNotFoundError):
                if left.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(left, ignore_errors=True)
        self._making: dict[str, threading.Lock] = {}
        self._limit = load_settings().cache_limit
        self._total = root / "builds.size"  # a running sum, which spares most scans of the entries
        self._lock = FileLock(root / "builds.lock")  # on the sum, the leases and each entry's time
        with self._lock:
            lease = FileLock(Path(mkdtemp(dir=self._leases), _HELD), thread_local=False)
            lease.acquire()
        self._release = weakref.finalize(self, _end_lease, lease)

    def close(self) -> None:
        self._release()
        with suppress(OSError):  # such as a full disk, which has been reported
            self._grow(0)

    def scratch(self) -> AbstractContextManager[Path]:
        """The folder does not keep the lease alive."""
        return _temporary_folder(self._scratch)

    def find(self, key: str) -> Path | None:
        folder = self._entries / key
        with suppress(FileNotFoundError):
            with self._lock:
                os.utime(folder)  # a folder's time is that of its last use
            if (folder / _SEAL).read_bytes() == _digest(folder):
                return folder
        return None

    def get(self, key: str, make: Callable[[Path], object]) -> Path:
        """The entry for `key`. If there is none, `make` fills an empty folder to become it, and
        other threads that ask for the entry wait."""
        with self._making.setdefault(key, threading.Lock()):
            return self.find(key) or self._make(key, make)

    def _make(self, key: str, make: Callable[[Path], object]) -> Path:
        with self.scratch() as scratch:
            made = scratch / "entry"
            made.mkdir()
            make(made)
            (made / _SEAL).write_bytes(_digest(made))
            if not self.find(key):  # another process may have made it meanwhile
                with suppress(FileNotFoundError):
                    (self._entries / key).rename(scratch / "damaged")
                try:
                    with self._lock:
                        os.utime(made.rename(self._entries / key))
                except OSError:
                    if not self.find(key):
                        raise
                self._grow(_size(self._entries / key))
        return self._entries / key

    def forget(self, key: str) -> None:
        shutil.rmtree(self._entries / key, ignore_errors=True)

    def _grow(self, added: int) -> None:
        with self._lock:
            try:
                total = int(self._total.read_text()) + added
            except (FileNotFoundError, ValueError):
                total = None
            if total is None or total > self._limit:
                total = self._evict()
            self._total.write_text(str(total))

    def _evict(self) -> int:
        """Removes the least recently used entries if the cache is too large. Returns its size."""
        entries = []
        for folder in self._entries.iterdir():
            with suppress(FileNotFoundError):
                entries.append((folder.stat().st_mtime_ns, _size(folder), folder))
        total = sum(size for _, size, _ in entries)
        if total > self._limit:
            in_use_since = min(self._lease_times(), default=inf)
            for used_at, size, folder in sorted(entries):
                if used_at >= in_use_since or total <= _AFTER_EVICTION * self._limit:
                    break
                self.forget(folder.name)
                total -= size
        return total

    def _lease_times(self) -> Iterator[int]:
        """When each lease that is still held began, by the clock that dates the entries."""
        for folder in self._leases.iterdir():
            with suppress(FileNotFoundError):
                began = folder.stat().st_mtime_ns
                try:
                    _end_lease(FileLock(folder / _HELD).acquire(blocking=False).lock)
                except (Timeout, PermissionError):
                    yield began


def _end_lease(lease: BaseFileLock) -> None:
    shutil.rmtree(Path(lease.lock_file).parent, ignore_errors=True)
    lease.release()


@contextmanager
def _temporary_folder(parent: Path) -> Iterator[Path]:
    with TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _size(folder: Path) -> int:
    """A small entry takes a whole block for its folder."""
    return folder.stat().st_size + sum(each.lstat().st_size for each in folder.rglob("*"))


def _digest(folder: Path) -> bytes:
    return digest(sorted(p for p in folder.rglob("*") if p.is_file() and p.name != _SEAL)).encode()
