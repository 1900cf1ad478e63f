"""The build cache: folders that appear whole, and are rebuilt if they are ever damaged."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_SEAL = ".digest"
_ABANDONED_SECONDS = 7 * 24 * 3600


def digest(files: Iterable[Path], *texts: str) -> str:
    hashed = hashlib.sha256("\0".join(texts).encode())
    for file in files:
        hashed.update(file.name.encode() + b"\0" + file.read_bytes())
    return hashed.hexdigest()[:24]


class Cache:
    def __init__(self, root: Path) -> None:
        self._entries = root / "builds"
        self._scratch = root / "scratch"
        for folder in (self._entries, self._scratch):
            folder.mkdir(parents=True, exist_ok=True)
        for left in self._scratch.iterdir():  # by a process that was killed
            with suppress(FileNotFoundError):
                if left.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(left, ignore_errors=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def find(self, key: str) -> Path | None:
        folder = self._entries / key
        with suppress(FileNotFoundError):
            if (folder / _SEAL).read_bytes() == _digest(folder):
                return folder
        return None

    def get(self, key: str, make: Callable[[Path], object]) -> Path:
        """The entry for `key`. If there is none, `make` fills an empty folder to become it."""
        if found := self.find(key):
            return found
        with self.scratch() as scratch:
            made = scratch / "entry"
            made.mkdir()
            make(made)
            (made / _SEAL).write_bytes(_digest(made))
            if not self.find(key):  # another process may have made it meanwhile
                with suppress(FileNotFoundError):
                    (self._entries / key).rename(scratch / "damaged")
                try:
                    made.rename(self._entries / key)
                except OSError:
                    if not self.find(key):
                        raise
        return self._entries / key

    def forget(self, key: str) -> None:
        shutil.rmtree(self._entries / key, ignore_errors=True)


def _digest(folder: Path) -> bytes:
    return digest(sorted(p for p in folder.rglob("*") if p.is_file() and p.name != _SEAL)).encode()
