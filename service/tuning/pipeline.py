"""Building and measuring as one stream. Each instance is built once, and runs on all its layers."""

from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from math import inf
from queue import SimpleQueue

from cktune.hip.results import Failure, Measurement
from cktune.service.tuning.executors import Executor, Handle
from cktune.service.tuning.history import GIVE_UP_FACTOR, ProblemHistory
from cktune.solver import Instance

Batch = Mapping[Instance, Sequence[ProblemHistory]]
_Built = list[tuple[Instance, Handle | Failure]]
Measured = tuple[ProblemHistory, Measurement]


@dataclass(eq=False)
class _Running:
    batch: Batch
    tasks: int = 0  # builds and measurements that have yet to end


def stream(
    executor: Executor, workers: int, next_batch: Callable[[], Batch]
) -> Generator[Measured, None, None]:
    """Yields results as they come. Whenever a worker is free, `next_batch` is called, after every
    earlier result was yielded. The stream ends when no batch is left or under way."""

    def build(instances: list[Instance]) -> _Built:
        return list(zip(instances, executor.build(instances, draft=True), strict=True))

    def measure(instance: Instance, built: Handle | Failure, history: ProblemHistory) -> Measured:
        plan = built if isinstance(built, Failure) else executor.plan(built, history.problem)
        if isinstance(plan, Failure):
            return history, Measurement.failed(instance, plan)
        return history, executor.measure(plan, _give_up_ms(instance, history))

    def watch(running: _Running, future: Future[_Built] | Future[Measured]) -> None:
        running.tasks += 1
        future.add_done_callback(lambda _: ended.put((running, future)))

    ended: SimpleQueue[tuple[_Running, Future[_Built] | Future[Measured]]] = SimpleQueue()
    under_way: set[_Running] = set()
    prepared: set[ProblemHistory] = set()
    with (
        executor.processes.pool(max(workers // 4, 1)) as aside,
        executor.processes.pool(workers) as pool,
    ):
        is_worth_asking, has_result = True, False
        while True:
            while is_worth_asking and len(under_way) < workers and (batch := next_batch()):
                under_way.add(running := _Running(batch))
                watch(running, pool.submit(build, list(batch)))
                layers = {each: None for own in batch.values() for each in own}
                for history in layers if executor.device.backend.is_gpu else ():
                    if history not in prepared:  # while the batch compiles
                        prepared.add(history)
                        aside.submit(executor.reference, history.problem)
            if not under_way:
                return
            running, future = ended.get()
            if isinstance(result := future.result(), tuple):
                has_result = True
                yield result
            else:
                for instance, built in result:
                    # The last layer is the lightest, whose reference and run are the quickest.
                    for history in running.batch[instance][:: 1 if has_result else -1]:
                        watch(running, pool.submit(measure, instance, built, history))
            running.tasks -= 1
            if is_worth_asking := running.tasks == 0:
                under_way.remove(running)


def _give_up_ms(instance: Instance, history: ProblemHistory) -> float:
    """A hopeless instance needs only one sample, since the final times all that is reported. A
    stock instance only has to beat the other stock instances."""
    is_stock = instance in history.stock
    fastest = history.fastest_stock_ms if is_stock else history.fastest_ms
    if fastest == inf and (first := next(iter(history.stock), None)):
        cost = history.space.cost
        return 0 if cost(instance) > GIVE_UP_FACTOR * cost(first) else inf
    return GIVE_UP_FACTOR * fastest
