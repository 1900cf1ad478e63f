"""Which parameters explain the differences among the times of one problem.

Optuna's importances always share out 100%, even of pure noise, and CK's rules tie its parameters
to each other. So the parameters are taken one at a time, each for what the earlier ones left
unexplained, and only while the best of them explains more than chance would.
"""

from collections.abc import Iterable

import numpy as np

from cktune.hip.results import Measurement
from cktune.service.ranking import LEAST_GAIN, LEAST_SHARE
from cktune.service.search.blas import one_blas_thread
from cktune.service.search.surrogate import Floats

FEWEST_TIMES = 16
_SHUFFLES = 300  # to beat, in each of three tiers: noise passes about once in 100 times
_OUTLIERS = 0.05  # at each end, the times that count as no further out than the next one


def importances(results: Iterable[Measurement]) -> dict[str, float]:
    """Each parameter's share of the variance of the logarithms of the times, the largest first."""
    times = {each.instance: each.time_ms for each in results if each.time_ms}
    if len(times) < FEWEST_TIMES:
        return {}
    logs = np.log(list(times.values()))
    logs = np.clip(logs, *np.quantile(logs, [_OUTLIERS, 1 - _OUTLIERS], method="nearest"))
    if logs.std() < LEAST_GAIN:
        return {}
    rows = [{"family": each.family.name, **each.params} for each in times]
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        if (levels := [each for each in dict.fromkeys(values) if each is not None])[1:]:
            marks = np.array([[each == level for level in levels] for each in values], float)
            # Centred among the instances that have the parameter, so it says nothing of the family.
            columns[name] = marks - marks.sum(axis=1)[:, None] * marks.sum(axis=0) / marks.sum()
    # The other parameters largely follow from these, and would take the credit for several.
    leading = {"family", *(name for x in times for name in (*x.family.tile, *x.family.mode))}
    tiers = [[name for name in columns if name in own] for own in ({"family"}, leading, columns)]
    with one_blas_thread():
        shares = _select(logs - logs.mean(), columns, tiers)
    return {name: round(shares[name], 3) for name in sorted(shares, key=lambda x: -shares[x])}


def _select(
    centred: Floats, columns: dict[str, Floats], tiers: list[list[str]]
) -> dict[str, float]:
    """Forward selection in an analysis of variance, with a permutation test of each step."""
    rng, count, shares = np.random.default_rng(0), len(centred), dict[str, float]()
    explained = np.full((count, 1), count**-0.5)  # an orthonormal basis
    for tier in tiers:
        while bases := _new_bases({name: columns[name] for name in tier}, explained):
            left = centred - explained @ (explained.T @ centred)
            if left @ left < LEAST_SHARE * (centred @ centred):
                return shares
            # The first column is as measured, and the others are shuffled.
            cases = np.column_stack([left, rng.permuted(np.tile(left, (_SHUFFLES, 1)), axis=1).T])
            cases -= explained @ (explained.T @ cases)
            free = count - explained.shape[1]
            gains = np.array([_adjusted_gain(basis, cases, free) for basis in bases.values()])
            name, gain = list(bases)[gains[:, 0].argmax()], gains[:, 0].max()
            share = float(gain * (left @ left) / (centred @ centred))
            if share < LEAST_SHARE or gain <= gains[:, 1:].max():
                break
            shares[name], explained = share, np.hstack([explained, bases[name]])
    return shares


def _new_bases(columns: dict[str, Floats], explained: Floats) -> dict[str, Floats]:
    """What each parameter adds to `explained`. One with nearly a value for each time is left out,
    since it would fit anything."""
    bases = {}
    for name, own in columns.items():
        vectors, lengths, _ = np.linalg.svd(own - explained @ (explained.T @ own), False)
        basis = vectors[:, lengths > 1e-6]
        if 0 < basis.shape[1] <= (len(own) - explained.shape[1]) / 2:
            bases[name] = basis
    return bases


def _adjusted_gain(basis: Floats, cases: Floats, free: int) -> Floats:
    """The adjusted R² of each column of `cases`, which have `free` degrees of freedom."""
    fitted = ((basis.T @ cases) ** 2).sum(axis=0) / np.maximum((cases**2).sum(axis=0), 1e-30)
    return np.asarray(1 - (1 - fitted) * free / (free - basis.shape[1]))
