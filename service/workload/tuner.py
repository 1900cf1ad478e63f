"""A job for a whole workload: try rows on every layer, pick those to ship, store the winners."""

import logging
import time
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice

from cktune.hip.builder import LARGEST_BATCH
from cktune.hip.outcomes import Measurement
from cktune.hip.processes import Processes, StoppedError
from cktune.hip.settings import BuildSettings
from cktune.service.benches import AnyBench, open_local
from cktune.service.ranking import choose
from cktune.service.request import MOST_TRIALS, Progress
from cktune.service.standings import Standings
from cktune.service.store import Store
from cktune.service.tuner import DEFAULT_STOCK, Listener
from cktune.service.workload.network import Network, candidates, to_ship
from cktune.service.workload.proposer import Proposer
from cktune.service.workload.report import LayerResult, Report
from cktune.service.workload.request import WorkloadRequest, merged
from cktune.service.workload.rounds import run_round
from cktune.service.workload.rows import Row
from cktune.solver import Instance, NotFoundError, Problem, Space
from cktune.solver.readers.workload import Layer, Refusal
from cktune.solver.verdict import violations

log = logging.getLogger(__name__)

DEFAULT_TRIALS = {True: 16, False: 2}
_SMALLEST_ROUND = 4
_SPLITS = 2  # of K, for a row on a layer
_FINALISTS = 2
_FINAL_SECONDS = 10  # kept back from the budget for each layer, up to a fifth of it


def tune_workload(
    request: WorkloadRequest,
    store: Store,
    *,
    settings: BuildSettings | None = None,
    processes: Processes | None = None,
    listener: Listener = lambda *_: None,
) -> Report:
    """Ctrl-C, or `processes.stop()`, ends the job with the best so far."""
    settings = settings or BuildSettings()
    if request.target:
        request.check(request.target)  # before anything is downloaded
    with open_local(
        request.target, request.backend, flags=request.flags, settings=settings, processes=processes
    ) as bench:
        device = bench.device
        log.info("Choosing rows for %s, to run on %s.", device.target.name, device.name)
        return WorkloadTuner(request, store, bench, settings.compilers, listener).run()


