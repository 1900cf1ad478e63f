"""Building and measuring as one stream. Each instance is built once, and runs on all its layers."""

from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Executor as Pool
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from math import inf
from queue import SimpleQueue

from cktune.hip.results import Failure, Measurement
from cktune.service.tuning.executors import Executor, Handle
from cktune.service.tuning.history import GIVE_UP_FACTOR, ProblemHistory
from cktune.solver import Instance

Batch = Mapping[Instance, Sequence[ProblemHistory]]
Measured = tuple[ProblemHistory, Measurement]
_Step = Callable[..., Measured | None]
_MOST_PREPARED = 64  # references computed ahead; more might be deleted again before their use


@dataclass(eq=False)
class _Running:
    batch: Batch
    awaited: int  # measurements


def stream(
    executor: Executor, workers: int, next_batch: Callable[[], Batch]
) -> Generator[Measured, None, None]:
    """Yields results as they come. Whenever there is room for a batch, `next_batch` is called,
    after every earlier result was yielded. The stream ends when no batch is left or under way."""

    def start(pool: Pool, step: _Step, running: _Running, *arguments: object) -> None:
        pool.submit(step, running, *arguments).add_done_callback(lambda x: ended.put((running, x)))

    def build(running: _Running) -> None:
        instances = list(running.batch)
        for instance, built in zip(instances, executor.build(instances, draft=True), strict=True):
            start(planners, plan, running, instance, built)

    def plan(running: _Running, instance: Instance, built: Handle | Failure) -> None:
        # The last layer is the lightest, whose reference and run are the quickest.
        for layer in running.batch[instance][:: 1 if has_result else -1]:
            planned = built if isinstance(built, Failure) else executor.plan(built, layer.problem)
            start(runners, measure, running, instance, planned, layer)

    def measure(
        _: _Running, instance: Instance, planned: Handle | Failure, layer: ProblemHistory
    ) -> Measured:
        if isinstance(planned, Failure):
            return layer, Measurement.failed(instance, planned)
        return layer, executor.measure(planned, _give_up_ms(instance, layer))

    ended: SimpleQueue[tuple[_Running, Future[Measured | None]]] = SimpleQueue()
    under_way: set[_Running] = set()
    prepared: set[ProblemHistory] = set()
    is_gpu, has_result = executor.device.backend.is_gpu, False
    # A batch that waits for the GPU needs no core, so a few more may be under way.
    room = workers + is_gpu * workers // 4
    with ExitStack() as pools:

        def pool(size: int) -> Pool:
            return pools.enter_context(executor.processes.pool(size))

        referees, builders = pool(max(workers // 5, 1)), pool(workers)
        planners, runners = (pool(workers), pool(workers)) if is_gpu else (builders, builders)
        is_worth_asking = True
        while True:
            while is_worth_asking and len(under_way) < room and (batch := next_batch()):
                layers = [layer for own in batch.values() for layer in own]
                under_way.add(running := _Running(batch, len(layers)))
                start(builders, build, running)
                for layer in layers:
                    if is_gpu and layer not in prepared and len(prepared) < _MOST_PREPARED:
                        prepared.add(layer)  # while the batch compiles
                        referees.submit(executor.reference, layer.problem)
            if not under_way:
                return
            running, future = ended.get()
            if result := future.result():
                has_result, running.awaited = True, running.awaited - 1
                yield result
            if is_worth_asking := bool(result) and not running.awaited:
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
