"""An executor pool is where the server's jobs get their executors: this machine, or a cluster."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from cktune.hip.processes import Processes
from cktune.hip.settings import BuildSettings
from cktune.service.replies import Worker
from cktune.service.request import Request
from cktune.service.tuning.executors import Executor, open_local
from cktune.solver import Target


class UnavailableError(Exception):
    """The pool cannot go on with a job for now. The text says what the job waits for.

    It is no `CktuneError`, which a search loop would hold against the problem at hand.
    """


class ExecutorPool(Protocol):
    backend: str | None  # for a job that names none

    def workers(self) -> list[Worker]: ...

    def devices(
        self, target: Target, backend: str | None, begun_on: str | None
    ) -> list[str | None]:
        """The kind of each GPU that would serve such a job. Each takes one job at a time.

        Raises `UnavailableError` if there is none.
        """

    def open(
        self, request: Request, backend: str | None, device: str | None, processes: Processes
    ) -> AbstractContextManager[tuple[Executor, int]]:
        """An executor on one of `devices`, and how many threads keep it busy."""


class LocalPool:
    def __init__(self, settings: BuildSettings, backend: str | None = None) -> None:
        self._settings, self.backend = settings, backend

    def workers(self) -> list[Worker]:
        return []

    def devices(
        self, target: Target, backend: str | None, begun_on: str | None
    ) -> list[str | None]:
        if begun_on:
            raise UnavailableError(f"a cluster's worker with {begun_on}, on which it began")
        return [None]  # which one it is shows only when the executor is opened

    @contextmanager
    def open(
        self, request: Request, backend: str | None, device: str | None, processes: Processes
    ) -> Iterator[tuple[Executor, int]]:
        target, settings = request.target, self._settings
        with open_local(
            target, backend, request.ops, settings=settings, processes=processes
        ) as executor:
            yield executor, settings.compilers
