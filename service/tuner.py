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
from cktune.hip.outcomes import Failure, Measurement, Outcome
from cktune.hip.processes import Processes, StoppedError
from cktune.hip.settings import BuildSettings
from cktune.service.answer import Answer
from cktune.service.benches import AnyBench, Handle, open_local
from cktune.service.lookup import near_winners
from cktune.service.ranking import choose, score
from cktune.service.request import MOST_TRIALS, Progress, Request
from cktune.service.search import Search
from cktune.service.store import Store
from cktune.solver import Instance, NotFoundError
from cktune.solver.verdict import violations

log = logging.getLogger(__name__)

# Without times, more trials would only go further down the estimate's own order.
DEFAULT_TRIALS = {True: 48, False: 3}
DEFAULT_STOCK = {True: 4, False: 1}
_SHORTLIST_TILES = 100
_NEAR_SEEDS = 3
_FINALISTS = 4
_GIVE_UP_FACTOR = 3  # one sample this much slower than the best is enough
# Only these say something lasting about an instance. After any other, a later job tries again.
_SETTLED = (Outcome.OK, Outcome.WRONG, Outcome.UNSUPPORTED)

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
        shipped = [
            instance
            for family in self._space.families
            for instance in bench.stock(family, self._problem)
            if not violations(instance, self._target, self._problem)
        ]
        self._shipped = sorted(shipped, key=self._space.cost)
        self._ids: dict[Instance, int] = {}  # of the stored results
        self._results: dict[Instance, Measurement] = {}
        self._finalists: list[Instance] = []
        self._read_store()

    def _read_store(self) -> None:
        """Take in the results of earlier jobs, and of any that run beside this one."""
        self._winners = self._store.winners(self._problem, self._target.name)
        own = self._store.of_job(self._problem, self._bench.environment)
        for id_, stored in self._store.latest(self._problem, self._bench.environment).items():
            if stored.outcome in _SETTLED or id_ in own:
                self._ids[stored.instance], self._results[stored.instance] = id_, stored
        self._fastest_ms = min((m.time_ms or inf for m in self._verified()), default=inf)

    def run(self) -> Result:
        budget, processes = self._request.budget_seconds, self._bench.processes
        reserve = min(budget / 5, 20) if budget and self._bench.is_timed else 0  # for the final
        interrupted = True
        with suppress(KeyboardInterrupt, StoppedError):
            with processes.until(budget and budget - reserve - self._seconds()):
                self._explore()
            with processes.until(budget and budget - self._seconds()):
                self._read_store()
                self._final()
            interrupted = False
        if not self._finalists:
            self._read_store()
            if self._bench.is_timed and self._verified():
                log.warning("The finalists were not timed again, so their first times stand.")
        answer = self._settle()
        if answer is None and not interrupted:
            raise NotFoundError(self._why_nothing())
        return Result(answer, interrupted)

    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _score(self, measurement: Measurement) -> float:
        return score(measurement, self._space)

    def _verified(self) -> list[Measurement]:
        return sorted((m for m in self._results.values() if m.ok), key=self._score)

    def _note(self, stored: int, measurement: Measurement) -> None:
        self._ids[measurement.instance] = stored
        self._results[measurement.instance] = measurement
        self._fastest_ms = min(self._fastest_ms, measurement.time_ms or inf)

    def _explore(self) -> None:
        """Keep every worker supplied with a batch, and store each result as it comes."""
        request, timed, environment = self._request, self._bench.is_timed, self._bench.environment
        wanted = DEFAULT_STOCK[timed] if request.stock is None else request.stock
        stock = self._shipped[: None if wanted == "all" else wanted]
        stock = [instance for instance in stock if instance not in self._results]
        trials = request.trials
        if trials is None:
            trials = MOST_TRIALS if request.budget_seconds and timed else DEFAULT_TRIALS[timed]
        earlier = self._store.of_job(self._problem, environment).values()  # if it was interrupted
        done, tried = len(earlier), sum(m.instance not in self._shipped for m in earlier)
        trials = max(trials - tried, 0)
        search = self._search(trials)
        left = min(trials, search.remaining)
        total, busy = done + len(stock) + left, 0
        self._listener(self._progress(done, total, tried), None)

        events: SimpleQueue[Measurement | BaseException | None] = SimpleQueue()
        with self._bench.pool(self._workers + 1) as pool:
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
                self._note(self._store.record(self._problem, environment, event), event)
                search.tell(event.instance, self._score(event) if event.ok else None)
                done, tried = done + 1, tried + (event.instance not in self._shipped)
                self._listener(self._progress(done, total, tried), event)

    def _progress(self, done: int, total: int, trials: int) -> Progress:
        best_ms = self._fastest_ms if self._fastest_ms < inf else None
        shipped = (self._results[each].time_ms for each in self._shipped if each in self._results)
        stock_ms = min(filter(None, shipped), default=None)
        return Progress(done, total, trials, self._seconds(), best_ms, stock_ms)

    def _search(self, trials: int) -> Search:
        space = self._space
        candidates = space.shortlist(_SHORTLIST_TILES, at_least=trials + len(self._results) + 8)
        return Search(
            candidates,
            space.cost,
            first=self._seeds(candidates, trials) if self._bench.is_timed else candidates[:1],
            others=self._shipped,
            known={i: self._score(m) if m.ok else None for i, m in self._results.items()},
        )

    def _seeds(self, candidates: list[Instance], trials: int) -> list[Instance]:
        """This problem's winners elsewhere, near shapes', and what is built."""
        space, backend = self._space, self._bench.environment.backend
        own = [each.best.instance for each in self._winners if each.environment.backend == backend]
        own = [each for each in own if not violations(each, self._target, self._problem)]
        near = near_winners(self._store, self._problem, self._target, backend)
        good_enough = 1.25 * space.cost(candidates[0])
        built = [c for c in candidates if space.cost(c) < good_enough and c not in self._results]
        built = [each for each in built if self._bench.builder.cached(each)]
        seeds = [*own, *(instance for _, instance in islice(near, _NEAR_SEEDS)), *built]
        seeds = [each for each in seeds if space.honours_pins(each) and each not in self._results]
        return seeds[: max(trials // 2, len(own))]

    def _evaluate(
        self, batch: list[Instance], emit: Callable[[Measurement | BaseException | None], None]
    ) -> None:
        """Runs in a worker thread. Emits a measurement for each instance, then None."""
        try:
            for instance, build in zip(batch, self._bench.builder.build(batch), strict=True):
                plan = self._plan(build)
                if isinstance(plan, Failure):
                    emit(Measurement.failed(instance, plan))
                else:
                    # The baseline is timed in full however slow, since a speed-up rests on it.
                    limit = inf if instance in self._shipped else _GIVE_UP_FACTOR * self._fastest_ms
                    emit(self._bench.measure(plan, limit))
            emit(None)
        except BaseException as error:
            emit(error)

    def _plan(self, build: Handle | Failure) -> Handle | Failure:
        return build if isinstance(build, Failure) else self._bench.plan(build, self._problem)

    def _incumbent(self) -> Measurement | None:
        own = (w.best.instance for w in self._winners if w.environment == self._bench.environment)
        return next(
            (self._results[instance] for instance in own if instance in self._results), None
        )

    def _best_stock(self, ranked: list[Measurement]) -> Measurement | None:
        return next((m for m in ranked if m.instance in self._shipped), None)

    def _final(self) -> None:
        """Time the finalists again, interleaved with the baseline and the incumbent."""
        verified = self._verified()
        if not (self._bench.is_timed and verified):
            return
        environment = self._bench.environment
        raced = self._store.of_job(self._problem, environment, final=True)
        if not raced and (timed := self._race(verified)):
            ids = self._store.record_final(self._problem, environment, timed)
            raced = dict(zip(ids, timed, strict=True))
        for stored, measurement in raced.items():
            self._note(stored, measurement)
        self._finalists = [measurement.instance for measurement in raced.values()]

    def _race(self, verified: list[Measurement]) -> list[Measurement]:
        pinned = [m for m in verified if self._space.honours_pins(m.instance)]
        finalists = [
            *pinned[:_FINALISTS],
            verified[0],
            self._best_stock(verified),
            self._incumbent(),
        ]
        instances = list(dict.fromkeys(m.instance for m in finalists if m))
        builds = self._bench.builder.build(instances)
        with self._bench.pool(self._workers) as pool:
            planned = list(pool.map(self._plan, builds))
        plans = [plan for plan in planned if not isinstance(plan, Failure)]
        raced = self._bench.race(plans) if len(plans) == len(instances) else None
        if raced is None or isinstance(raced, Failure):
            return []
        pairs = zip(instances, raced, strict=True)
        return [replace(self._results[each], samples_ms=samples) for each, samples in pairs]

    def _settle(self) -> Answer | None:
        """Store the winner, pins or no pins, and return the best that honours them."""
        field = [
            m for m in self._verified() if not self._finalists or m.instance in self._finalists
        ]
        if not field:
            return None
        stock = self._best_stock(field)
        defenders = (stock, self._incumbent())
        answer = Answer(
            self._problem,
            self._bench.environment,
            choose(field, defenders, self._score),
            stock,
            stock_tried=sum(instance in self._results for instance in self._shipped),
            stock_shipped=len(self._shipped),
        )
        stock_id = self._ids[stock.instance] if stock else None
        self._store.crown(answer, self._ids[answer.best.instance], stock_id)
        pinned = [m for m in field if self._space.honours_pins(m.instance)]
        return replace(answer, best=choose(pinned, defenders, self._score)) if pinned else None

    def _why_nothing(self) -> str:
        failures = [m for m in self._results.values() if not m.ok]
        if failures:
            last = failures[-1]
            return f"no instance was verified; the last was {last.outcome}: {last.message}"
        limit = "--budget" if self._request.budget_seconds else "--trials"
        return f"no instance was verified within {limit}; a build takes about half a minute"
