"""What a search loop may ask of an executor, whether that is this machine or a cluster."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from cktune.hip.executor import LocalExecutor
from cktune.hip.processes import Processes
from cktune.hip.results import Environment, Failure, Measurement
from cktune.hip.run.devices import Device
from cktune.hip.settings import BuildSettings
from cktune.solver import Family, Instance, Problem, Target


class Handle(Protocol):
    """A build or a plan. It means something only to the executor that gave it out."""

    @property
    def instance(self) -> Instance: ...


class Executor(Protocol):
    """See `hip.executor.LocalExecutor`. Every call blocks, and may come from any thread. Once
    `processes` is paused or stopped, each raises `StoppedError`."""

    device: Device
    environment: Environment
    is_timed: bool
    processes: Processes

    def build(
        self, instances: Sequence[Instance], *, draft: bool = False
    ) -> Sequence[Handle | Failure]: ...

    def has_draft(self, instance: Instance) -> bool: ...

    def stock(self, family: Family, problem: Problem) -> list[Instance]: ...

    def check_room(self, problem: Problem) -> None: ...

    def reference(self, problem: Problem) -> object: ...

    def plan(self, build: Any, problem: Problem) -> Handle | Failure: ...

    def measure(self, plan: Any, give_up_ms: float | None = ...) -> Measurement: ...

    def compare(self, plans: Sequence[Any]) -> list[tuple[float, ...]] | Failure: ...


def open_local(
    target: Target | None,
    backend: str | None,
    ops: Collection[str],
    *,
    flags: Sequence[str] = (),
    settings: BuildSettings,
    processes: Processes | None = None,
) -> AbstractContextManager[LocalExecutor]:
    return LocalExecutor.open(
        target, backend, ops=ops, flags=flags, settings=settings, processes=processes
    )
