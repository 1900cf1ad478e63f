"""Finding the best of CK's own instances for a problem, without building them all."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import lru_cache

import numpy as np

from cktune.service.ranking import LEAST_GAIN
from cktune.service.search.study import parameter_table
from cktune.service.search.surrogate import Surrogate
from cktune.solver import Instance

_LOOK_ALIKE = 1.35  # the estimate cannot order instances whose costs are within this factor
_DEVIATIONS = 3  # by which an instance would have to beat its prediction to be implausible
_QUIRK = 0.04  # in natural logarithms, the part of a time that no similar instance reveals


class StockSearch:
    """An instance is open while it is untried and could plausibly be the fastest: by the estimate
    alone, or by the estimate as the measured times have corrected it."""

    def __init__(self, instances: Sequence[Instance], cost: Callable[[Instance], float]) -> None:
        costs = np.array(list(map(cost, instances)), float)
        order = costs.argsort(kind="stable")
        self.instances = tuple(instances[i] for i in order.tolist())
        self._log_costs = np.log(costs[order])

    def open(
        self, times: Mapping[Instance, float | None], pending: Collection[Instance] = ()
    ) -> list[Instance]:
        """The most promising first. `times` has None for a failure. The `pending` instances are
        left out, but count as explored."""
        if not (times or pending):  # as on each of thousands of layers, before a job's first build
            limit = self._log_costs.min(initial=np.inf) + np.log(_LOOK_ALIKE)
            return list(self.instances[: np.count_nonzero(self._log_costs <= limit)])
        rows = dict(enumerate(self.instances))
        known = [i for i, each in rows.items() if times.get(each)]
        waiting = [i for i, each in rows.items() if each in pending and each not in times]
        untried = [i for i, each in rows.items() if each not in times and each not in pending]
        least = self._log_costs[[*known, *waiting, *untried]].min(initial=np.inf)
        alike = [i for i in untried if self._log_costs[i] <= least + np.log(_LOOK_ALIKE)]
        if not (known and untried):
            return [rows[i] for i in alike]
        log_times = np.log([times[rows[i]] or 0 for i in known])
        errors = log_times - self._log_costs[known]
        # An instance that is far slower than expected is no sign that another is far faster.
        errors = np.minimum(errors, np.median(errors) + np.log(_LOOK_ALIKE))
        # A new copy for each answer, so that the answer depends on the times alone.
        surrogate = copy(_surrogate(self.instances))
        mean, deviation = surrogate.predict(known, errors - errors.mean(), waiting)
        lowest = self._log_costs + errors.mean() + mean - _DEVIATIONS * np.hypot(deviation, _QUIRK)
        others = [i for i in untried if lowest[i] < log_times.min() - LEAST_GAIN and i not in alike]
        return [rows[i] for i in (*alike, *sorted(others, key=lowest.__getitem__))]


@lru_cache(maxsize=64)  # one for each of 2,000 layers would take gigabytes
def _surrogate(instances: tuple[Instance, ...]) -> Surrogate:
    return Surrogate(parameter_table(instances))
