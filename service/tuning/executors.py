"""What the tuner asks of an executor, and the pools that give a server's jobs their executors."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from cktune.hip.executor import LocalExecutor
from cktune.hip.processes import Processes
from cktune.hip.results import Environment, Failure, Measurement
from cktune.hip.run.devices import Device
from cktune.hip.settings import BuildSettings
from cktune.service.replies import Worker
from cktune.service.request import Request
from cktune.solver import Family, Instance, Problem, Target


class Handle(Protocol):
    """A build or a plan, which only the executor that made it can use."""

    @property
    def instance(self) -> Instance: ...


class Executor(Protocol):
    """See `hip.executor.LocalExecutor`. Every call blocks, and may come from any thread. Once
    `processes` is paused or stopped, every call raises `StoppedError`."""

    device: Device
    environment: Environment
    processes: Processes

    def build(
        self,
        instances: Sequence[Instance],
        *,
        draft: bool = False,
        problems: Sequence[Problem] = (),
    ) -> Sequence[Handle | Failure]: ...

    def kernels(self, instance: Instance, problem: Problem) -> Hashable: ...

    def has_draft(self, instance: Instance) -> bool: ...

    def stock(self, family: Family, problem: Problem) -> list[Instance]: ...

    def check_room(self, problem: Problem) -> None: ...

    def reference(self, problem: Problem) -> object: ...

    def plan(self, build: Any, problem: Problem) -> Handle | Failure: ...

    def measure(self, plan: Any, give_up_ms: float | None = ...) -> Measurement: ...

    def compare(self, plans: Sequence[Any]) -> list[tuple[float, ...]] | Failure: ...


def open_local(
    request: Request, settings: BuildSettings, processes: Processes | None = None
) -> AbstractContextManager[LocalExecutor]:
    target, backend, ops, flags = request.target, request.backend, request.ops, request.flags
    return LocalExecutor.open(
        target, backend, ops=ops, flags=flags, settings=settings, processes=processes
    )


class UnavailableError(Exception):
    """The pool cannot go on with a job for now. The text says what the job waits for.

    This is no `CktuneError`, which the tuner would hold against the problem at hand.
    """


class ExecutorPool(Protocol):
    """This machine, or a cluster."""

    backend: str | None  # for a job that names none

    def workers(self) -> list[Worker]: ...

    def devices(
        self, target: Target, backend: str | None, begun_on: str | None
    ) -> list[str | None]:
        """The kind of each GPU that would serve such a job. Each GPU takes one job at a time.
        Raises `UnavailableError` if there is no such GPU."""

    def open(
        self, request: Request, device: str | None, processes: Processes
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
        return [None]  # the GPU is known only once the executor is open

    @contextmanager
    def open(
        self, request: Request, device: str | None, processes: Processes
    ) -> Iterator[tuple[Executor, int]]:
        with open_local(request, self._settings, processes) as executor:
            yield executor, self._settings.compilers
