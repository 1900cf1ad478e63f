"""Child processes that can all be stopped at once."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

Command = Sequence[str | Path]


class StoppedError(Exception):
    """The work was stopped from outside, and has no result."""


class Processes:
    """Each child leads its own process group, so that stopping it stops what it started."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[str]] = set()
        self._stopped = self._paused = False

    def run(
        self, command: Command, *, timeout: float | None = None, cwd: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Standard output and error come back together, in `stdout`."""
        with self._lock:
            self.raise_if_stopped()
            process = subprocess.Popen(
                command,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
            self._running.add(process)
        try:
            with process:
                try:
                    output, _ = process.communicate(timeout=timeout)
                finally:
                    _kill(process)
        finally:
            with self._lock:
                self._running.remove(process)
        self.raise_if_stopped()
        return subprocess.CompletedProcess(command, process.returncode, output)

    def raise_if_stopped(self) -> None:
        if self._stopped or self._paused:
            raise StoppedError

    def pause(self) -> None:
        """Kill the running children, and start no more until the end of the `until` block."""
        with self._lock:
            self._paused = True
            for process in self._running:
                _kill(process)

    def stop(self) -> None:
        """Pause for good."""
        self._stopped = True
        self.pause()

    @contextmanager
    def until(self, seconds: float | None) -> Iterator[None]:
        """Kill what still runs after `seconds`, and end the block there without an error."""
        timer = threading.Timer(max(seconds or 0, 0), self.pause)
        if seconds is not None:
            timer.start()
        try:
            yield
        except StoppedError:
            if self._stopped:
                raise
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()
            self._paused = False


def _kill(process: subprocess.Popen[str]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
