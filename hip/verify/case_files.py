"""The folders that hold a job's test data, one for each problem."""

import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cktune.hip.cache import digest
from cktune.solver import Problem


class CaseFiles:
    """`write` fills a problem's folder. Where the folders have more than `most_bytes`, those that
    were used longest ago are deleted, and are written again if they are needed again."""

    def __init__(self, root: Path, write: Callable[[Problem, Path], None], most_bytes: int) -> None:
        self._root, self._write, self._most_bytes = root, write, most_bytes
        self._lock = threading.Lock()
        self._writing: dict[Path, threading.Lock] = {}
        self._users: Counter[Path] = Counter()
        self._sizes: dict[Path, int] = {}  # in the order of their last use

    @contextmanager
    def use(self, problem: Problem) -> Iterator[Path]:
        """The folder stays until the block ends."""
        folder = self._root / digest([], str(problem))
        with self._lock:
            self._users[folder] += 1
        try:
            with self._writing.setdefault(folder, threading.Lock()):
                if folder not in self._sizes:
                    folder.mkdir(exist_ok=True)
                    self._write(problem, folder)
                self._note_use(folder)
            yield folder
        finally:
            with self._lock:
                self._users[folder] -= 1

    def _note_use(self, folder: Path) -> None:
        with self._lock:
            size = self._sizes.pop(folder, 0) or sum(x.stat().st_size for x in folder.iterdir())
            self._sizes[folder] = size
            excess = sum(self._sizes.values()) - self._most_bytes
            for old in list(self._sizes) if excess > 0 else ():
                if excess > 0 and not self._users[old]:
                    excess -= self._sizes.pop(old)
                    shutil.rmtree(old)
