"""Child processes that can all be stopped at once."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

Command = Sequence[str | Path]

# Its input is a pipe that nobody writes to, and that the system closes when the parent dies.
_LEADER = ("/bin/sh", "-c", "read line; kill -s KILL 0")


class StoppedError(Exception):
    """The work was stopped from outside, and has no result."""


class Processes:
    """Each child has its own process group, so stopping a child also stops its descendants.

    The group's leader only waits for this process to die, even by `kill -9`, and then kills the
    group."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups: dict[int, bool] = {}  # whether a pause has killed each
        self._stopped = self._paused = False

    def run(
        self,
        command: Command,
        *,
        timeout: float | None = None,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Standard output and error come back together, in `stdout`."""
        with ExitStack() as stack:
            with self._lock:
                self.raise_if_stopped()
                leader = subprocess.Popen(_LEADER, stdin=subprocess.PIPE, process_group=0)
                stack.enter_context(leader)
                process = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    encoding="utf-8",
                    errors="replace",
                    process_group=leader.pid,
                )
                stack.enter_context(process)
                self._groups[leader.pid] = False
            try:
                output, _ = process.communicate(timeout=timeout)
            finally:
                with self._lock:
                    was_killed = self._groups.pop(leader.pid)
                    _kill(leader.pid)
        if was_killed:
            raise StoppedError
        self.raise_if_stopped()
        return subprocess.CompletedProcess(command, process.returncode, output)

    def raise_if_stopped(self) -> None:
        if self._stopped or self._paused:
            raise StoppedError

    def pause(self) -> None:
        """Kill the running children, and start no more until the end of the `until` block."""
        with self._lock:
            self._paused = True
            for group in self._groups:
                self._groups[group] = True
                _kill(group)

    def stop(self) -> None:
        """Pause for good."""
        self._stopped = True
        self.pause()

    @contextmanager
    def pool(self, workers: int) -> Iterator[ThreadPoolExecutor]:
        """Threads to wait on children. An error or Ctrl-C stops the children first."""
        with ThreadPoolExecutor(workers) as pool:
            try:
                yield pool
            except BaseException:
                self.pause()
                raise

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


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
