"""Optuna samplers that only ever return a listed candidate that no trial has had."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna import Study
from optuna.distributions import BaseDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from cktune.service.search.parameters import Point, TrialParameter, with_own_choices
from cktune.service.search.surrogate import Floats, Surrogate

_CANDIDATE = "candidate"
_STARTUP_TRIALS = 10  # as Optuna's own default
_OUTLIER = 0.7  # in natural logarithms, an error of the prior that is always believed
_MOST_KNOWN = 200  # the surrogate learns from this many trials: half the best, half the latest


class CandidateSampler(BaseSampler):
    """CK's parameters constrain each other, so a whole candidate is chosen when a trial starts.

    `point` gives the parameters of a candidate by its number. Only the first `proposable` are ever
    chosen, and the others can still be named to `start`.
    """

    def __init__(self, point: Callable[[int], Point], proposable: int) -> None:
        self._point, self._proposable = cache(point), proposable
        self._chosen: dict[int, int] = {}  # by the number of the trial

    def start(self, study: Study, candidate: int | None = None) -> tuple[int, int]:
        """Starts a trial of `candidate`, or of the sampler's choice. Returns both numbers."""
        if candidate is not None:
            study.enqueue_trial({}, user_attrs={_CANDIDATE: candidate})
        trial = study.ask()
        for name, parameter in self._point(self._chosen[trial.number]).items():
            if isinstance(own := parameter.distribution, IntDistribution):
                trial.suggest_int(name, own.low, own.high, log=own.log)
            else:
                trial.suggest_categorical(name, own.choices)
        return trial.number, self._chosen[trial.number]

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        named = trial.user_attrs.get(_CANDIDATE)
        self._chosen[trial.number] = self._choose(study, trial) if named is None else named

    @abstractmethod
    def _choose(self, study: Study, trial: FrozenTrial) -> int: ...

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._point(self._chosen[trial.number])[param_name].value


class PriorSampler(CandidateSampler):
    """A surrogate learns how wrong the prior cost is, and the sampler takes the candidate with the
    lowest optimistic cost. Running trials count as explored, which spreads a batch.

    `numbers` has each candidate's features. The earlier candidate wins a tie.
    """

    def __init__(
        self,
        point: Callable[[int], Point],
        proposable: int,
        numbers: NDArray[np.int64],
        prior: Floats,
    ) -> None:
        super().__init__(point, proposable)
        self._log_prior, self._surrogate = np.log(prior), Surrogate(numbers)

    def _choose(self, study: Study, trial: FrozenTrial) -> int:
        others = (x for x in study.get_trials(deepcopy=False) if x.number in self._chosen)
        seen = {self._chosen[other.number]: other.value for other in others}
        score = self._optimistic_cost(seen)
        score[list(seen)] = np.inf
        return int(score[: self._proposable].argmin())

    def _optimistic_cost(self, seen: dict[int, float | None]) -> Floats:
        """A trial that is running, or has failed, has no value."""
        values = {index: value for index, value in seen.items() if value is not None}
        half = _MOST_KNOWN // 2
        known = sorted({*sorted(values, key=values.__getitem__)[:half], *list(values)[-half:]})
        pending = [index for index in seen if index not in values][-half:]
        errors = np.log([values[index] for index in known]) - self._log_prior[known]
        if known:
            middle = np.median(errors)
            reach = max(_OUTLIER, 4 * float(np.median(abs(errors - middle))))
            errors = np.clip(errors - middle, -reach, reach)
            errors -= errors.mean()
        mean, deviation = self._surrogate.predict(known, errors, pending)
        optimism = np.sqrt(np.log(len(seen) + 3))  # in deviations
        return np.asarray(self._log_prior + mean - optimism * deviation)


class UniformSampler(CandidateSampler):
    """Optuna's random sampler, over the untried candidates."""

    def __init__(self, point: Callable[[int], Point], proposable: int, seed: int) -> None:
        super().__init__(point, proposable)
        self._random = RandomSampler(seed)

    def _untried(self) -> list[int]:
        return sorted(set(range(self._proposable)) - set(self._chosen.values()))

    def _choose(self, study: Study, trial: FrozenTrial) -> int:
        untried = self._untried()
        places = IntDistribution(0, len(untried) - 1)
        return untried[int(self._random.sample_independent(study, trial, _CANDIDATE, places))]


class NarrowingTPESampler(UniformSampler):
    """Optuna's TPE gives one parameter after another, and each time only the candidates with the
    nearest value remain. The first trials are drawn evenly from the candidates."""

    def __init__(self, points: Sequence[Point], proposable: int, seed: int) -> None:
        # TPE is drawn to a choice that no trial has had, so it is offered only those that exist.
        super().__init__(with_own_choices(points).__getitem__, proposable, seed)
        self._inner = TPESampler(n_startup_trials=_STARTUP_TRIALS, seed=seed)
        self._rng = np.random.default_rng(seed)

    def _choose(self, study: Study, trial: FrozenTrial) -> int:
        if len(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])) < _STARTUP_TRIALS:
            return super()._choose(study, trial)
        left: list[int] = self._rng.permutation(self._untried()).tolist()  # chance breaks ties
        settled: set[str] = set()
        while left[1:] and (name := self._next_name(left, settled)):
            settled.add(name)
            having = {i: self._point(i)[name] for i in left if name in self._point(i)}
            nearest = self._nearest(study, trial, name, list(having.values()))
            left = [i for i in left if i not in having or having[i].value == nearest]
        return left[0]

    def _next_name(self, left: list[int], settled: set[str]) -> str | None:
        return next((name for name in self._point(left[0]) if name not in settled), None)

    def _nearest(
        self, study: Study, trial: FrozenTrial, name: str, having: list[TrialParameter]
    ) -> int | str:
        """Of the values that the candidates have, the nearest to what the sampler wants."""
        values, distribution = list(dict.fromkeys(x.value for x in having)), having[0].distribution
        if not values[1:]:
            return values[0]
        if not isinstance(distribution, IntDistribution):
            wanted = self._inner.sample_independent(study, trial, name, distribution)
            return min(values, key=lambda value: value != wanted)
        numbers, scale = list(map(int, values)), log if distribution.log else float
        narrowed = IntDistribution(min(numbers), max(numbers), log=distribution.log)
        wanted = self._inner.sample_independent(study, trial, name, narrowed)
        return min(numbers, key=lambda number: abs(scale(number) - scale(wanted)))
