"""A tuning job: propose, build, verify, time, and store the winner."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil, inf
from queue import SimpleQueue

from cktune.hip.builder import LARGEST_BATCH
from cktune.hip.outcomes import Failure, Measurement
from cktune.hip.processes import Processes, StoppedError
from cktune.hip.settings import BuildSettings
from cktune.service.answer import Answer
from cktune.service.benches import AnyBench, open_local
from cktune.service.lookup import near_winners
from cktune.service.ranking import choose
from cktune.service.request import MOST_TRIALS, Progress, Request
from cktune.service.search import Search
from cktune.service.standings import GIVE_UP_FACTOR, Standings
from cktune.service.store import Store
from cktune.solver import Instance, NotFoundError

log = logging.getLogger(__name__)

# Without times, more trials would only go further down the estimate's own order.
DEFAULT_TRIALS = {True: 48, False: 3}
DEFAULT_STOCK = {True: 4, False: 1}
_SHORTLIST_TILES = 100
_NEAR_SEEDS = 3
_FINALISTS = 4

Listener = Callable[[Progress, Measurement | None], None]


@dataclass(frozen=True)
class Result:
    answer: Answer | None  # None only if the job was interrupted before anything was verified
    interrupted: bool


def tune(
    request: Request,
    store: Store,
    *,
    settings: BuildSettings | None = None,
    processes: Processes | None = None,
    listener: Listener = lambda *_: None,
) -> Result:
    """Ctrl-C, or `processes.stop()`, ends the job with the best so far."""
    settings = settings or BuildSettings()
    if request.target:
        request.space(request.target)  # bad pins fail here, before anything is downloaded
    with open_local(
        request.target, request.backend, flags=request.flags, settings=settings, processes=processes
    ) as bench:
        device = bench.device
        how = f"timing on {device.name}" if bench.is_timed else "ranking by the cost estimate"
        log.info("Building for %s, verifying on %s, %s.", device.target.name, device.backend, how)
        return Tuner(request, store, bench, settings.compilers, listener).run()


class Tuner:
    def __init__(
        self, request: Request, store: Store, bench: AnyBench, workers: int, listener: Listener
    ) -> None:
        self._started = time.monotonic()
        self._request, self._store, self._bench = request, store, bench
        self._workers, self._listener = workers, listener
        self._problem, self._target = request.problem, bench.device.target
        self._space = request.space(self._target, bench.device.chip)
        bench.check_room(self._problem)
        self._standings = Standings(self._space, store, bench)

    def run(self) -> Result:
        budget, processes = self._request.budget_seconds, self._bench.processes
        reserve = min(budget / 5, 20) if budget and self._bench.is_timed else 0  # for the final
        standings, interrupted = self._standings, True
        with suppress(KeyboardInterrupt, StoppedError):
            with processes.until(budget and budget - reserve - self._seconds()):
                self._explore()
            with processes.until(budget and budget - self._seconds()):
                standings.read_store()
                self._final()
            interrupted = False
        if not standings.finalists:
            standings.read_store()
            if self._bench.is_timed and standings.verified():
                log.warning("The finalists were not timed again, so no gain can be shown.")
        answer = self._settle()
        if answer is None and not interrupted:
            raise NotFoundError(self._why_nothing())
        return Result(answer, interrupted)

    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _explore(self) -> None:
        """Keep every worker supplied with a batch, and store each result as it comes."""
        request, timed, standings = self._request, self._bench.is_timed, self._standings
        wanted = DEFAULT_STOCK[timed] if request.stock is None else request.stock
        stock = standings.shipped[: None if wanted == "all" else wanted]
        stock = [instance for instance in stock if instance not in standings.results]
        trials = request.trials
        if trials is None:
            trials = MOST_TRIALS if request.budget_seconds and timed else DEFAULT_TRIALS[timed]
        earlier = standings.earlier.values()
        done, tried = len(earlier), sum(m.instance not in standings.shipped for m in earlier)
        trials = max(trials - tried, 0)
        search = self._search(trials)
        left = min(trials, search.remaining)
        total, busy = done + len(stock) + left, 0
        self._listener(self._progress(done, total, tried), None)

        events: SimpleQueue[Measurement | BaseException | None] = SimpleQueue()
        with self._bench.processes.pool(self._workers + 1) as pool:
            if timed and total > done:
                pool.submit(self._bench.reference, self._problem)  # while the first ones compile
            while stock or left or busy:
                while busy < self._workers and (stock or left):
                    # Large batches compile faster; small ones give the search its results sooner.
                    size = ceil((len(stock) + left) / (self._workers * (3 if timed else 1)))
                    if timed or request.budget_seconds:
                        size = min(size, 1 + done // self._workers)
                    size = min(size, LARGEST_BATCH)
                    batch, stock = stock[:size], stock[size:]
                    asked = search.ask(min(size - len(batch), left))
                    pool.submit(self._evaluate, batch + asked, events.put)
                    left, busy = left - len(asked), busy + 1
                event = events.get()
                if isinstance(event, BaseException):
                    raise event
                if event is None:
                    busy -= 1
                    continue
                standings.record(event)
                search.tell(event.instance, self._score(event))
                done, tried = done + 1, tried + (event.instance not in standings.shipped)
                self._listener(self._progress(done, total, tried), event)

    def _progress(self, done: int, total: int, trials: int) -> Progress:
        times = (self._standings.fastest_ms, self._standings.fastest_stock_ms)
        best_ms, stock_ms = (each if each < inf else None for each in times)
        return Progress(done, total, trials, self._seconds(), best_ms, stock_ms)

    def _score(self, measurement: Measurement) -> float | None:
        return self._standings.score(measurement) if measurement.ok else None

    def _search(self, trials: int) -> Search:
        space, results = self._space, self._standings.results
        candidates = space.shortlist(_SHORTLIST_TILES, at_least=trials + len(results) + 8)
        return Search(
            candidates,
            space.cost,
            first=self._seeds(candidates, trials) if self._bench.is_timed else candidates[:1],
            others=self._standings.shipped,
            known={i: self._score(m) for i, m in results.items()},
        )

    def _seeds(self, candidates: list[Instance], trials: int) -> list[Instance]:
        """This problem's winners elsewhere, near shapes', and what is built."""
        space, backend = self._space, self._bench.environment.backend
        standings, results = self._standings, self._standings.results
        own = [w.best.instance for w in standings.winners if w.environment.backend == backend]
        own = list(filter(standings.is_legal, own))
        near = near_winners(self._store, self._problem, self._target, backend)
        good_enough = 1.25 * space.cost(candidates[0])
        built = [c for c in candidates if space.cost(c) < good_enough and c not in results]
        built = [each for each in built if self._bench.builder.cached(each)]
        seeds = [*own, *(instance for _, instance in islice(near, _NEAR_SEEDS)), *built]
        seeds = [each for each in seeds if space.honours_pins(each) and each not in results]
        return seeds[: max(trials // 2, len(own))]

    def _evaluate(
        self, batch: list[Instance], emit: Callable[[Measurement | BaseException | None], None]
    ) -> None:
        """Runs in a worker thread. Emits a measurement for each instance, then None."""
        bench = self._bench
        try:
            for instance, build in zip(batch, bench.builder.build(batch), strict=True):
                plan = build if isinstance(build, Failure) else bench.plan(build, self._problem)
                if isinstance(plan, Failure):
                    emit(Measurement.failed(instance, plan))
                else:
                    # The baseline is timed in full however slow, since a speed-up rests on it.
                    is_stock = instance in self._standings.shipped
                    limit = inf if is_stock else GIVE_UP_FACTOR * self._standings.fastest_ms
                    emit(bench.measure(plan, limit))
            emit(None)
        except BaseException as error:
            emit(error)

    def _final(self) -> None:
        standings = self._standings
        if self._bench.is_timed and standings.verified() and not standings.finalists:
            pinned = standings.verified(self._space.honours_pins)
            standings.record_final(standings.race(pinned[:_FINALISTS]))

    def _settle(self) -> Answer | None:
        """Store the winner, pins or no pins, and return the best that honours them."""
        standings = self._standings
        answer, pinned = standings.crown(), standings.verified(self._space.honours_pins)
        if not (answer and pinned):
            return None
        defenders = (answer.stock, standings.incumbent())
        return replace(answer, best=choose(pinned, defenders, standings.score))

    def _why_nothing(self) -> str:
        failures = [m for m in self._standings.results.values() if not m.ok]
        if failures:
            last = failures[-1]
            return f"no instance was verified; the last was {last.outcome}: {last.message}"
        limit = "--budget" if self._request.budget_seconds else "--trials"
        return f"no instance was verified within {limit}; a build takes about half a minute"
