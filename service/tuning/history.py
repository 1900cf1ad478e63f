"""What is known of one problem on one executor, kept in step with the store."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from math import inf
from operator import itemgetter

from cktune.hip.results import Failure, Measurement, Outcome
from cktune.hip.toolchain.stock import consumer_stock
from cktune.service.answer import Answer
from cktune.service.ranking import choose, is_accurate, score
from cktune.service.search.stock import StockSearch
from cktune.service.store.corrections import correction
from cktune.service.store.store import Store
from cktune.service.tuning.executors import Executor
from cktune.service.tuning.fitter import Fitter
from cktune.service.tuning.rows import Row
from cktune.solver import Instance
from cktune.solver.engine.checking import is_legal
from cktune.solver.model.accuracy import DEFAULT_MAX_ERROR, split_error
from cktune.solver.ops import FAMILIES

log = logging.getLogger(__name__)

GIVE_UP_FACTOR = 3  # one sample this much slower than the best is enough
_FINALISTS = 4
_OWN_ESTIMATES = 20
# Only these outcomes are lasting. After any other outcome, a later job tries the instance again.
_SETTLED = (Outcome.OK, Outcome.WRONG, Outcome.UNSUPPORTED)
_MOST_UNEXPLAINED = 2  # finals that fail, though each of their instances passes alone


class ProblemHistory:
    """`baseline` has the user's own instances, for any of the job's problems."""

    def __init__(
        self, fitter: Fitter, store: Store, executor: Executor, baseline: Sequence[Instance]
    ) -> None:
        self.fitter, self.space, self.problem = fitter, fitter.space, fitter.space.problem
        self._store, self._executor, self._environment = store, executor, executor.environment
        self._is_timed = executor.device.is_timed
        self.stock = self._estimated(fitter.stock(self._find_stock))
        # The user's instances run as they are written, or else as their rows fitted to the problem.
        own = (each for each in baseline if each.family.op == self.problem.op)
        fitted = (each if self._is_legal(each) else fitter.fit(each) for each in own)
        self.baseline = list(filter(None, fitted))
        self._stock_searches: dict[float, StockSearch] = {}
        self._stock_open: dict[float, int] = {}
        self.results: dict[Instance, Measurement] = {}
        self.finalists: list[Instance] = []
        self.fastest_ms = self.fastest_stock_ms = inf
        self._ids: dict[Instance, int] = {}  # of the stored results
        self.winners: list[Answer] = []
        self.earlier: dict[int, Measurement] = {}  # by this job's earlier runs
        self.read_store()

    def _estimated(self, stock: list[Instance]) -> dict[Instance, float]:
        """With their estimates, the best first. If a sibling's estimates stand in, the likely
        winners get their own, and the others are scaled alike."""
        estimate = self.fitter.estimate
        costs = {each: estimate(each) for each in sorted(stock, key=estimate)}
        if self.fitter.is_exact or not costs:
            return costs
        own = {each: self.space.cost(each) for each in islice(costs, _OWN_ESTIMATES)}
        scale = max(own[each] / costs[each] for each in own)
        scaled = {each: scale * cost for each, cost in costs.items()} | own
        return dict(sorted(scaled.items(), key=itemgetter(1)))

    def _find_stock(self) -> Iterable[Instance]:
        """A gain is over all of CK's families, whichever of them the job searches."""
        of_op = [family for family in FAMILIES if family.op == self.problem.op]
        families = of_op if self._is_timed else self.space.families
        found = (x for family in families for x in self._executor.stock(family, self.problem))
        if wrapper := self.space.wrapper:
            found = (x for x in consumer_stock(wrapper))
        for each in found:
            self._executor.processes.raise_if_stopped()
            is_usual = self._error(each) <= DEFAULT_MAX_ERROR
            if is_usual or self.space.allows_split(each.rounded_shares):
                yield each

    def _error(self, instance: Instance) -> float:
        return split_error(self.problem.signature.output, instance.rounded_shares)

    def read_store(self) -> None:
        """Take in the results of earlier jobs, and of any that run beside this one."""
        if not self._store.knows(self.problem):
            return
        self.winners = self._store.winners(self.problem, self.space.target.name)
        self.earlier = self._store.of_job(self.problem, self._environment)
        for id_, stored in self._store.latest(self.problem, self._environment).items():
            if stored.outcome in _SETTLED or id_ in self.earlier:
                self._note(id_, stored)
        self._note_final(self._store.of_job(self.problem, self._environment, final=True))
        for backend, fault in self._store.faults(self.problem, self.space.target.name):
            known = self.results.get(fault.instance)
            if backend != self._environment.backend:  # no run here could clear the fault
                message = f"{fault.message} ({backend})"
                self.results[fault.instance] = replace(fault, message=message)
            elif known and known.ok:
                del self.results[fault.instance]

    def record(self, measurement: Measurement) -> None:
        self._note(self._store.record(self.problem, self._environment, measurement), measurement)

    def _note(self, id_: int, measurement: Measurement) -> None:
        self._ids[measurement.instance], self.results[measurement.instance] = id_, measurement
        if is_accurate(measurement, self.space.max_error):
            self.fastest_ms = min(self.fastest_ms, measurement.time_ms or inf)
            if measurement.instance in self.stock:
                self.fastest_stock_ms = min(self.fastest_stock_ms, measurement.time_ms or inf)

    def _note_final(self, retimed: dict[int, Measurement]) -> None:
        for id_, measurement in retimed.items():
            self._note(id_, measurement)
        self.finalists = [each.instance for each in retimed.values()] or self.finalists

    def _is_legal(self, instance: Instance) -> bool:
        return is_legal(instance, self.space.target, self.problem)

    def score(self, measurement: Measurement) -> float:
        return score(measurement, self.problem, self.space.target)

    def is_eligible(self, measurement: Measurement, max_error: float | None = None) -> bool:
        """Verified, and within `max_error`, which defaults to the job's."""
        return measurement.ok and is_accurate(measurement, max_error or self.space.max_error)

    def verified(
        self, wanted: Callable[[Instance], bool] = lambda _: True, max_error: float | None = None
    ) -> list[Measurement]:
        """Best first. If any are finalists, only the finalists, whose times alone compare."""
        results = self.results.values()
        eligible = [x for x in results if self.is_eligible(x, max_error) and wanted(x.instance)]
        retimed = [each for each in eligible if each.instance in self.finalists]
        return sorted(retimed or eligible, key=self.score)

    def best_of(
        self, instances: Iterable[Instance], max_error: float | None = None
    ) -> Measurement | None:
        return next(iter(self.verified(set(instances).__contains__, max_error)), None)

    def _stored_winner(self) -> Measurement | None:
        own = (each for each in self.winners if each.environment == self._environment)
        return self.best_of((each.best.instance for each in own), DEFAULT_MAX_ERROR)

    def open_stock(
        self, pending: Collection[Instance] = (), max_error: float | None = None
    ) -> list[Instance]:
        """The untried stock instances that could plausibly be CK's best."""
        limit = max_error or self.space.max_error
        if limit not in self._stock_searches:
            within = [x for x in self.stock if self._error(x) <= limit]
            self._stock_searches[limit] = StockSearch(within, self.stock.__getitem__)
        times = {
            instance: result.time_ms if self.is_eligible(result, limit) else None
            for instance, result in self.results.items()
        }
        return self._stock_searches[limit].open(times, pending)

    def close_search(self) -> None:
        """Counts the open stock instances now, so that the final's new times reopen none."""
        for limit in {DEFAULT_MAX_ERROR, self.space.max_error} - self._stock_open.keys():
            self._stock_open[limit] = len(self.open_stock(max_error=limit))

    def best_baseline(self) -> Measurement | None:
        return self.best_of(self.baseline, inf)

    def candidates(self, picked: set[Row] | None) -> list[Measurement]:
        """The results that the job may report, best first."""
        is_pinned = self.space.honours_pins
        return self.verified(lambda x: is_pinned(x) and (picked is None or Row.of(x) in picked))

    def best_candidate(self, picked: set[Row] | None) -> Measurement | None:
        incumbents = [self.best_baseline(), self.best_of(self.stock), self._stored_winner()]
        ranked = self.candidates(picked)
        return choose(ranked, incumbents, self.score) if ranked else None

    def choose_finalists(self, picked: set[Row] | None) -> list[Instance]:
        """Every instance that the report may show, or that the store may get as a winner."""
        limits = {DEFAULT_MAX_ERROR, self.space.max_error}
        best = [self.best_of(own, limit) for own in (self.results, self.stock) for limit in limits]
        chosen = [*self.candidates(picked)[:_FINALISTS], self.best_baseline(), *best]
        return list(dict.fromkeys(x.instance for x in (*chosen, self._stored_winner()) if x))

    def run_final(self, picked: set[Row] | None) -> None:
        """Verify and time the finalists again, side by side and built with all the flags. A
        finalist that fails is stored as failed, and the next best instance takes its place."""
        unexplained = 0
        while unexplained < _MOST_UNEXPLAINED and (instances := self.choose_finalists(picked)):
            retimed = self._retime(instances)
            if not isinstance(retimed, Failure):
                ids = self._store.record_final(self.problem, self._environment, retimed)
                self._note_final(dict(zip(ids, retimed, strict=True)))
                return
            alone = [self._retime([each]) for each in instances] if instances[1:] else [retimed]
            for instance, result in zip(instances, alone, strict=True):
                if isinstance(result, Failure):
                    log.warning("In the final, %s is %s.", instance.row, result.outcome)
                    self.record(Measurement.failed(instance, result))
            if not any(isinstance(result, Failure) for result in alone):
                log.warning("The final %s: %s", retimed.outcome, retimed.message)
                unexplained += 1

    def _retime(self, instances: Sequence[Instance]) -> list[Measurement] | Failure:
        executor, plans = self._executor, []
        for build in executor.build(instances, problems=[self.problem] * len(instances)):
            plan = build if isinstance(build, Failure) else executor.plan(build, self.problem)
            if isinstance(plan, Failure):
                return plan
            plans.append(plan)
        checked = [executor.measure(plan, None) for plan in plans]
        if failed := next((each for each in checked if not each.ok), None):
            return Failure(failed.outcome, failed.message)
        retimed = executor.compare(plans) if self._is_timed else [()] * len(plans)
        if isinstance(retimed, Failure):
            return retimed
        return [replace(x, samples_ms=samples) for x, samples in zip(checked, retimed, strict=True)]

    def as_baseline(self, other: Measurement | None, best: Measurement) -> Measurement | None:
        """`other`, if it was timed side by side with `best`, since only a final shows a gain."""
        is_retimed = other and {other.instance, best.instance} <= set(self.finalists)
        return other if is_retimed or other == best or not self._is_timed else None

    def answer(self, best: Measurement, max_error: float | None = None) -> Answer:
        self.close_search()
        answer = Answer(
            self.problem,
            self._environment,
            best,
            self.as_baseline(self.best_of(self.stock, max_error), best),
            stock_tried=sum(instance in self.results for instance in self.stock),
            stock_shipped=len(self.stock),
            stock_open=self._stock_open[max_error or self.space.max_error],
            stock_of=self.space.wrapper.consumer if self.space.wrapper else Answer.stock_of,
        )
        if answer.has_amd_time:
            return answer
        target = self.space.target
        return answer.estimated(target, correction(self._store, self.problem, target))

    def save_winner(self) -> None:
        """Store the winner, whatever the job's pins. The default accuracy is preferred."""
        for limit in (DEFAULT_MAX_ERROR, self.space.max_error):
            if ranked := self.verified(max_error=limit):
                incumbents = (self.best_of(self.stock, limit), self._stored_winner())
                answer = self.answer(choose(ranked, incumbents, self.score), limit)
                if self.space.wrapper:  # a stored gain is over CK's instances, which have not run
                    if answer.best == incumbents[1]:
                        return
                    answer = replace(answer, stock=None)
                stock_id = self._ids[answer.stock.instance] if answer.stock else None
                self._store.save_winner(answer, self._ids[answer.best.instance], stock_id)
                return
