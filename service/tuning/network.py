"""The standings of all layers, seen by row: what each row costs the network, and which to ship."""

import logging
from collections.abc import Sequence
from math import inf

import numpy as np

from cktune.hip.results import Measurement
from cktune.service.ranking import choose
from cktune.service.tuning.history import Standings
from cktune.service.tuning.rows import Row
from cktune.service.tuning.set_cover import Floats, cheapest_cover
from cktune.solver.readers.workload import Layer

log = logging.getLogger(__name__)


class Network:
    """Its layers are in the order of their arithmetic, the most first."""

    def __init__(self, standings: dict[Layer, Standings]) -> None:
        self.layers = sorted(standings, key=lambda layer: -layer.weight * layer.problem.flops)
        self.standings = [standings[layer] for layer in self.layers]
        self.weights = np.array([layer.weight for layer in self.layers], float)

    def scores(self) -> dict[Row, Floats]:
        """Each row's weighted score on each layer: infinite if it failed, NaN if it has not run."""
        scores: dict[Row, Floats] = {}
        for j, standings in enumerate(self.standings):
            for instance in filter(standings.space.honours_pins, standings.results):
                own = scores.setdefault(Row.of(instance), np.full(len(self.layers), np.nan))
                own[j] = np.fmin(own[j], self.score(j, standings.results[instance]))
        return scores

    def score(self, j: int, result: Measurement) -> float:
        standings = self.standings[j]
        return self.weights[j] * standings.score(result) if standings.is_eligible(result) else inf

    def total_ms(self, times: Sequence[float]) -> float | None:
        """Of one time for each layer, if none is infinite."""
        total = float(self.weights @ times)
        return total if np.isfinite(total) else None

    def pick(self, count: int) -> set[Row]:
        scores = self.scores()
        rows = list(scores)
        costs = np.array(list(scores.values())).reshape(len(rows), len(self.layers))
        chosen, is_proven = cheapest_cover(costs, count)
        if not is_proven:
            log.warning("There are too many sets of %d rows to prove this one the best.", count)
        return {rows[i] for i in chosen}


def candidates(standings: Standings, picked: set[Row] | None) -> list[Measurement]:
    """What may ship for one layer, best first."""
    is_pinned = standings.space.honours_pins
    return standings.verified(lambda x: is_pinned(x) and (picked is None or Row.of(x) in picked))


def to_ship(
    standings: Standings, picked: set[Row] | None, defenders: Sequence[Measurement | None]
) -> Measurement | None:
    field = candidates(standings, picked)
    return choose(field, defenders, standings.score) if field else None
