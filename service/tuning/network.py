"""The histories of all layers, seen by row: what each row costs, and which rows to pick."""

import logging
from collections.abc import Sequence
from math import inf

import numpy as np

from cktune.hip.results import Measurement
from cktune.service.tuning.history import ProblemHistory
from cktune.service.tuning.rows import Row
from cktune.service.tuning.set_cover import Floats, cheapest_cover
from cktune.solver.readers.workload import Layer

log = logging.getLogger(__name__)


class Network:
    """The layers are sorted by their arithmetic, the most first. `j` is a layer's index."""

    def __init__(self, histories: dict[Layer, ProblemHistory]) -> None:
        self.layers = sorted(histories, key=lambda layer: -layer.weight * layer.problem.flops)
        self.histories = [histories[layer] for layer in self.layers]
        self.weights = np.array([layer.weight for layer in self.layers], float)
        self.has_consumer = any(history.space.wrapper for history in self.histories)

    def scores(self) -> dict[Row, Floats]:
        """Each row's weighted score on each layer: infinite if it failed, NaN if it has not run."""
        scores: dict[Row, Floats] = {}
        for j, history in enumerate(self.histories):
            for instance in filter(history.space.honours_pins, history.results):
                own = scores.setdefault(Row.of(instance), np.full(len(self.layers), np.nan))
                own[j] = np.fmin(own[j], self.score(j, history.results[instance]))
        return scores

    def score(self, j: int, result: Measurement) -> float:
        history = self.histories[j]
        return self.weights[j] * history.score(result) if history.is_eligible(result) else inf

    def total_ms(self, times: Sequence[float]) -> float | None:
        """The weighted sum of one time for each layer, if no time is infinite."""
        total = float(self.weights @ times)
        return total if np.isfinite(total) else None

    def pick(self, count: int) -> set[Row]:
        """A consumer has its stock rows already, so those are picked on top of `count`."""
        scores = self.scores()
        stock = (x for history in self.histories for x in history.results if x in history.stock)
        free = set(map(Row.of, stock)) & scores.keys() if self.has_consumer else set()
        floor = np.fmin.reduce([np.full(len(self.layers), inf), *(scores[row] for row in free)])
        rows = [row for row in scores if row not in free]
        costs = np.array([scores[row] for row in rows]).reshape(len(rows), len(self.layers))
        chosen, is_proven = cheapest_cover(costs, count, floor=floor)
        if not is_proven:
            log.warning("There are too many sets of %d rows to prove this one the best.", count)
        return free | {rows[i] for i in chosen}
