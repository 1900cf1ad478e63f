"""An Optuna sampler that only ever returns a listed candidate that no trial has had."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from cktune.service.search.surrogate import Floats, Surrogate

PARAMETER = "instance"
_OUTLIER = 0.7  # in natural logarithms, an error of the prior that is always believed
_MOST_KNOWN = 200  # the surrogate learns from this many trials: half the best, half the latest


class CandidateSampler(BaseSampler):
    """A surrogate learns how wrong the prior cost is, and the sampler takes the candidate with the
    lowest optimistic cost. Running trials count as explored, which spreads a batch.

    `numbers` has each candidate's parameters. Only the first `proposable` are ever returned; the
    rest can still be told to the study. The earlier candidate wins a tie.
    """

    def __init__(
        self, candidates: Sequence[str], numbers: NDArray[np.int64], prior: Floats, proposable: int
    ) -> None:
        self.distribution = CategoricalDistribution(candidates)
        self._index = {candidate: i for i, candidate in enumerate(candidates)}
        self._log_prior = np.log(prior)
        self._proposable = proposable
        self._surrogate = Surrogate(numbers)

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {PARAMETER: self.distribution}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        seen: dict[int, float | None] = {
            self._index[other.params[PARAMETER]]: other.value
            for other in study.get_trials(deepcopy=False)
            if PARAMETER in other.params
        }
        score = self._optimistic_cost(seen)
        score[list(seen)] = np.inf
        return {PARAMETER: self.distribution.choices[int(score[: self._proposable].argmin())]}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        raise ValueError(f"this sampler knows {PARAMETER} only, not {param_name}")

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
