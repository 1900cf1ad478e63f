"""The Optuna study of one search, in terms of instances."""

from collections.abc import Callable, Iterable, Sequence
from zlib import crc32

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.trial import TrialState

from cktune.service.search.parameters import Point, point_of
from cktune.service.search.sampler import (
    CandidateSampler,
    NarrowingTPESampler,
    PriorSampler,
    UniformSampler,
)
from cktune.solver import Instance
from cktune.solver.model.parameter import Value, numbers_in

optuna.logging.set_verbosity(optuna.logging.WARNING)


class Search:
    """Hands out each of `candidates` at most once. The search learns from `others` too. Only the
    default `sampler` knows the `prior`."""

    def __init__(
        self,
        candidates: Sequence[Instance],
        prior: Callable[[Instance], float],
        others: Iterable[Instance] = (),
        sampler: str | None = None,
    ) -> None:
        self._left = dict.fromkeys(candidates)
        everything = self._instances = list(dict.fromkeys([*self._left, *others]))
        self._numbers = {instance: number for number, instance in enumerate(everything)}

        def point(number: int) -> Point:
            return point_of(everything[number])

        self._sampler: CandidateSampler
        costs, count = np.array(list(map(prior, everything))), len(self._left)
        seed = crc32(costs.tobytes())  # a job repeats itself, and another problem draws anew
        if sampler == "tpe":
            self._sampler = NarrowingTPESampler(list(map(point_of, everything)), count, seed)
        elif sampler == "random":
            self._sampler = UniformSampler(point, count, seed)
        else:
            self._sampler = PriorSampler(point, count, parameter_table(everything), costs)
        self._study = optuna.create_study(sampler=self._sampler, direction="minimize")
        self._running: dict[Instance, int] = {}  # with the number of its trial

    def __contains__(self, instance: Instance) -> bool:
        return instance in self._numbers

    def ask(self) -> Instance | None:
        return self._start(None) if self._left else None

    def take(self, instance: Instance) -> None:
        """Start the trial of an instance that was chosen by other means."""
        if instance not in self._running:
            self._start(self._numbers[instance])

    def tell(self, instance: Instance, score: float | None) -> None:
        """`score` is None for a failure."""
        state = TrialState.FAIL if score is None else TrialState.COMPLETE
        self.take(instance)
        self._study.tell(self._running.pop(instance), score, state=state)

    def _start(self, candidate: int | None) -> Instance:
        trial, chosen = self._sampler.start(self._study, candidate)
        instance = self._instances[chosen]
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
