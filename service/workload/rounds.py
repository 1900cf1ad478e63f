"""One round of work on the bench: each instance is built once, and then run on all its layers."""

from collections import deque
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future
from math import ceil
from queue import SimpleQueue

from cktune.codegen import cpp_type
from cktune.hip.outcomes import Failure, Measurement
from cktune.service.benches import AnyBench, Handle
from cktune.service.standings import GIVE_UP_FACTOR, Standings
from cktune.solver import Instance

Wanted = Mapping[Instance, Sequence[Standings]]
Built = list[tuple[Instance, Handle | Failure]]
Measured = tuple[Standings, Measurement]


def run_round(
    bench: AnyBench, wanted: Wanted, workers: int, batch_size: int
) -> Generator[Measured, None, None]:
    """Results as they come. What is built runs before more is built, in case the budget ends."""

    def build(batch: list[Instance]) -> Built:
        return list(zip(batch, bench.builder.build(batch), strict=True))

    def measure(instance: Instance, built: Handle | Failure, standings: Standings) -> Measured:
        plan = built if isinstance(built, Failure) else bench.plan(built, standings.problem)
        if isinstance(plan, Failure):
            return standings, Measurement.failed(instance, plan)
        return standings, bench.measure(plan, _give_up_ms(instance, standings))

    batches = deque(_batches(list(wanted), workers, batch_size))
    finished: SimpleQueue[Future[Built] | Future[Measured]] = SimpleQueue()
    with bench.processes.pool(max(workers // 4, 1)) as aside, bench.processes.pool(workers) as pool:
        if bench.is_timed:  # while the first ones compile
            for problem in dict.fromkeys(each.problem for own in wanted.values() for each in own):
                aside.submit(bench.reference, problem)
        busy = min(workers, len(batches))
        for _ in range(busy):
            pool.submit(build, batches.popleft()).add_done_callback(finished.put)
        while busy:
            result, busy = finished.get().result(), busy - 1
            if isinstance(result, tuple):
                yield result
                continue
            for instance, built in result:
                for standings in wanted[instance]:
                    pool.submit(measure, instance, built, standings).add_done_callback(finished.put)
                    busy += 1
            if batches:
                pool.submit(build, batches.popleft()).add_done_callback(finished.put)
                busy += 1


def _batches(instances: list[Instance], workers: int, size: int) -> list[list[Instance]]:
    """Enough for every worker. Instances that differ only at run time stay together."""
    by_type: dict[str, list[Instance]] = {}
    for instance in instances:
        by_type.setdefault(cpp_type(instance), []).append(instance)
    groups = list(by_type.values())
    count = min(ceil(len(groups) / size / workers) * workers, len(groups))
    return [[each for group in groups[i::count] for each in group] for i in range(count)]


def _give_up_ms(instance: Instance, standings: Standings) -> float:
    """The slowest instances build first, when there is no time yet to hold them to. One sample is
    enough for those too, since whatever is reported is timed again in the final."""
    cost, shipped = standings.space.cost, standings.shipped
    if shipped and cost(instance) > GIVE_UP_FACTOR * cost(shipped[0]):
        return 0
    return GIVE_UP_FACTOR * standings.fastest_ms
