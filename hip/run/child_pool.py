"""The parent's side of a child process that serves one task after another."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from cktune.hip.cache import Cache
from cktune.hip.processes import Processes
from cktune.hip.results import Failure, Outcome
from cktune.hip.run.child_main import DONE, GO

_END = b"e"
# NumPy's temporary arrays then reuse their pages, whose faults would cost more than the arithmetic.
_KEEPING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


class Child:
    """Tasks and results are files in a scratch folder. Two pipes there say when one is ready."""

    def __init__(
        self, runner: Path, cache: Cache, processes: Processes, variables: Mapping[str, str]
    ) -> None:
        self.tasks = 0
        held = ExitStack()
        self._folder = held.enter_context(cache.scratch())
        for name in ("to", "from"):
            os.mkfifo(self._folder / name)
        self._requests, self._replies = (
            held.enter_context((self._folder / name).open("r+b", 0)) for name in ("to", "from")
        )
        weakref.finalize(self, held.close)
        self._ended: Future[subprocess.CompletedProcess[str]] = Future()
        command = [sys.executable, "-P", "-m", "cktune.hip.run.child_main", runner, self._folder]
        arguments = processes, command, {**_KEEPING_MEMORY, **os.environ, **variables}
        threading.Thread(target=self._wait, args=arguments, daemon=True).start()

    def _wait(
        self, processes: Processes, command: list[str | Path], env: Mapping[str, str]
    ) -> None:
        try:
            self._ended.set_result(processes.run(command, env=env))
        except BaseException as error:
            self._ended.set_exception(error)
        with suppress(ValueError):  # the pipe is closed when Python exits
            self._replies.write(_END)

    def ask(self, request: tuple[str | None, object, int]) -> Any:
        """`request` is the GPU to pose as, the task, and its time limit in seconds."""
        self.tasks, started = self.tasks + 1, time.monotonic()
        was_gone = self._ended.done() and self.tasks > 1
        (self._folder / "task").write_bytes(pickle.dumps(request))
        self._requests.write(GO)
        if self._replies.read(1) == DONE:
            return pickle.loads((self._folder / "result").read_bytes())
        if was_gone:
            return Failure(Outcome.CRASHED, "the child had ended")
        done = self._ended.result()
        if done.returncode == -signal.SIGALRM:
            return Failure(Outcome.HUNG, f"no result after {time.monotonic() - started:.0f} s")
        cause = signal.strsignal(-done.returncode) if done.returncode < 0 else None
        last_line = done.stdout.strip().splitlines()[-1:]
        return Failure(Outcome.CRASHED, ": ".join(filter(None, [cause, *last_line]))[:500])

    def dismiss(self) -> None:
        self._requests.write(_END)
