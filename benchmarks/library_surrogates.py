"""scikit-learn's Gaussian process in the place of cktune's, with the same features and prior."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from cktune.service.search import sampler
from cktune.service.search.blas import one_blas_thread
from cktune.service.search.surrogate import Floats, Surrogate

_REFIT = 4  # trials between two fits of the kernel, each of which starts from the last


class LibrarySurrogate(Surrogate):
    """`each_scaled` gives each feature a length scale of its own, as cktune's has."""

    def __init__(self, numbers: np.ndarray, each_scaled: bool) -> None:
        super().__init__(numbers)
        scale = np.exp(-self._usual / 2) / np.sqrt(2)  # cktune's own start
        scales = np.full(self._features.shape[1], scale) if each_scaled else scale
        smooth = ConstantKernel(0.15**2, (1e-3, 10)) * Matern(scales, (0.1, 100), nu=2.5)
        self._kernel = smooth + WhiteKernel(2e-4, (1e-5, 0.1))

    @one_blas_thread()
    def predict(
        self, known: Sequence[int], values: Floats, pending: Sequence[int]
    ) -> tuple[Floats, Floats]:
        """The replays have one worker, so `pending` holds only failures."""
        optimizer = "fmin_l_bfgs_b" if known and len(known) % _REFIT == 0 else None
        process = GaussianProcessRegressor(self._kernel, optimizer=optimizer)
        if known:
            with warnings.catch_warnings(action="ignore"):
                self._kernel = process.fit(self._features[list(known)], values).kernel_
        return process.predict(self._features, return_std=True)


@contextmanager
def in_place_of_ours(each_scaled: bool) -> Iterator[None]:
    with patch.object(sampler, "Surrogate", partial(LibrarySurrogate, each_scaled=each_scaled)):
        yield


SURROGATES = {
    "scikit-learn's Gaussian process, one length scale": partial(in_place_of_ours, False),
    "scikit-learn's Gaussian process, a scale for each feature": partial(in_place_of_ours, True),
}
