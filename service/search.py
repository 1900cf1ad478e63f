"""The Optuna study of one job, in terms of instances."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.trial import TrialState

from cktune.codegen import instance_line
from cktune.service.sampler import PARAMETER, CandidateSampler
from cktune.solver import Instance
from cktune.solver.parameter import Value, numbers_in

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Search:
    """Hands out each of `candidates` at most once, `first` before the rest.

    `known` has the scores of earlier runs, with None for a failure. `others` are measured whatever
    the search says, and it learns from them too.
    """

    def __init__(
        self,
        candidates: Sequence[Instance],
        prior: Callable[[Instance], float],
        *,
        first: Iterable[Instance] = (),
        others: Iterable[Instance] = (),
        known: Mapping[Instance, float | None],
    ) -> None:
        taken = dict.fromkeys([*known, *others])
        first = [instance for instance in dict.fromkeys(first) if instance not in taken]
        fresh = [each for each in dict.fromkeys([*first, *candidates]) if each not in taken]
        everything = [*fresh, *taken]
        self.remaining = len(fresh)
        self._instances = {instance_line(instance): instance for instance in everything}
        costs = np.array([prior(instance) for instance in everything])
        sampler = CandidateSampler(list(self._instances), _table(everything), costs, len(fresh))
        self._distributions = {PARAMETER: sampler.distribution}
        self._study = optuna.create_study(sampler=sampler, direction="minimize")
        self._running: dict[Instance, optuna.Trial] = {}
        for instance, score in known.items():
            self.tell(instance, score)
        for instance in first:
            self._study.enqueue_trial({PARAMETER: instance_line(instance)})

    def ask(self, count: int) -> list[Instance]:
        asked = []
        for _ in range(min(count, self.remaining)):
            trial = self._study.ask(dict(self._distributions))
            asked.append(self._instances[trial.params[PARAMETER]])
            self._running[asked[-1]] = trial
            self.remaining -= 1
        return asked

    def tell(self, instance: Instance, score: float | None) -> None:
        state = TrialState.FAIL if score is None else TrialState.COMPLETE
        if trial := self._running.pop(instance, None):
            self._study.tell(trial, score, state=state)
        else:
            self._study.add_trial(
                optuna.trial.create_trial(
                    state=state,
                    value=score,
                    params={PARAMETER: instance_line(instance)},
                    distributions=dict(self._distributions),
                )
            )


def _table(instances: Sequence[Instance]) -> NDArray[np.int64]:
    """Every number of every parameter, and of the tile's lengths."""
    rows = [
        {
            (instance.family.name, name, place): number
            for name, value in {**instance.params, "tile": instance.tile}.items()
            for place, number in enumerate(_numbers(instance, name, value))
        }
        for instance in instances
    ]
    columns = sorted({column for row in rows for column in row})
    return np.array([[row.get(column, 1) for column in columns] for row in rows])


def _numbers(instance: Instance, name: str, value: Value) -> Sequence[int]:
    """A choice becomes a 2 in its own place, and a 1 in each other's."""
    if name in instance.params and (parameter := instance.family.by_name[name]).is_choice:
        return [1 + (value == each) for each in parameter.usual]
    return numbers_in(value)
