"""Which rows to try next.

The estimate splits the layers into groups, each of which one row would serve. Every group has a
search over the rows that support all of its layers, and gets trials in proportion to its time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cktune.service.search.study import Search
from cktune.service.tuning.history import ProblemHistory
from cktune.service.tuning.network import Network
from cktune.service.tuning.pool import SOURCES, Pool
from cktune.service.tuning.rows import Row
from cktune.service.tuning.set_cover import Floats
from cktune.solver import Instance

_TRIALS_A_GROUP = 4
_PROMISING = 1.1  # of a layer's best
_GOOD_ENOUGH = 1.25  # of the best estimate: for a row that is built already, or to run on a layer


@dataclass
class _LayerGroup:
    layers: NDArray[np.intp]
    trials: int = 0
    search: Search | None = None
    seeds: list[Row] = field(default_factory=list)
    told: set[Row] = field(default_factory=set)


class Proposer:
    """`seeds` gives the instances to try first on a layer, and `is_built` says which need no
    compile. `checkpoint` is called between the steps of planning, with the name of the step."""

    def __init__(
        self,
        network: Network,
        pick: int | None,
        trials: int,
        seeds: Callable[[ProblemHistory], list[Instance]],
        is_built: Callable[[Instance], bool],
        checkpoint: Callable[[str], None],
        sampler: str | None,
    ) -> None:
        self._network, self._seeds, self._is_built = network, seeds, is_built
        self._sampler = sampler
        self._places = {history: j for j, history in enumerate(network.histories)}
        pool = self._pool = Pool(network, checkpoint)
        self._estimate, self._scores = pool.estimate, network.scores()
        self._asked: dict[Row, _LayerGroup] = {}
        self._groups: list[_LayerGroup] = []
        if not trials:
            return
        pool.fill(trials)
        floor = np.full(len(network.layers), np.inf)
        if pick is None:
            fewest = len(pool.cover(1, grow=True))
            costs = pool.cover(fewest + max(trials // _TRIALS_A_GROUP - 1, 0), grow=True)
        else:
            floor = self._stock_estimates() if network.has_consumer else floor
            costs = pool.cover_with(pick, floor)
        # A layer that no row serves better than its floor is in no group.
        served_by = np.vstack([floor, costs]).argmin(axis=0)
        self._least = costs.min(axis=0, initial=np.inf)
        self._least = np.where(np.isfinite(self._least), self._least, floor)
        groups = (np.flatnonzero(served_by == i) for i in np.unique(served_by) if i)
        self._groups = list(map(_LayerGroup, groups))
        self._most_seeds = max(trials // max(len(self._groups), 1) // 2, 1)

    @property
    def fewest_trials(self) -> int:
        """The trials that it takes to give every layer a row."""
        return len(self._groups)

    def _stock_estimates(self) -> Floats:
        """What each layer can have from the stock that the job may report."""
        least = []
        for history in self._network.histories:
            estimate = history.fitter.estimate
            allowed = filter(history.space.honours_pins, sorted(history.stock, key=estimate))
            least.append(next(map(estimate, allowed), np.inf))
        return np.asarray(self._network.weights * least)

    def layers_for(self, row: Row) -> list[ProblemHistory]:
        """Where the row is to run."""
        return [self._network.histories[j] for j in np.flatnonzero(self._runs_on(row))]

    def _runs_on(self, row: Row) -> NDArray[np.bool_]:
        """In a large workload, only the layers and the groups for which the row could win."""
        if not (self._pool.is_large and self._groups):
            return np.ones(len(self._places), bool)
        estimate, bound = self._estimate(row), _GOOD_ENOUGH * self._least
        wanted: NDArray[np.bool_] = estimate <= bound
        for group in self._groups:
            is_near = estimate[group.layers].sum() <= bound[group.layers].sum()
            wanted[group.layers] |= is_near or self._asked.get(row) is group
        return wanted

    def ask(self) -> Row | None:
        """A row that has yet to run on some layer that it supports."""
        for group in sorted(self._groups, key=self._priority, reverse=True):
            search = group.search = group.search or self._open(group)
            row = next((seed for seed in group.seeds if seed not in self._asked), None)
            if row is None and (found := search.ask()):
                row = Row.of(found)
            if row:
                group.trials += 1
                self._asked[row] = group
                runs = self._runs_on(row)
                for other in (each for each in self._groups if runs[each.layers].all()):
                    if other.search and (key := self._key(row, other)) and key in other.search:
                        other.search.take(key)
                return row
        return None

    def tell(self, row: Row, history: ProblemHistory) -> None:
        """Called once the row has all its results on that layer."""
        j, results = self._places[history], history.results
        own = [x for x in results if Row.of(x) == row and history.space.honours_pins(x)]
        if not own:
            return
        scores = self._scores.setdefault(row, np.full(len(self._places), np.nan))
        scores[j] = min(self._network.score(j, results[each]) for each in own)
        for group in self._groups:
            if j in group.layers:
                self._tell_group(group, row)

    def _priority(self, group: _LayerGroup) -> tuple[bool, bool, float]:
        """A group with an untuned layer comes first, and every group has one trial before any has
        two. After that, the group with the most time for each of its trials comes first."""
        layers = self._network.histories
        fastest = [history.fastest_ms for history in layers]
        shares = self._network.weights * fastest if np.isfinite(fastest).all() else self._least
        is_new = group.trials == 0
        is_untuned = is_new and any(not self._is_tuned(layers[j]) for j in group.layers)
        return is_untuned, is_new, shares[group.layers].sum() / (group.trials + 1)

    @staticmethod
    def _is_tuned(history: ProblemHistory) -> bool:
        return any(x.ok and x.instance not in history.stock for x in history.results.values())

    def _key(self, row: Row, group: _LayerGroup) -> Instance | None:
        """The row's instance in the group's search, if the row supports all the group's layers."""
        is_supported = np.isfinite(self._estimate(row)[group.layers]).all()
        return self._pool.fit(row, int(group.layers[0])) if is_supported else None

    def _open(self, group: _LayerGroup) -> Search:
        first = self._network.histories[group.layers[0]]
        heaviest = (self._network.histories[j] for j in group.layers[:SOURCES])
        seeds = [Row.of(each) for layer in heaviest for each in self._seeds(layer)]
        stock = (Row.of(each) for each in first.stock if first.space.honours_pins(each))
        others = () if self._pool.is_large else stock  # to learn from, at an estimate a layer
        rows = dict.fromkeys([*seeds, *self._pool.rows, *self._scores, *self._asked, *others])
        keys = {row: key for row in rows if (key := self._key(row, group))}
        priors = {key: self._estimate(row)[group.layers].sum() for row, key in keys.items()}
        proposable = {*seeds, *self._pool.rows, *self._scores} - self._asked.keys()
        fresh = [row for row in keys if row in proposable and not self._has_run(row, group)]
        search = Search(
            [keys[row] for row in fresh], priors.__getitem__, keys.values(), self._sampler
        )
        by_prior = sorted(fresh, key=lambda row: priors[keys[row]])
        # A row that an earlier job found good on a few of these layers is worth trying on the rest.
        best = np.fmin.reduce([np.full(len(self._least), np.inf), *self._scores.values()])
        known = (row for row in by_prior if row in self._scores)
        promising = [r for r in known if (self._scores[r] < _PROMISING * best)[group.layers].any()]
        limit = _GOOD_ENOUGH * min(priors.values(), default=0)
        built = [row for row in by_prior if priors[keys[row]] < limit and self._is_built(keys[row])]
        chosen = dict.fromkeys([*promising[:2], *filter(set(fresh).__contains__, seeds), *built])
        if self._network.has_consumer or self._pool.is_large:
            # A group may get one trial, which must not go to a stock row that ran on a few layers.
            chosen = dict.fromkeys([*by_prior[:1], *chosen])
        group.search, group.seeds = search, list(chosen)[: self._most_seeds]
        for row in keys:
            self._tell_group(group, row)
        return search

    def _has_run(self, row: Row, group: _LayerGroup) -> bool:
        return row in self._scores and not np.isnan(self._scores[row][group.layers]).any()

    def _tell_group(self, group: _LayerGroup, row: Row) -> None:
        if not group.search or row in group.told or not self._has_run(row, group):
            return
        if (key := self._key(row, group)) and key in group.search:
            total = float(self._scores[row][group.layers].sum())
            group.search.tell(key, total if np.isfinite(total) else None)
            group.told.add(row)
