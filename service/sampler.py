"""An Optuna sampler that only ever returns a listed candidate that no trial has had."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

Floats = NDArray[np.float64]

PARAMETER = "instance"
# In natural logarithms of the cost: how far the prior is expected to be off, how far at most it is
# believed to be, and the noise of a measurement.
_SPREAD, _OUTLIER, _NOISE = 0.15, 0.7, 0.01
_OPTIMISM = 1.5  # standard deviations


class CandidateSampler(BaseSampler):
    """A Gaussian process learns how wrong the prior cost is, and the sampler takes the candidate
    with the lowest optimistic cost. Running trials count as explored, which spreads a batch.

    `features` has a row for each candidate. Only the first `proposable` are ever returned; the
    rest can still be told to the study.
    """

    def __init__(
        self, candidates: Sequence[str], features: Floats, prior: Floats, proposable: int
    ) -> None:
        self.distribution = CategoricalDistribution(candidates)
        self._index = {candidate: i for i, candidate in enumerate(candidates)}
        self._log_prior = np.log(prior)
        self._proposable = proposable
        scale = features[: proposable or None].std(axis=0)
        varying = features[:, scale > 1e-9] / scale[scale > 1e-9]
        self._features = varying / np.sqrt(max(varying.shape[1], 1))

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {PARAMETER: self.distribution}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        seen, values, running = [], {}, []
        for other in study.get_trials(deepcopy=False):
            if (index := self._index.get(other.params.get(PARAMETER, ""))) is not None:
                seen.append(index)
                if other.value is not None:
                    values[index] = other.value
                elif other.state is TrialState.RUNNING:
                    running.append(index)
        score = self._optimistic_cost(values, running)
        score[seen] = np.inf
        return {PARAMETER: self.distribution.choices[int(score[: self._proposable].argmin())]}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        raise ValueError(f"this sampler knows {PARAMETER} only, not {param_name}")

    def _optimistic_cost(self, values: dict[int, float], running: list[int]) -> Floats:
        cost: Floats = self._log_prior.copy()
        if done := list(values):
            errors = np.log(list(values.values())) - self._log_prior[done]
            errors = np.clip(errors - np.median(errors), -_OUTLIER, _OUTLIER)
            cost += errors @ self._weights(done)
        variance = np.ones(len(cost))
        if explored := done + running:
            variance -= (self._weights(explored) * self._correlation(explored)).sum(axis=0)
        return cost - _OPTIMISM * _SPREAD * np.sqrt(np.maximum(variance, 0))

    def _correlation(self, rows: list[int]) -> Floats:
        """Between these candidates and all of them."""
        squares = (self._features**2).sum(axis=1)
        distances = squares[rows, None] + squares - 2 * self._features[rows] @ self._features.T
        return np.asarray(np.exp(-np.maximum(distances, 0) / 2))

    def _weights(self, rows: list[int]) -> Floats:
        correlation = self._correlation(rows)
        noisy = correlation[:, rows] + (_NOISE / _SPREAD) ** 2 * np.eye(len(rows))
        return np.asarray(np.linalg.solve(noisy, correlation), dtype=np.float64)
