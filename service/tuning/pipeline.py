"""Building and measuring as one stream. Each instance is built once, and runs on all its layers."""

from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from math import inf
from queue import SimpleQueue

from cktune.hip.results import Failure, Measurement
from cktune.service.tuning.executors import AnyBench, Handle
from cktune.service.tuning.history import GIVE_UP_FACTOR, Standings
from cktune.solver import Instance

Batch = Mapping[Instance, Sequence[Standings]]
_Built = list[tuple[Instance, Handle | Failure]]
Measured = tuple[Standings, Measurement]


@dataclass(eq=False)
class _Slot:
    """A batch under way, and how many of its tasks have yet to end."""

    batch: Batch
    tasks: int = 0


def stream(
    bench: AnyBench, workers: int, next_batch: Callable[[], Batch]
) -> Generator[Measured, None, None]:
    """Results as they come. Whenever a worker is free, `next_batch` is asked, which has seen every
    earlier result. The stream ends when that has nothing, and nothing is under way."""

    def build(instances: list[Instance]) -> _Built:
        return list(zip(instances, bench.build(instances, draft=True), strict=True))

    def measure(instance: Instance, built: Handle | Failure, standings: Standings) -> Measured:
        plan = built if isinstance(built, Failure) else bench.plan(built, standings.problem)
        if isinstance(plan, Failure):
            return standings, Measurement.failed(instance, plan)
        return standings, bench.measure(plan, _give_up_ms(instance, standings))

    def watch(slot: _Slot, future: Future[_Built] | Future[Measured]) -> None:
        slot.tasks += 1
        future.add_done_callback(lambda _: ended.put((slot, future)))

    ended: SimpleQueue[tuple[_Slot, Future[_Built] | Future[Measured]]] = SimpleQueue()
    slots: set[_Slot] = set()
    prepared: set[Standings] = set()
    with bench.processes.pool(max(workers // 4, 1)) as aside, bench.processes.pool(workers) as pool:
        is_worth_asking = True
        while True:
            while is_worth_asking and len(slots) < workers and (batch := next_batch()):
                slots.add(slot := _Slot(batch))
                watch(slot, pool.submit(build, list(batch)))
                layers = {each: None for own in batch.values() for each in own}
                for standings in layers if bench.device.backend.is_gpu else ():
                    if standings not in prepared:  # while the batch compiles
                        prepared.add(standings)
                        aside.submit(bench.reference, standings.problem)
            if not slots:
                return
            slot, future = ended.get()
            if isinstance(result := future.result(), tuple):
                yield result
            else:
                for instance, built in result:
                    for standings in slot.batch[instance]:
                        watch(slot, pool.submit(measure, instance, built, standings))
            slot.tasks -= 1
            if is_worth_asking := slot.tasks == 0:
                slots.remove(slot)


def _give_up_ms(instance: Instance, standings: Standings) -> float:
    """One sample is enough of a hopeless instance, since the final times all that is reported. A
    stock instance only has to beat the other stock instances."""
    is_stock = instance in standings.shipped
    fastest = standings.fastest_stock_ms if is_stock else standings.fastest_ms
    if fastest == inf and (first := next(iter(standings.shipped), None)):
        cost = standings.space.cost
        return 0 if cost(instance) > GIVE_UP_FACTOR * cost(first) else inf
    return GIVE_UP_FACTOR * fastest
