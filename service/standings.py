"""What is known of one problem on one bench, kept in step with the store."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import inf

from cktune.hip.outcomes import Failure, Measurement, Outcome
from cktune.service.answer import Answer
from cktune.service.benches import AnyBench
from cktune.service.ranking import choose, score
from cktune.service.store import Store
from cktune.solver import Instance, Space
from cktune.solver.legality import is_legal

GIVE_UP_FACTOR = 3  # one sample this much slower than the best is enough
# Only these say something lasting about an instance. After any other, a later job tries again.
_SETTLED = (Outcome.OK, Outcome.WRONG, Outcome.UNSUPPORTED)


class Standings:
    def __init__(self, space: Space, store: Store, bench: AnyBench) -> None:
        self.space, self.problem = space, space.problem
        self._store, self._bench, self._environment = store, bench, bench.environment
        shipped = (each for family in space.families for each in bench.stock(family, self.problem))
        self.shipped = sorted(filter(self.is_legal, shipped), key=space.cost)
        self.results: dict[Instance, Measurement] = {}
        self.finalists: list[Instance] = []
        self.fastest_ms = self.fastest_stock_ms = inf
        self._ids: dict[Instance, int] = {}  # of the stored results
        self.read_store()

    def read_store(self) -> None:
        """Take in the results of earlier jobs, and of any that run beside this one."""
        self.winners = self._store.winners(self.problem, self.space.target.name)
        self.earlier = self._store.of_job(self.problem, self._environment)  # if it was interrupted
        for id_, stored in self._store.latest(self.problem, self._environment).items():
            if stored.outcome in _SETTLED or id_ in self.earlier:
                self._note(id_, stored)
        self._note_final(self._store.of_job(self.problem, self._environment, final=True))

    def record(self, measurement: Measurement) -> None:
        self._note(self._store.record(self.problem, self._environment, measurement), measurement)

    def record_final(self, raced: Sequence[Measurement]) -> None:
        ids = self._store.record_final(self.problem, self._environment, raced)
        self._note_final(dict(zip(ids, raced, strict=True)))

    def _note(self, id_: int, measurement: Measurement) -> None:
        self._ids[measurement.instance], self.results[measurement.instance] = id_, measurement
        self.fastest_ms = min(self.fastest_ms, measurement.time_ms or inf)
        if measurement.instance in self.shipped:
            self.fastest_stock_ms = min(self.fastest_stock_ms, measurement.time_ms or inf)

    def _note_final(self, raced: dict[int, Measurement]) -> None:
        for id_, measurement in raced.items():
            self._note(id_, measurement)
        self.finalists = [measurement.instance for measurement in raced.values()] or self.finalists

    def is_legal(self, instance: Instance) -> bool:
        return is_legal(instance, self.space.target, self.problem)

    def score(self, measurement: Measurement) -> float:
        return score(measurement, self.space)

    def verified(self, wanted: Callable[[Instance], bool] = lambda _: True) -> list[Measurement]:
        """Best first. Where some were in the final, those alone, since only their times compare."""
        field = [each for each in self.results.values() if each.ok and wanted(each.instance)]
        raced = [each for each in field if each.instance in self.finalists]
        return sorted(raced or field, key=self.score)

    def best_of(self, instances: Iterable[Instance]) -> Measurement | None:
        return next(iter(self.verified(set(instances).__contains__)), None)

    def incumbent(self) -> Measurement | None:
        return self.best_of(
            each.best.instance for each in self.winners if each.environment == self._environment
        )

    def race(self, finalists: Iterable[Measurement | None]) -> list[Measurement]:
        """Time these again, interleaved with the best, CK's best and the incumbent. It stores
        nothing, so it may run in any thread."""
        defenders = [*self.verified()[:1], self.best_of(self.shipped), self.incumbent()]
        instances = list(dict.fromkeys(each.instance for each in (*finalists, *defenders) if each))
        plans = [
            build if isinstance(build, Failure) else self._bench.plan(build, self.problem)
            for build in self._bench.builder.build(instances)
        ]
        if not plans or any(isinstance(plan, Failure) for plan in plans):
            return []
        raced = self._bench.race(plans)
        if isinstance(raced, Failure):
            return []
        pairs = zip(instances, raced, strict=True)
        return [replace(self.results[each], samples_ms=samples) for each, samples in pairs]

    def as_baseline(self, other: Measurement | None, best: Measurement) -> Measurement | None:
        """None where the two were not timed side by side, since only a final shows a gain."""
        is_raced = other and {other.instance, best.instance} <= set(self.finalists)
        return other if is_raced or other == best or not self._bench.is_timed else None

    def crown(self) -> Answer | None:
        """Store the winner, pins or no pins."""
        if not (field := self.verified()):
            return None
        stock = self.best_of(self.shipped)
        best = choose(field, (stock, self.incumbent()), self.score)
        stock = self.as_baseline(stock, best)
        answer = Answer(
            self.problem,
            self._environment,
            best,
            stock,
            stock_tried=sum(instance in self.results for instance in self.shipped),
            stock_shipped=len(self.shipped),
        )
        stock_id = self._ids[stock.instance] if stock else None
        self._store.crown(answer, self._ids[answer.best.instance], stock_id)
        return answer
