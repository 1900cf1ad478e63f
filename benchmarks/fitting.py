"""Fitting the estimate to a table of contests: the physical constants alone, and from there the
constants and the residual together."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from contest_table import Table
from jax.flatten_util import ravel_pytree
from jax.ops import segment_max, segment_sum
from scipy.optimize import minimize

from cktune.solver.model.calibration import PIPELINES, Calibration, Constants, Pipeline
from cktune.solver.model.estimate import UNCALIBRATED_MARGIN, cycles
from cktune.solver.model.residual import PROBLEM_BOUND, TILE_BOUND, Residual

jax.config.update("jax_enable_x64", True)  # the norms overflow a float

# The fit starts from these, is drawn back to them, and stays within a factor of 30.
PRIOR = Constants(
    matrix=1.1,
    small_matrix=0.1,
    instruction=0.4,
    lds=1,
    cache=0.5,
    unused=0.3,
    evicted=0.3,
    colliding=0.3,
    memory=1,
    miss=0.2,
    atomic=3,
    transpose=2,
    load=4,
    image_load=8,
    lds_store=4,
    scaling=0.7,
    scale_line=1,
    burst=1,
    wave=50,
    output=4,
    store=10,
    load_latency=500,
    step_latency=100,
    start=1000,
    stalling=0.3,
    idle_loop=0.3,
    idle_ends=1.5,
    evening=0.3,
    tail=0.4,
    throttling=0.2,
    hiding=0.15,
    loop_norm=2.5,
    unit_norm=2.5,
    kernel_norm=2.5,
    launch_us=3,
    clearing_us=2,
    transposes_us=15,
)
_PIPELINE = Pipeline(loop=1.1)
# No kernel beats the data sheet's arithmetic, and no cost falls as a count grows.
_LIMITS = {"matrix": (1, 4), "loop": (1, 2), "small_matrix": (0.01, 0.5), "memory": (0.3, 4)}
_LIMITS |= {"evening": (0.01, 0.95), "tail": (0.01, 1), "hiding": (0.01, 1)}
_LIMITS |= dict.fromkeys(("loop_norm", "unit_norm", "kernel_norm"), (1, 8))
_SPREAD = 0.03  # the share by which a time strays from its estimate, beside its rivals'
_TIME_WEIGHT = 8
_PULL, _PIPELINE_PULL, _RESIDUAL_PULL = 0.002, 6, 15
_UNITS = 6
_STEP = 0.1  # what a weight of 1 does to a time, so that all unknowns have like scales
_RIVAL = 1.6  # by the prior, a candidate within this factor of the best is a rival

jax.tree_util.register_dataclass(Residual)


class Fitted(NamedTuple):
    constants: Constants
    pipelines: Pipeline  # each field has an entry for each of `PIPELINES`
    residual: Residual | None = None

    def to_json(self) -> dict[str, Any]:
        constants, pipelines, residual = jax.tree.map(
            np.vectorize(lambda x: float(f"{x:.4g}")), self
        )
        by_name = zip(PIPELINES, np.transpose(pipelines).tolist(), strict=True)
        return {
            "constants": jax.tree.map(float, constants)._asdict(),
            "pipelines": {name: Pipeline(*own)._asdict() for name, own in by_name},
        } | ({"residual": {x: y.tolist() for x, y in vars(residual).items()}} if residual else {})

    @classmethod
    def of(cls, own: Calibration) -> "Fitted":
        pipelines = Pipeline(*np.transpose([own.pipelines[name] for name in PIPELINES]))
        residual = own.residual and Residual(*map(np.array, vars(own.residual).values()))
        return cls(own.constants, pipelines, residual)


UNFITTED = Fitted(Constants(), Pipeline(*np.ones((len(_PIPELINE), len(PIPELINES)))))
_START = Fitted(PRIOR, Pipeline(*np.outer(_PIPELINE, np.ones(len(PIPELINES)))))
_BOUNDS = [
    np.log(_LIMITS.get(name, (start / 30, start * 30)))
    for name, starts in (*_START.constants._asdict().items(), *_START.pipelines._asdict().items())
    for start in np.ravel(starts)
]


def _features(table: Table) -> Any:
    return np.hstack([table.entries["features"], table.by_entry("features")])


def _microseconds(fitted: Fitted, terms: Any, pipeline: Any, features: Any) -> Any:
    factor = 1
    if own := fitted.residual:
        level = features[:, -len(own.level) :] @ own.level
        tile = features @ own.linear + jnp.tanh(features @ own.hidden.T) @ own.output
        bounded = PROBLEM_BOUND * jnp.tanh(level / PROBLEM_BOUND)
        factor = jnp.exp(bounded + TILE_BOUND * jnp.tanh(tile / TILE_BOUND))
    pipeline = Pipeline(*(each[pipeline] for each in fitted.pipelines))
    return cycles(terms, fitted.constants, pipeline, factor) / terms.microsecond


def microseconds(table: Table, fitted: Fitted) -> Any:
    """For each entry."""
    given = table.terms, table.entries["pipeline"], _features(table)
    is_plain = table.entries["is_calibrated"] | (fitted is UNFITTED)
    return np.asarray(_microseconds(fitted, *given)) * np.where(is_plain, 1, UNCALIBRATED_MARGIN)


def _soft_max(values: Any, index: Any, count: int) -> Any:
    most = jax.lax.stop_gradient(jnp.maximum(segment_max(values, index, count), -1e4))
    return most + jnp.log(segment_sum(jnp.exp(values - most[index]), index, count) + 1e-30)


def _weights(table: Table) -> tuple[Any, Any]:
    """Of each row's choice, and of its time. Repeats of a problem count by the root of their
    number, and for the choice so do the problems of one (N, K). A time with transposes says little
    of the kernel, and counts little where there are enough others."""
    contest, trust = table.rows["contest"], table.by_row("trust")
    repeats, level = np.bincount(contest)[contest] ** -0.5, np.unique(trust).searchsorted(trust)
    group = np.unique(np.char.add(table.by_row("group"), level.astype(str)), return_inverse=True)[1]
    even = repeats * (table.by_row("weight") / np.bincount(group, repeats)[group]) ** 0.5
    choice, time = (
        each * trust * (np.bincount(level, repeats) / np.bincount(level, each))[level]
        for each in (even, even * table.by_row("weight") ** 0.5)
    )
    is_transposed = table.by_row("has_transposes")
    others = min(2 * choice[~is_transposed].sum() / choice.sum(), 0.9)
    return choice, time * np.where(is_transposed, 1 - others, 1)


class Fitter:
    """Compiles the loss once, for fits to several parts of one table."""

    def __init__(self, table: Table, has_residual: bool) -> None:
        # The backward results are from a CK with fewer instances, so there a candidate that never
        # wins counts as no loser.
        is_backward = np.char.startswith(table.by_entry("kind"), "conv-bwd")
        table = table.where(table.entries["has_ever_won"] | ~is_backward)
        times = microseconds(table, _START)
        kept = times < _RIVAL * table.of_firsts(times)[table.entries["contest"]]
        kept |= times == table.of_tiles(times)[table.tiles[1]]
        kept[table.wins[1]] = True
        self._table = table = table.where(kept)
        self._weights, features = _weights(table), _features(table)
        # Centred, a feature that never varies in the results gets no weight.
        self._means = np.append(features.mean(0)[:-1], 0)
        features = features - self._means
        self._given = jax.device_put((table.terms, table.entries["pipeline"], features))
        rng, count = np.random.default_rng(0), features.shape[1]
        residual = Residual(
            level=np.zeros(table.contests["features"].shape[1]),
            linear=np.zeros(count),
            hidden=rng.normal(0, 0.3, (_UNITS, count)) * (abs(features).max(0) > 1e-6),
            output=rng.normal(0, 0.02, _UNITS),
        )
        start = jax.tree.map(np.log, _START)._replace(residual=residual if has_residual else None)
        self._start, self._unravel = ravel_pytree(start)
        self._slope = jax.jit(jax.value_and_grad(self._objective))

    def fit(self, rows: Any, without_tile: int = 0) -> Fitted:
        """To these rows. A tile that is left out is neither a winner nor a loser."""
        table, (logs, weights) = self._table, np.split(self._start, [len(_BOUNDS)])
        kept = rows & (table.rows["tile"] != without_tile), table.entries["tile"] != without_tile
        for limits in [(0, 0), (None, None)] if len(weights) else [(0, 0)]:
            flat = minimize(
                self._slope,
                np.append(logs, weights),
                (self._given, *kept),
                "L-BFGS-B",
                jac=True,
                bounds=[*_BOUNDS, *[limits] * len(weights)],
                options={"maxiter": 100, "maxcor": 30, "ftol": 1e-6},
            ).x
            logs = flat[: len(_BOUNDS)]
        fitted = jax.tree.map(np.asarray, self._fitted(flat))
        if own := fitted.residual:
            uncentred = map(self._uncentred, (own.level, own.linear, own.hidden))
            return fitted._replace(residual=Residual(*uncentred, own.output))
        return fitted

    def _uncentred(self, weights: Any) -> Any:
        means = self._means[-weights.shape[-1] :]
        return weights - np.multiply.outer(weights @ means, np.eye(len(means))[-1])

    def _fitted(self, flat: Any) -> Fitted:
        *logs, own = self._unravel(flat)
        scaled = own and replace(jax.tree.map(lambda x: _STEP * x, own), hidden=own.hidden)
        return Fitted(*jax.tree.map(jnp.exp, logs), scaled)

    def _objective(self, flat: Any, given: Any, rows: Any, entries: Any) -> Any:
        away, (_, logs, own) = (flat - self._start)[: len(_BOUNDS)], self._unravel(flat)
        # The fewer the results, the closer the pipelines stay to each other, and the residual to 0.
        size = _PIPELINE_PULL * (away[len(PRIOR) :] ** 2).sum()
        if own:
            squares = sum(x @ x for x in (own.level, own.linear, own.output))
            size += _RESIDUAL_PULL * (squares + 0.1 * (own.hidden**2).sum())
        pull = _PULL * away @ away + size / (rows @ self._weights[0])
        # Only v3 and later win where arithmetic is the limit. The results thus say how far those
        # stay below the peak, and v1 and v2 must not look better for having no such results.
        simple, v3 = np.array([PIPELINES.index("v1"), PIPELINES.index("v2")]), PIPELINES.index("v3")
        leads = (jnp.maximum(x[v3] - x[simple], 0) for x in (logs.loop, logs.stalling))
        loss = self._loss(_microseconds(self._fitted(flat), *given), rows, entries)
        return loss + pull + 10 * sum(x @ x for x in leads)

    def _loss(self, times: Any, rows: Any, entries: Any) -> Any:
        """How unlikely the winners' tiles, the winners and their times are. Each part is bounded or
        grows slowly, since some rows are from a busy machine or another version of CK."""
        table, (tile_contest, tile, won) = self._table, self._table.tiles
        (row, entry), contest, count = (
            table.wins,
            table.rows["contest"],
            len(table.contests["fold"]),
        )
        scores = -jnp.log(times) / _SPREAD - 1000 * ~entries
        tiles = _soft_max(3 * scores, tile, len(tile_contest)) / 3
        chance = jnp.exp(
            tiles[won] - _soft_max(tiles, tile_contest, count)[contest] - 1e3 * (won < 0)
        )
        is_known = np.isin(np.arange(len(won)), row)
        winner = jnp.where(is_known, _soft_max(3 * scores[entry], row, len(won)) / 3, 0)
        lead = winner - _soft_max(scores, table.entries["contest"], count)[contest]
        own = jnp.log(jnp.exp(jnp.minimum(lead, 0)) + 0.01)
        choice = -jnp.log(jnp.where(won < 0, 1, chance) + 0.02) - 0.3 * own * is_known
        miss = jnp.hypot(winner * _SPREAD + np.log(table.rows["time_us"]), 0.03)
        time = _TIME_WEIGHT * 0.3 * jnp.log1p(miss / 0.3) * is_known
        of_choice, of_time = (rows * each for each in self._weights)
        return (choice @ of_choice + time @ of_time) / of_choice.sum()
