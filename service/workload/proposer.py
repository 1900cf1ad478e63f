"""Which rows to try next.

The estimate splits the layers into niches, each of which one row would serve. Every niche has a
search of its own, over the rows that support all of it, and trials in proportion to its time.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cktune.hip.processes import Processes
from cktune.service.search import Search
from cktune.service.workload.cover import Floats, cheapest_cover
from cktune.service.workload.network import Network
from cktune.service.workload.rows import Row
from cktune.solver import Instance, NotFoundError, check

_SOURCES = 8  # the heaviest layers bring rows to the pool, and any that the pool does not support
_TILES, _FEW_TILES = 24, 4  # from each of the former, and of the latter
_WIDE = 50  # layers, past which every tile costs so many estimates that there are fewer
_TRIALS_A_NICHE = 4
_EFFORT = 2 * 10**7  # an estimate is not worth a proof
_PROMISING = 1.1  # of a layer's best
_REPAIRS = 8


@dataclass
class _Niche:
    layers: NDArray[np.intp]
    trials: int = 0


class Proposer:
    def __init__(
        self, network: Network, pick: int | None, trials: int, processes: Processes
    ) -> None:
        self._network, self._processes = network, processes
        self._estimates: dict[Row, Floats] = {}  # weighted; infinite where a row is not legal
        self._pool: dict[Row, None] = {}
        tiles = max(_TILES * _WIDE // max(len(network.layers), _WIDE), _FEW_TILES)
        supported = np.zeros(len(network.layers), bool)
        for j, standings in enumerate(network.standings):
            if j < _SOURCES or not supported[j]:
                own = (tiles, trials) if j < _SOURCES else (_FEW_TILES, 0)
                for row in self._add(standings.space.shortlist(*own)):
                    supported |= np.isfinite(self._estimate(row))
        if pick is None:
            fewest = len(self._cover(1, grow=True))
            costs = self._cover(fewest + max(trials // _TRIALS_A_NICHE - 1, 0), grow=True)
        else:
            costs = self._cover_with(pick)
        served_by = costs.argmin(axis=0)
        self._least = costs.min(axis=0)
        self._niches = [_Niche(np.flatnonzero(served_by == i)) for i in np.unique(served_by)]

    @property
    def fewest_trials(self) -> int:
        """That give every layer a row."""
        return len(self._niches)

    def _add(self, instances: Iterable[Instance]) -> list[Row]:
        rows = list(map(Row.of, instances))
        self._pool |= dict.fromkeys(rows)
        return rows

    def _estimate(self, row: Row) -> Floats:
        if row not in self._estimates:
            self._processes.raise_if_stopped()  # a large network takes minutes to estimate
            spaces = [standings.space for standings in self._network.standings]
            costs = [s.cost(fit) if (fit := row.fit(s)) else np.inf for s in spaces]
            self._estimates[row] = self._network.weights * costs
        return self._estimates[row]

    def _cover(self, count: int, *, grow: bool = False) -> Floats:
        """The estimates of the best `count` rows. With `grow`, of more if a layer needs them."""
        costs = np.array([self._estimate(row) for row in self._pool])
        while True:
            chosen = costs[cheapest_cover(costs, count, _EFFORT)[0]]
            if not grow or np.isfinite(chosen.min(axis=0)).all():
                return chosen
            count += 1

    def _cover_with(self, pick: int) -> Floats:
        if not np.isfinite(self._cover(pick).min(axis=0)).all():
            self._add(self._generalists())
        costs = self._cover(pick, grow=True)
        if len(costs) > pick:
            raise NotFoundError(
                f"--pick {pick} is too few: it takes {len(costs)} rows to support every problem"
            )
        return costs

    def _generalists(self) -> list[Instance]:
        """No layer alone proposes a row that meets the needs of several, so each family's most
        widely legal rows are repaired for the layers that they miss."""
        rows = sorted(self._pool, key=lambda row: np.isinf(self._estimate(row)).sum())
        repaired = []
        for family in dict.fromkeys(row.family for row in rows):
            spaces = [s.space for s in self._network.standings if s.problem.op == family.op]
            for row in [row for row in rows if row.family is family][:_REPAIRS]:
                for space in spaces:
                    if not row.fit(space):
                        verdict = check(row.example, arch=space.target, problem=space.problem)
                        row = Row.of(verdict.nearest) if verdict.nearest else row
                repaired.append(row.example)
        return repaired

    def ask(self, count: int, tried: set[Row]) -> list[Row]:
        """Rows that have yet to run on some layer that they support, the heaviest niche's first."""
        scores = self._network.scores()
        finished = {
            row
            for row, own in scores.items()
            if not (np.isnan(own) & np.isfinite(self._estimate(row))).any()
        }
        taken = tried | finished
        searches: dict[int, Search] = {}
        asked: list[Row] = []
        open_niches = dict(enumerate(self._niches))
        while len(asked) < count and open_niches:
            i, niche = max(open_niches.items(), key=lambda item: self._claim(item[1]))
            if i not in searches:
                searches[i] = self._search(niche, scores, taken)
            if not (found := searches[i].ask(1)):
                del open_niches[i]
            elif (row := Row.of(found[0])) not in asked:
                asked.append(row)
                niche.trials += 1
        return asked

    def _claim(self, niche: _Niche) -> tuple[bool, float]:
        """Every niche has one trial before any has two. Then it is by the highest average."""
        fastest = [standings.fastest_ms for standings in self._network.standings]
        shares = self._network.weights * fastest if np.isfinite(fastest).all() else self._least
        return niche.trials == 0, shares[niche.layers].sum() / (niche.trials + 1)

    def _search(self, niche: _Niche, scores: dict[Row, Floats], taken: set[Row]) -> Search:
        space = self._network.standings[niche.layers[0]].space
        priors = {row: self._estimate(row)[niche.layers].sum() for row in (*self._pool, *scores)}
        fits = {row: fit for row in priors if priors[row] < np.inf and (fit := row.fit(space))}
        fresh = [row for row in fits if row not in taken]
        totals = {row: scores[row][niche.layers].sum() for row in taken & scores.keys() & set(fits)}
        # A row that an earlier job found good on a few of these layers is worth trying on the rest.
        best = np.fmin.reduce([np.full(len(self._least), np.inf), *scores.values()])
        promising = [
            row
            for row in fresh
            if row in scores and (scores[row] < _PROMISING * best)[niche.layers].any()
        ]
        return Search(
            [fits[row] for row in fresh],
            lambda instance: priors[Row.of(instance)],
            first=[fits[row] for row in sorted(promising, key=priors.__getitem__)[:2]],
            known={
                fits[row]: float(totals[row]) if np.isfinite(totals[row]) else None
                for row in fits
                if row in totals
            },
        )
