"""Fitting the estimate's constants to a table of contests: each a problem, the terms of the
instances that competed, the winner and its time."""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import autograd.numpy as anp
import numpy as np
from amd_results import Result
from autograd import value_and_grad
from autograd.extend import defvjp, primitive
from scipy.optimize import minimize

from cktune.solver.model import estimate
from cktune.solver.model.calibration import PIPELINES, Constants, error_class
from cktune.solver.model.estimate import Terms

FOLDS = 4
# The fit starts from these, is drawn back to them, and stays within a factor of 30.
PRIOR = Constants(
    matrix=1.1,
    small_matrix=0.1,
    instruction=0.4,
    lds=1,
    cache=0.5,
    unused_line=0.3,
    memory=1,
    miss=0.2,
    atomic=3,
    transpose=2,
    load=4,
    image_load=8,
    scaling=0.7,
    burst=1,
    wave=50,
    output=4,
    store=10,
    load_latency=500,
    step_latency=100,
    start=1000,
    stalling=0.3,
    idle_loop=0.3,
    idle_lds=0.2,
    idle_ends=1.5,
    evening=0.3,
    tail=0.4,
    throttling=0.2,
    loop_norm=2.5,
    kernel_norm=2.5,
    launch_us=3,
    clearing_us=2,
    transposes_us=15,
    pipelines=(0, *[0.1] * len(PIPELINES[1:])),
)
# No kernel beats the data sheet's arithmetic, and no cost falls as a count grows.
_LIMITS = {
    "matrix": (1, 4),
    "small_matrix": (0.01, 0.5),
    "memory": (0.5, 4),
    "evening": (0.01, 0.95),
    "tail": (0.01, 1),
    "loop_norm": (1, 8),
    "kernel_norm": (1, 8),
}
_SCALARS = [name for name in Constants._fields if name != "pipelines"]
_SPREAD = (
    0.025  # the share by which an instance's time strays from its estimate, beside its rivals'
)
_TIME_WEIGHT, _PULL = 8, 0.0015
_RIVALS = 16


@dataclass(frozen=True)
class Table:
    """`rows` has an entry for each result. The rest have one for each pair of a result and a
    candidate, in the order of the results."""

    rows: dict[str, Any]
    row: Any
    terms: Terms
    tile: Any  # as a number
    won: Any
    has_ever_won: Any

    def where(self, kept: Any) -> "Table":
        pairs = self.row[kept], Terms(*(each[kept] for each in self.terms))
        return Table(self.rows, *pairs, self.tile[kept], self.won[kept], self.has_ever_won[kept])

    @cached_property
    def _runs(self) -> Any:
        return np.unique(self.row, return_index=True, return_inverse=True)

    starts = property(lambda self: self._runs[1])  # each result's first pair
    index = property(lambda self: self._runs[2])  # each pair's place among the results

    def each(self, column: str) -> Any:
        """For each result that has pairs."""
        return self.rows[column][self._runs[0]]

    def by_pair(self, column: str) -> Any:
        return self.rows[column][self.row]

    def least(self, values: Any, among: Any = True) -> Any:
        return np.minimum.reduceat(np.where(among, values, np.inf), self.starts)

    def microseconds(self, constants: Constants) -> Any:
        if isinstance(constants.pipelines, tuple | list):
            constants = constants._replace(pipelines=np.array(constants.pipelines))
        return estimate.cycles(self.terms, constants) / self.terms.microsecond


def tile_number(m: int, n: int) -> int:
    return 1000 * m + n


def tables(results: Iterable[Result]) -> dict[tuple[str, str], Table]:
    """By architecture and kind of kernel."""
    rows: dict[Any, list[dict[str, Any]]] = defaultdict(list)
    pairs: dict[Any, array[float]] = defaultdict(lambda: array("f"))
    numbers: dict[Any, int] = {}
    for result in results:
        problem, target = result.problem, result.target
        moved = 2 * sum(problem.tensor_bytes) * result.has_transposes
        for instance, won in zip(result.candidates, result.winners, strict=True):
            work = replace(instance.work(problem, target, target.chip), transposed_bytes=moved)
            key = target.name, estimate.kind(work, problem)
            same = [x for name, x in instance.params.items() if name != "KBatch"]
            number = numbers.setdefault((instance.family, *same), len(numbers))
            facts = len(rows[key]), tile_number(*instance.tile[:2]), won, number
            pairs[key].extend((*facts, *estimate.terms(work, problem, target.chip)))
        rows[key].append(
            {name: getattr(result, name) for name in ("kind", "time_us", "weight", "trust")}
            | {"product": target.product, "tile": tile_number(*result.tile)}
            | {"fold": zlib.crc32(result.group.encode()) % FOLDS}
            | {"class": error_class(problem.signature.size, result.has_transposes)}
        )
    return {key: _table(rows[key], pairs[key]) for key in rows}