class WorkloadTuner:
    def __init__(
        self,
        request: WorkloadRequest,
        store: Store,
        bench: AnyBench,
        workers: int,
        listener: Listener,
    ) -> None:
        self._started = time.monotonic()
        self._request, self._bench = request, bench
        self._workers, self._listener = workers, listener
        spaces, self._refusals = request.sift(self._space)
        self._network = Network({x: Standings(space, store, bench) for x, space in spaces.items()})
        self._baselines = {each: self._baseline(each) for each in self._network.standings}
        self._warn_of_idle_baselines()
        self._done = sum(len(each.earlier) for each in self._network.standings)
        self._tried = dict.fromkeys(  # by an earlier run of this job, if it was interrupted
            Row.of(result.instance)
            for each in self._network.standings
            for result in each.earlier.values()
            if result.instance not in (*each.shipped, *self._baselines[each])
        )

    def _space(self, problem: Problem) -> Space:
        space = self._request.space(problem, self._bench.device.target, self._bench.device.chip)
        self._bench.check_room(problem)
        return space

    def _baseline(self, standings: Standings) -> list[Instance]:
        """The user's instances as they are written, or else their rows set up for this layer."""
        fits = (
            each if standings.is_legal(each) else each.fitted(standings.problem)
            for each in self._request.baseline
            if each.family.op == standings.problem.op
        )
        return list(filter(standings.is_legal, fits))

    def _warn_of_idle_baselines(self) -> None:
        used = {Row.of(each) for own in self._baselines.values() for each in own}
        for number, instance in enumerate(self._request.baseline, 1):
            if Row.of(instance) not in used:
                broken = violations(instance, self._bench.device.target)
                why = broken[0].message if broken else "it supports none of the problems"
                log.warning("Instance %d of the baseline is left out: %s.", number, why)

    def run(self) -> Report:
        budget, processes = self._request.budget_seconds, self._bench.processes
        final_seconds = _FINAL_SECONDS * len(self._network.layers)
        reserve = min(budget / 5, final_seconds) if budget and self._bench.is_timed else 0
        picked, interrupted = None, True
        with suppress(KeyboardInterrupt, StoppedError):
            with processes.until(budget and budget - reserve - self._seconds()):
                self._explore()
            picked = self._pick()
            with processes.until(budget and budget - self._seconds()):
                self._final(picked)
            interrupted = False
        report = self._report(picked or self._pick(), interrupted)
        if not (report.layers or interrupted):
            raise NotFoundError("\n".join(["no layer was tuned", *map(str, report.refusals)]))
        return report

    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _explore(self) -> None:
        request, timed = self._request, self._bench.is_timed
        expected = request.trials or DEFAULT_TRIALS[timed]
        proposer = Proposer(self._network, request.pick, expected, self._bench.processes)
        trials = request.trials
        if trials is None:
            trials = max(DEFAULT_TRIALS[timed], proposer.fewest_trials)
            trials = MOST_TRIALS if request.budget_seconds and timed else trials
        # A round's rows keep the workers busy, and the next round learns from them.
        size = max(self._workers // 2, _SMALLEST_ROUND, proposer.fewest_trials)
        rows, is_first = list(self._tried), True
        while True:
            rows += proposer.ask(min(size, trials - len(self._tried)), set(self._tried))
            if not (rows or is_first):
                return
            self._tried |= dict.fromkeys(rows)
            self._run_round(rows, max(trials - len(self._tried), 0), is_first)
            rows, is_first = [], False

    def _run_round(self, rows: list[Row], left: int, is_first: bool) -> None:
        wanted = self._wanted(rows)
        total = self._done + sum(map(len, wanted.values())) + left * len(self._network.layers)
        self._listener(self._progress(total), None)
        # Large batches compile faster, but a short budget could end before the first of them.
        size = 1 if is_first and self._request.budget_seconds else LARGEST_BATCH
        with closing(run_round(self._bench, wanted, self._workers, size)) as results:
            for standings, result in results:
                standings.record(result)
                self._done += 1
                if not result.ok:
                    failure = f"{result.outcome} on {standings.problem}: {result.message}"
                    log.warning("%s is %s", result.instance.row, failure)
                self._listener(self._progress(total), result)

    def _wanted(self, rows: list[Row]) -> dict[Instance, list[Standings]]:
        """What has yet to run, the most needed first: the baselines, these rows, more stock."""
        stock = self._request.stock
        count = DEFAULT_STOCK[self._bench.is_timed] if stock is None else stock
        layers = self._network.standings
        shipped = {each: each.shipped[: None if count == "all" else count] for each in layers}
        pairs = [
            *((own, each) for each in layers for own in shipped[each][:1] + self._baselines[each]),
            *(
                (own, x)
                for row in rows
                for x in layers
                for own in islice(row.fits(x.space), _SPLITS)
            ),
            *((own, each) for each in layers for own in shipped[each][1:]),
        ]
        wanted: dict[Instance, list[Standings]] = {}
        for instance, standings in dict.fromkeys(pairs):
            if instance not in standings.results:
                wanted.setdefault(instance, []).append(standings)
        return wanted

    def _progress(self, total: int) -> Progress:
        network = self._network
        best_ms = network.total_ms([each.fastest_ms for each in network.standings])
        stock_ms = network.total_ms([each.fastest_stock_ms for each in network.standings])
        return Progress(self._done, total, len(self._tried), self._seconds(), best_ms, stock_ms)

    def _pick(self) -> set[Row] | None:
        for standings in self._network.standings:
            standings.read_store()
        return self._network.pick(self._request.pick) if self._request.pick else None

    def _final(self, picked: set[Row] | None) -> None:
        """Time again all that the report will show, each layer's instances interleaved."""

        def race(standings: Standings) -> list[Measurement]:
            ours = candidates(standings, picked)[:_FINALISTS]
            return standings.race([*ours, standings.best_of(self._baselines[standings])])

        if self._bench.is_timed:
            layers = [each for each in self._network.standings if not each.finalists]
            with self._bench.processes.pool(self._workers) as pool:
                for standings, raced in zip(layers, pool.map(race, layers), strict=True):
                    standings.record_final(raced)

    def _report(self, picked: set[Row] | None, interrupted: bool) -> Report:
        pairs = zip(self._network.layers, self._network.standings, strict=True)
        settled = [self._settle(layer, standings, picked) for layer, standings in pairs]
        results = [each for each in settled if isinstance(each, LayerResult)]
        refusals = [each for each in settled if isinstance(each, Refusal)]
        unraced = sum(not x.finalists and bool(x.verified()) for x in self._network.standings)
        if self._bench.is_timed and unraced:
            log.warning("%d layers were not timed again, so they have no baseline.", unraced)
        order = {layer: i for i, layer in enumerate(self._request.workload.layers)}
        return Report(
            tuple(sorted(results, key=lambda result: order[result.layer])),
            tuple(merged([*self._refusals, *refusals])),
            interrupted,
        )

    def _settle(
        self, layer: Layer, standings: Standings, picked: set[Row] | None
    ) -> LayerResult | Refusal:
        answer, yours = standings.crown(), standings.best_of(self._baselines[standings])
        stock = standings.best_of(standings.shipped)
        ours = to_ship(standings, picked, [yours, stock, standings.incumbent()])
        if not (answer and ours):
            return Refusal(layer.line, self._why_nothing(standings), layer.weight)
        yours, stock = (standings.as_baseline(each, ours) for each in (yours, stock))
        defenders, gained = [each for each in (yours, stock) if each], None
        if defenders and (ours.time_ms or ours in defenders):
            gained = choose([ours, *defenders], defenders, standings.score) not in defenders
        return LayerResult(layer, replace(answer, best=ours, stock=stock), yours, gained)

    def _why_nothing(self, standings: Standings) -> str:
        if candidates(standings, None):
            return f"none of the best {self._request.pick} rows was verified on it"
        if failures := [each for each in standings.results.values() if not each.ok]:
            last = failures[-1]
            return f"no instance was verified; the last was {last.outcome}: {last.message}"
        limit = "--budget" if self._request.budget_seconds else "--trials"
        return f"no instance was verified within {limit}"
