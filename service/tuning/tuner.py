"""A tuning job: propose rows, build, verify and time them on every layer, and store the winners.

A single problem is a workload of one layer.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from math import inf

from cktune.hip.processes import Processes, StoppedError
from cktune.hip.results import Measurement
from cktune.hip.settings import BuildSettings
from cktune.service.ranking import choose
from cktune.service.request import MOST_TRIALS, Progress, Request, merged
from cktune.service.search.importance import importances
from cktune.service.store.lookup import Setup, near_winners
from cktune.service.store.store import Store
from cktune.service.store.study_storage import StudyStorage
from cktune.service.tuning.executors import Executor, open_local
from cktune.service.tuning.fitter import Fitters
from cktune.service.tuning.full_builds import FullBuilds
from cktune.service.tuning.history import ProblemHistory
from cktune.service.tuning.network import Network
from cktune.service.tuning.pipeline import stream
from cktune.service.tuning.proposer import Proposer
from cktune.service.tuning.report import LayerResult, Report
from cktune.service.tuning.rows import Row
from cktune.service.tuning.schedule import Schedule
from cktune.service.tuning.studies import MOST_STUDIES, AddTrial, keeping_studies
from cktune.solver import Instance, NotFoundError, Problem, Space
from cktune.solver.engine.checking import violations
from cktune.solver.readers.workload import Layer, Refusal

log = logging.getLogger(__name__)

# For one layer, and for several. Without times, more trials would only follow the estimate's order.
_TIMED_TRIALS, _UNTIMED_TRIALS = (48, 16), (3, 2)
_NEAR_SEEDS = 3
# Kept back from the budget, up to a quarter of it: for each layer's final, and to inline drafts.
_FINAL_SECONDS, _INLINING_SECONDS = 20, 240
_QUIET_SECONDS = 1  # between reports of planning

Listener = Callable[[Progress, Measurement | None], None]


def tune(
    request: Request,
    store: Store,
    *,
    study: str | None = None,
    settings: BuildSettings | None = None,
    processes: Processes | None = None,
    listener: Listener = lambda *_: None,
) -> Report:
    """Ctrl-C, or `processes.stop()`, ends the job with the best so far. `study` names an Optuna
    storage for the trials."""
    settings = settings or BuildSettings()
    if request.target:
        request.check(request.target)  # bad pins fail here, before anything is downloaded
    storage = nullcontext() if study is None else closing(StudyStorage(study))
    with storage as studies, open_local(request, settings, processes) as executor:
        device = executor.device
        gpus = f"{len(device.gpus)} x " if device.gpus[1:] else ""
        how = (
            f"timing on {gpus}{device.name}" if device.is_timed else "ranking by the cost estimate"
        )
        log.info("Building for %s, verifying on %s, %s.", device.target.name, device.backend, how)
        return Tuner(request, store, executor, settings.compilers, listener, studies).run()


class Tuner:
    def __init__(
        self,
        request: Request,
        store: Store,
        executor: Executor,
        workers: int,
        listener: Listener,
        studies: StudyStorage | None = None,
    ) -> None:
        self._started = self._reported = time.monotonic()
        self._request, self._store, self._executor = request, store, executor
        self._workers, self._listener, self._is_timed = workers, listener, executor.device.is_timed
        # An untimed run of the IR could say no more of a full build than it did of the draft.
        self._has_final = self._is_timed or executor.device.backend.runs_machine_code
        self._histories: dict[Problem, ProblemHistory] = {}
        self._refusals = list(request.workload.refusals)
        self._refused: set[Problem] = set()
        self._studies = studies
        self._schedule: Schedule | None = None

    def run(self) -> Report:
        budget, processes = self._request.budget_seconds, self._executor.processes
        picked, interrupted = None, True
        with suppress(KeyboardInterrupt, StoppedError):
            with processes.until(budget and budget - self._seconds()):
                self._open_layers()
            layers, environment = self._network().histories, self._executor.environment
            with (
                keeping_studies(self._studies, layers, environment) as add_trial,
                processes.pool(self._workers) as pool,
            ):
                builds = FullBuilds(self._executor, pool, self._workers)
                with processes.until(budget and budget - self._reserve(budget) - self._seconds()):
                    self._search(add_trial, builds)
                picked = self._pick()
                with processes.until(budget and budget - self._seconds()):
                    self._final(picked, builds)
            interrupted = False
        report = self._report(picked or self._pick(), interrupted)
        if not (report.layers or interrupted):
            first, *others = report.refusals
            reasons = "\n".join(["no layer was tuned", *map(str, report.refusals)])
            raise NotFoundError(reasons if others or first.count > 1 else first.reason)
        return report

    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _reserve(self, budget: float) -> float:
        needed = _INLINING_SECONDS + _FINAL_SECONDS * len(self._histories)
        return min(budget / 4, needed) if self._has_final else 0

    def _network(self) -> Network:
        layers = (x for x in self._request.workload.layers if x.problem in self._histories)
        return Network({layer: self._histories[layer.problem] for layer in layers})

    def _open_layers(self) -> None:
        fitters = Fitters(self._request.workload.problems, self._open_space)
        spaces, self._refusals = self._request.sift(partial(self._open_layer, fitters))
        self._refused = {x.problem for x in self._request.workload.layers if x not in spaces}
        used = {Row.of(each) for layer in self._histories.values() for each in layer.baseline}
        given = self._request.baseline
        for number, instance in enumerate(given if isinstance(given, tuple) else (), 1):
            if Row.of(instance) not in used:
                violated = violations(instance, self._executor.device.target)
                why = violated[0].message if violated else "it supports none of the problems"
                log.warning("Instance %d of the baseline is left out: %s.", number, why)

    def _open_layer(self, fitters: Fitters, problem: Problem) -> Space:
        request, executor, histories = self._request, self._executor, self._histories
        self._checkpoint(f"layer {len(histories) + 1} of {len(request.workload.layers)}")
        fitter, baseline = fitters.open(problem), request.baseline_for(problem, executor.stock)
        executor.check_room(problem)
        histories[problem] = ProblemHistory(fitter, self._store, executor, baseline)
        return fitter.space

    def _open_space(self, problem: Problem) -> Space:
        device, checkpoint = self._executor.device, self._executor.processes.raise_if_stopped
        return self._request.space(problem, device.target, chip=device.chip, checkpoint=checkpoint)

    def _checkpoint(self, step: str) -> None:
        """Planning a large network takes minutes, so it shows progress and can be stopped."""
        self._executor.processes.raise_if_stopped()
        if time.monotonic() > self._reported + _QUIET_SECONDS and not self._schedule:
            self._reported = time.monotonic()
            done = sum(len(each.earlier) for each in self._histories.values())
            self._listener(Progress(f"planning: {step}", done, 0, 0, self._seconds()), None)

    def _seeds(self, history: ProblemHistory) -> list[Instance]:
        """This problem's winners in other environments, and near shapes', on this back end."""
        backend, timed = self._executor.environment.backend, self._is_timed
        winners = (
            each for each in history.winners if each.best.ok and each.environment.backend == backend
        )
        own = (each.best.instance for each in winners if bool(each.best.time_ms) == timed)
        setup = Setup(history.space.target, backend=backend, consumer=self._request.consumer)
        near = near_winners(self._store, history.problem, setup) if timed else ()
        alike = (instance for answer, instance in near if answer.best.time_ms)
        return [*own, *islice(alike, _NEAR_SEEDS)]

    def _search(self, add_trial: AddTrial, builds: FullBuilds) -> None:
        request, executor, network = self._request, self._executor, self._network()
        if not network.layers:
            return
        usual = (_TIMED_TRIALS if self._is_timed else _UNTIMED_TRIALS)[len(network.layers) > 1]
        trials = usual if request.trials is None else request.trials
        is_built = executor.has_draft if self._is_timed else lambda _: False
        proposer = Proposer(
            network, request.pick, trials, self._seeds, is_built, self._checkpoint, request.sampler
        )
        if request.trials is None:
            is_open_ended = request.budget_seconds and self._is_timed
            trials = MOST_TRIALS if is_open_ended else max(usual, proposer.fewest_trials)
        schedule = self._schedule = Schedule(
            request, network, proposer, trials, self._workers, self._is_timed
        )
        self._listener(self._progress("searching", network), None)
        with closing(stream(executor, self._workers, schedule.next_batch)) as results:
            for history, result in results:
                history.record(result)
                add_trial(history, result)
                schedule.tell(history, result)
                if self._has_final and result.instance in history.stock and schedule.has_all_stock:
                    best = ((x.best_of(x.stock), x.problem) for x in network.histories)
                    builds.start([(x.instance, own) for x, own in best if x], early=True)
                if not result.ok and network.layers[1:]:
                    failure = f"{result.outcome} on {history.problem}: {result.message}"
                    log.warning("%s is %s", result.instance.row, failure)
                self._listener(self._progress("searching", network), result)

    def _progress(self, phase: str, network: Network) -> Progress:
        schedule = self._schedule
        counts = (schedule.done, schedule.total, len(schedule.tried)) if schedule else (0, 0, 0)
        best_ms = network.total_ms([each.fastest_ms for each in network.histories])
        stock_ms = network.total_ms([each.fastest_stock_ms for each in network.histories])
        return Progress(phase, *counts, self._seconds(), best_ms, stock_ms)

    def _pick(self) -> set[Row] | None:
        for history in self._histories.values():
            history.read_store()
            history.close_search()
        return self._network().pick(self._request.pick) if self._request.pick else None

    def _final(self, picked: set[Row] | None, builds: FullBuilds) -> None:
        """A full build may have another time than its draft, or other spills."""
        layers = [x for x in self._histories.values() if self._has_final and not x.finalists]
        uses = [(x, each.problem) for each in layers for x in each.choose_finalists(picked)]
        if uses:
            self._listener(self._progress("final", self._network()), None)
        builds.complete(uses)
        with self._executor.processes.pool(self._workers) as pool:
            list(pool.map(lambda layer: layer.run_final(picked), layers))

    def _report(self, picked: set[Row] | None, interrupted: bool) -> Report:
        layers = self._request.workload.layers
        heaviest = self._network().histories[:MOST_STUDIES]
        settled = [
            self._settle(x, picked, heaviest, interrupted)
            for x in layers
            if x.problem not in self._refused
        ]
        lacking = sum(not x.finalists and bool(x.verified()) for x in self._histories.values())
        if self._is_timed and lacking:
            where = f" on {lacking} layers" if layers[1:] else ""
            log.warning("The finalists were not timed again%s, so no gain can be shown.", where)
        tuned = {each.layer: each for each in settled if isinstance(each, LayerResult)}
        return Report(
            tuple(tuned.values()),
            tuple(merged([*self._refusals, *(x for x in settled if isinstance(x, Refusal))])),
            interrupted,
            tuple(f"{each.label}: {each.problem}" for each in layers if each not in tuned),
        )

    def _settle(
        self,
        layer: Layer,
        picked: set[Row] | None,
        heaviest: list[ProblemHistory],
        interrupted: bool,
    ) -> LayerResult | Refusal:
        if not (history := self._histories.get(layer.problem)):
            return Refusal(layer.line, "the job ended while it was planning", layer.weight)
        history.save_winner()
        if not (ours := history.best_candidate(picked)):
            return Refusal(layer.line, self._why_nothing(history, interrupted), layer.weight)
        answer = history.answer(ours)
        if history in heaviest:
            answer = replace(answer, importances=importances(history.results.values()))
        yours = history.as_baseline(history.best_baseline(), ours)
        incumbents, gained = [each for each in (yours, answer.stock) if each], None
        if incumbents and (ours.time_ms or ours in incumbents):
            gained = choose([ours, *incumbents], incumbents, history.score) not in incumbents
        # A stock instance that is still open may yet take the gain away.
        gained = None if gained and answer.stock_open else gained
        return LayerResult(layer, answer, yours, gained, self._request.miopen_result(layer.problem))

    def _why_nothing(self, history: ProblemHistory, interrupted: bool) -> str:
        if history.candidates(None):
            return f"none of the best {self._request.pick} rows was verified on it"
        if history.verified(history.space.honours_pins, inf):
            return f"every verified instance has more error than {history.space.max_error:g}"
        if failures := [each for each in history.results.values() if not each.ok]:
            last = failures[-1]
            return f"no instance was verified; the last was {last.outcome}: {last.message}"
        if self._request.trials == 0 and not history.results:
            return (
                "with 0 trials, a job tries only stock instances and stored results, and there is "
                "none to try for this problem; ask for 1 trial or more"
            )
        if interrupted:
            return "the job was interrupted before an instance was verified"
        limit = "--budget" if self._request.budget_seconds else "--trials"
        return f"no instance was verified within {limit}; a build takes about half a minute"