def _table(rows: list[dict[str, Any]], pairs: "array[float]") -> Table:
    columns = np.frombuffer(pairs, "f").reshape(-1, 4 + len(Terms._fields)).T
    (row, tile, won, number), terms = (
        columns[:4].astype(int),
        Terms(*columns[4:].astype(float, order="C")),
    )
    by_name = {name: np.array([each[name] for each in rows]) for name in rows[0]}
    terms = terms._replace(pipeline=terms.pipeline.astype(int))
    return Table(by_name, row, terms, tile, won > 0, np.isin(number, number[won > 0]))


@primitive
def _sums(values: Any, table: Table) -> Any:
    return np.add.reduceat(values, table.starts)


defvjp(_sums, lambda _, values, table: lambda gradient: gradient[table.index])


def _constants(logs: Any) -> Constants:
    pipelines = anp.concatenate([anp.zeros(1), anp.exp(logs[len(_SCALARS) :])])
    scalars = {name: anp.exp(logs[i]) for i, name in enumerate(_SCALARS)}
    return Constants(**scalars, pipelines=pipelines)


def _loss(logs: Any, prior: Any, table: Table) -> Any:
    """How unlikely the winners' tiles, the winners and their times are. Each part is bounded or
    grows slowly, since some rows are from a busy machine or another version of CK."""
    times, winners = anp.log(table.microseconds(_constants(logs))), _sums(table.won * 1.0, table)
    winning = _sums(times * table.won, table) / winners
    odds = anp.exp(anp.minimum((winning[table.index] - times) / _SPREAD, 40))
    total = _sums(odds, table)
    tile = _sums(odds * (table.tile == table.by_pair("tile")), table) / total
    choice = -anp.log(tile + 0.02) - 0.3 * anp.log(winners / total + 0.01)
    time = anp.sqrt((winning - np.log(table.each("time_us"))) ** 2 + 0.03**2)
    mean = anp.sum((choice + _TIME_WEIGHT * time) * table.each("trust")) / table.each("trust").sum()
    return mean + _PULL * anp.sum((logs - prior) ** 2)


def fit(table: Table) -> Constants:
    """The backward results are from a CK with fewer instances, so there a candidate that never
    wins counts as no loser. To save time, each pass keeps the closest rivals and a few others."""
    has_competed = table.has_ever_won | ~np.char.startswith(table.by_pair("kind"), "conv-bwd")
    table = table.where(has_competed & (_sums(table.won * 1, table) > 0)[table.index])
    start = [*(getattr(PRIOR, name) for name in _SCALARS), *PRIOR.pipelines[1:]]
    names = [*_SCALARS, *PIPELINES[1:]]
    limits = [_LIMITS.get(name, (x / 30, x * 30)) for name, x in zip(names, start, strict=True)]
    logs = prior = np.log(start)
    for seed in range(3):
        order = np.lexsort((table.microseconds(_constants(logs)), table.row))
        rank = np.argsort(order) - table.starts[table.index]
        drawn = np.random.default_rng(seed).random(len(rank)) < 0.04
        close = table.where(table.won | (rank < _RIVALS) | drawn)
        logs = minimize(
            value_and_grad(_loss),
            logs,
            (prior, close),
            "L-BFGS-B",
            jac=True,
            bounds=np.log(limits),
            options={"maxiter": 35, "maxcor": 30},
        ).x
    fitted = _constants(logs)
    rounded = {name: float(f"{getattr(fitted, name):.3g}") for name in _SCALARS}
    return Constants(**rounded, pipelines=[round(float(x), 3) for x in fitted.pipelines])
