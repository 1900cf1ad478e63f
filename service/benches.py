"""What a search loop may ask of a bench, whether that is this machine or a cluster."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, cast

from cktune.hip.bench import Bench
from cktune.hip.devices import Device
from cktune.hip.outcomes import Environment, Failure, Measurement
from cktune.hip.processes import Processes
from cktune.hip.settings import BuildSettings
from cktune.hip.stock import stock_instances
from cktune.solver import Family, Instance, Problem, Target


class Handle(Protocol):
    """A build or a plan. It means something only to the bench that gave it out."""

    @property
    def instance(self) -> Instance: ...


class AnyBuilder(Protocol):
    def cached(self, instance: Instance) -> Handle | None: ...

    def build(self, instances: Sequence[Instance]) -> Sequence[Handle | Failure]: ...


class AnyBench(Protocol):
    """See `hip.bench.Bench`. Every call blocks, and may come from any thread. Once `processes`
    is paused or stopped, each raises `StoppedError`."""

    device: Device
    environment: Environment
    is_timed: bool
    processes: Processes

    @property
    def builder(self) -> AnyBuilder: ...

    def stock(self, family: Family, problem: Problem) -> list[Instance]: ...

    def check_room(self, problem: Problem) -> None: ...

    def reference(self, problem: Problem) -> object: ...

    def plan(self, build: Any, problem: Problem) -> Handle | Failure: ...

    def measure(self, plan: Any, give_up_ms: float | None = ...) -> Measurement: ...

    def race(self, plans: Sequence[Any]) -> list[tuple[float, ...]] | Failure: ...


class LocalBench(Bench):
    def stock(self, family: Family, problem: Problem) -> list[Instance]:
        return stock_instances(self.toolchain.ck, family, problem)


@contextmanager
def open_local(
    target: Target | None,
    backend: str | None,
    *,
    flags: Sequence[str] = (),
    settings: BuildSettings,
    processes: Processes | None = None,
) -> Iterator[AnyBench]:
    with LocalBench.open(
        target, backend, flags=flags, settings=settings, processes=processes
    ) as bench:
        yield cast(LocalBench, bench)
