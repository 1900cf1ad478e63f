"""Which rows to try next.

The estimate splits the layers into groups, each of which one row would serve. Every group has a
search over the rows that support all of its layers, and gets trials in proportion to its time.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cktune.service.search.study import Search
from cktune.service.tuning.history import ProblemHistory
from cktune.service.tuning.network import Network
from cktune.service.tuning.rows import Row
from cktune.service.tuning.set_cover import Floats, cheapest_cover
from cktune.solver import Instance, NotFoundError, check

_SOURCES = 8  # the heaviest layers, whose rows fill the pool of candidates
_ALL_TILES, _TILES = 100, 24  # at least, from the sources together and from each source
_FEW_TILES = 4  # from any other layer that no row in the pool supports
_WIDE = 50  # with more layers, a tile costs so many estimates that each source gives fewer tiles
_TRIALS_A_GROUP = 4
_EFFORT = 2 * 10**7  # an estimate is not worth a proof
_PROMISING = 1.1  # of a layer's best
_GOOD_ENOUGH = 1.25  # of the best estimate, for a row that is built already
_REPAIRS = 8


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
    ) -> None:
        self._network, self._checkpoint = network, checkpoint
        self._seeds, self._is_built = seeds, is_built
        self._places = {history: j for j, history in enumerate(network.histories)}
        self._fits: dict[tuple[Row, int], Instance | None] = {}
        self._estimates: dict[Row, Floats] = {}  # weighted; infinite where a row is not legal
        self._pool: dict[Row, None] = {}
        self._scores, self._asked = network.scores(), set[Row]()
        self._groups: list[_LayerGroup] = []
        if not trials:
            return
        self._fill_pool(trials)
        if pick is None:
            fewest = len(self._cover(1, grow=True))
            costs = self._cover(fewest + max(trials // _TRIALS_A_GROUP - 1, 0), grow=True)
        else:
            costs = self._cover_with(pick)
        served_by = costs.argmin(axis=0)
        self._least = costs.min(axis=0)
        self._groups = [_LayerGroup(np.flatnonzero(served_by == i)) for i in np.unique(served_by)]
        self._most_seeds = max(trials // len(self._groups) // 2, 1)

    @property
    def fewest_trials(self) -> int:
        """The trials that it takes to give every layer a row."""
        return len(self._groups)

    def _fill_pool(self, trials: int) -> None:
        layers = self._network.histories
        tiles = max(
            _TILES * _WIDE // max(len(layers), _WIDE), _ALL_TILES // len(layers), _FEW_TILES
        )
        supported = np.zeros(len(layers), bool)
        for j, history in enumerate(layers):
            if j < _SOURCES or not supported[j]:
                own = (tiles, trials + len(history.results)) if j < _SOURCES else (_FEW_TILES, 0)
                instances = history.space.shortlist(*own)
                for instance in instances:  # these are legal, and come cheapest first
                    self._fits.setdefault((Row.of(instance), j), instance)
                for row in self._add(instances):
                    supported |= np.isfinite(self._estimate(row))

    def _add(self, instances: Iterable[Instance]) -> list[Row]:
        rows = list(map(Row.of, instances))
        self._pool |= dict.fromkeys(rows)
        return rows

    def _fit(self, row: Row, j: int) -> Instance | None:
        if (row, j) not in self._fits:
            self._fits[row, j] = row.fit(self._network.histories[j].space)
        return self._fits[row, j]

    def _estimate(self, row: Row) -> Floats:
        if row not in self._estimates:
            costs = []
            for j, history in enumerate(self._network.histories):
                self._checkpoint(f"estimating row {len(self._estimates) + 1}")
                fit = self._fits.get((row, j)) or row.fit(history.space)
                costs.append(history.space.cost(fit) if fit else np.inf)
            self._estimates[row] = self._network.weights * costs
        return self._estimates[row]

    def _cover(self, count: int, *, grow: bool = False) -> Floats:
        """The estimates of the best `count` rows. `grow` adds rows until all layers have one."""
        costs = np.array([self._estimate(row) for row in self._pool])
        while True:
            self._checkpoint(f"covering the layers with {count} rows")
            chosen = costs[cheapest_cover(costs, count, _EFFORT)[0]]
            if not grow or np.isfinite(chosen.min(axis=0)).all():
                return chosen
            count += 1

    def _cover_with(self, pick: int) -> Floats:
        if not np.isfinite(self._cover(pick).min(axis=0)).all():
            self._add(self._widely_legal())
        costs = self._cover(pick, grow=True)
        if len(costs) > pick:
            raise NotFoundError(
                f"--pick {pick} is too few: it takes {len(costs)} rows to support every problem"
            )
        return costs

    def _widely_legal(self) -> list[Instance]:
        """No layer alone proposes a row that meets the needs of several, so each family's most
        widely legal rows are repaired for the layers that they miss."""
        rows = sorted(self._pool, key=lambda row: np.isinf(self._estimate(row)).sum())
        repaired = []
        for family in dict.fromkeys(row.family for row in rows):
            spaces = [s.space for s in self._network.histories if s.problem.op == family.op]
            for row in [row for row in rows if row.family is family][:_REPAIRS]:
                for space in spaces:
                    self._checkpoint("repairing rows")
                    if not row.fit(space):
                        verdict = check(row.example, arch=space.target, problem=space.problem)
                        row = Row.of(verdict.nearest) if verdict.nearest else row
                repaired.append(row.example)
        return repaired

    def ask(self) -> Row | None:
        """A row that has yet to run on some layer that it supports."""
        for group in sorted(self._groups, key=self._priority, reverse=True):
            search = group.search = group.search or self._open(group)
            row = next((seed for seed in group.seeds if seed not in self._asked), None)
            if row is None and (found := search.ask()):
                row = Row.of(found)
            if row:
                group.trials += 1
                self._asked.add(row)
                for other in self._groups:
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
        return self._fit(row, int(group.layers[0])) if is_supported else None

    def _open(self, group: _LayerGroup) -> Search:
        first = self._network.histories[group.layers[0]]
        heaviest = (self._network.histories[j] for j in group.layers[:_SOURCES])
        seeds = [Row.of(each) for layer in heaviest for each in self._seeds(layer)]
        stock = (Row.of(each) for each in first.stock if first.space.honours_pins(each))
        rows = dict.fromkeys([*seeds, *self._pool, *self._scores, *self._asked, *stock])
        keys = {row: key for row in rows if (key := self._key(row, group))}
        priors = {key: self._estimate(row)[group.layers].sum() for row, key in keys.items()}
        proposable = {*seeds, *self._pool, *self._scores} - self._asked
        fresh = [row for row in keys if row in proposable and not self._has_run(row, group)]
        search = Search([keys[row] for row in fresh], priors.__getitem__, keys.values())
        by_prior = sorted(fresh, key=lambda row: priors[keys[row]])
        # A row that an earlier job found good on a few of these layers is worth trying on the rest.
        best = np.fmin.reduce([np.full(len(self._least), np.inf), *self._scores.values()])
        known = (row for row in by_prior if row in self._scores)
        promising = [r for r in known if (self._scores[r] < _PROMISING * best)[group.layers].any()]
        limit = _GOOD_ENOUGH * min(priors.values(), default=0)
        built = [row for row in by_prior if priors[keys[row]] < limit and self._is_built(keys[row])]
        chosen = dict.fromkeys([*promising[:2], *filter(set(fresh).__contains__, seeds), *built])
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
