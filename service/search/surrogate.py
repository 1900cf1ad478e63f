"""A Gaussian process over a fixed list of candidates, which learns which parameters matter."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cktune.service.search.blas import one_blas_thread

Floats = NDArray[np.float64]

_SPREAD, _SPREAD_WEIGHT = 0.15, 2  # what is expected of the values, and as how many observations
_NOISE = 0.01  # as a share of their variance
_ROUGHNESS = 7  # opposite corners of the space start with a correlation of e to the minus this
_STEPS, _RATE, _LONGEST_STEP = 6, 0.15, 0.3  # of the ascent, each time that it is fitted


class Surrogate:
    """`numbers` has a row of whole numbers for each candidate. A number's features are its
    logarithm and whether it is a power of two, which usually matters to a GPU."""

    def __init__(self, numbers: NDArray[np.int64]) -> None:
        columns = np.hstack([np.log2(np.maximum(numbers, 0.5)), numbers & (numbers - 1) != 0])
        ranges = np.ptp(columns, axis=0)
        scaled = (columns - columns.min(axis=0))[:, ranges > 0] / ranges[ranges > 0]
        self._features = np.unique(scaled, axis=1)
        self._usual = np.log(_ROUGHNESS / max(self._features.shape[1], 1))
        self._log_weights = np.full(self._features.shape[1], self._usual)

    @one_blas_thread()
    def predict(
        self, known: Sequence[int], values: Floats, pending: Sequence[int]
    ) -> tuple[Floats, Floats]:
        """Every candidate's mean and deviation. `values` are centred on 0. The `pending` candidates
        have no value, but count as explored."""
        for _ in range(_STEPS if len(known) > 3 else 0):
            step = _RATE * self._gradient(known, values)
            self._log_weights = self._log_weights + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        explored, count = [*known, *pending], len(known)
        correlation = self._correlation(self._features[explored], self._features)
        among = correlation[:, explored] + _NOISE * np.eye(len(explored))
        loads = np.linalg.inv(among[:count, :count]) @ values
        unexplained = 1 - (np.linalg.inv(among) @ correlation * correlation).sum(axis=0)
        variance = _variance(values, loads) * np.maximum(unexplained, 0)
        return loads @ correlation[:count], np.sqrt(variance)

    def _correlation(self, some: Floats, others: Floats) -> Floats:
        weights = np.exp(self._log_weights)
        distances = (some**2 @ weights)[:, None] + others**2 @ weights
        return np.asarray(np.exp(-np.maximum(distances - 2 * some * weights @ others.T, 0)))

    def _gradient(self, known: Sequence[int], values: Floats) -> Floats:
        """The gradient of the weights' log posterior, whose prior is log-normal around `_usual`."""
        features = self._features[list(known)]
        correlation = self._correlation(features, features)
        inverse = np.linalg.inv(correlation + _NOISE * np.eye(len(known)))
        loads = inverse @ values
        pulls = (np.outer(loads, loads) / _variance(values, loads) - inverse) * correlation
        # Half the sum, over pairs, of their pull times their squared difference in each feature.
        sums = pulls.sum(axis=0) @ features**2 - (pulls @ features * features).sum(axis=0)
        return np.asarray(-np.exp(self._log_weights) * sums - (self._log_weights - self._usual))


def _variance(values: Floats, loads: Floats) -> float:
    return float(values @ loads + _SPREAD_WEIGHT * _SPREAD**2) / (len(values) + _SPREAD_WEIGHT)
