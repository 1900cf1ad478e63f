"""The Optuna study of one search, in terms of instances."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution
from optuna.trial import TrialState

from cktune.codegen import instance_line
from cktune.service.search.sampler import PARAMETER, CandidateSampler
from cktune.solver import Instance
from cktune.solver.model.parameter import Value, numbers_in

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Search:
    """Hands out each of `candidates` at most once. The search learns from `others` too."""

    def __init__(
        self,
        candidates: Sequence[Instance],
        prior: Callable[[Instance], float],
        others: Iterable[Instance] = (),
    ) -> None:
        self._left = dict.fromkeys(candidates)
        everything = list(dict.fromkeys([*self._left, *others]))
        self._names = {instance: instance_line(instance) for instance in everything}
        self._instances = {name: instance for instance, name in self._names.items()}
        costs = np.array([prior(instance) for instance in everything])
        names, table = list(self._instances), parameter_table(everything)
        sampler = CandidateSampler(names, table, costs, len(self._left))
        self._distributions: dict[str, BaseDistribution] = {PARAMETER: sampler.distribution}
        self._study = optuna.create_study(sampler=sampler, direction="minimize")
        self._running: dict[Instance, optuna.Trial] = {}

    def __contains__(self, instance: Instance) -> bool:
        return instance in self._names

    def ask(self) -> Instance | None:
        return self._start() if self._left else None

    def take(self, instance: Instance) -> None:
        """Start the trial of an instance that was chosen by other means."""
        if instance not in self._running:
            self._study.enqueue_trial({PARAMETER: self._names[instance]})
            self._start()

    def tell(self, instance: Instance, score: float | None) -> None:
        """`score` is None for a failure."""
        state = TrialState.FAIL if score is None else TrialState.COMPLETE
        self.take(instance)
        self._study.tell(self._running.pop(instance), score, state=state)

    def _start(self) -> Instance:
        trial = self._study.ask(self._distributions)
        instance = self._instances[trial.params[PARAMETER]]
        self._running[instance] = trial
        self._left.pop(instance, None)
        return instance


def parameter_table(instances: Sequence[Instance]) -> NDArray[np.int64]:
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
