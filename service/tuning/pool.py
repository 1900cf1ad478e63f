"""The rows that a job may propose, with each row's estimate on every layer."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from cktune.service.tuning.fitter import MANY_LAYERS
from cktune.service.tuning.network import Network
from cktune.service.tuning.rows import Row
from cktune.service.tuning.set_cover import Floats, cheapest_cover
from cktune.solver import Instance, NotFoundError, check

SOURCES = 8  # layers whose rows fill the pool
_ALL_TILES, _TILES = 100, 24  # at least, from the sources together and from each source
_FEW_TILES = 4  # from each source of a large workload, and from any layer that no row supports
_BEST_TILES = 3  # without their variations, from each layer of the sample
_SAMPLE, _KEPT = 32, 64  # the layers of a large workload that choose its pool, and its least size
_EFFORT = 2 * 10**7  # an estimate is not worth a proof
_REPAIRS = 8


class Pool:
    """`checkpoint` is called between the steps of planning, with the name of the step."""

    def __init__(self, network: Network, checkpoint: Callable[[str], None]) -> None:
        self._network, self._checkpoint = network, checkpoint
        self.is_large = len(network.layers) > MANY_LAYERS
        self._estimates: dict[Row, Floats] = {}
        self.rows: dict[Row, None] = {}

    def fit(self, row: Row, j: int) -> Instance | None:
        return next(iter(self._network.histories[j].fitter.fits(row)), None)

    def estimate(self, row: Row) -> Floats:
        """Weighted, and infinite where the row is not legal."""
        if row not in self._estimates:
            self._estimates[row] = self._estimate_on(row, range(len(self._network.layers)))
        return self._estimates[row]

    def _estimate_on(self, row: Row, layers: Sequence[int]) -> Floats:
        self._checkpoint(f"estimating row {len(self._estimates) + 1}")
        fitters = (self._network.histories[j].fitter for j in layers)
        costs = [x.estimate(fits[0]) if (fits := x.fits(row)) else np.inf for x in fitters]
        return np.asarray(self._network.weights[layers] * costs)

    def fill(self, trials: int) -> None:
        layers = self._network.histories
        if self.is_large:
            self._add(self._sampled(trials))
        else:
            # A consumer's table serves every size of layer, and not only the heaviest.
            sources = self._spread(SOURCES) if self._network.has_consumer else range(len(layers))
            for history in (layers[j] for j in sources[:SOURCES]):
                tiles = max(_TILES, _ALL_TILES // len(layers))
                self._add(history.space.shortlist(tiles, trials + len(history.results)))
        supported = self._supported(self.rows)
        for j, history in enumerate(layers):
            if not supported[j]:
                supported |= self._supported(self._add(history.space.shortlist(_FEW_TILES, 0)))

    def _supported(self, rows: Iterable[Row]) -> np.typing.NDArray[np.bool_]:
        return np.asarray(np.isfinite([self.estimate(row) for row in rows]).any(axis=0))

    def _spread(self, count: int) -> list[int]:
        """Layers from the heaviest to the lightest."""
        places = np.linspace(0, len(self._network.layers) - 1, count).round()
        return list(dict.fromkeys(map(int, places)))

    def _sampled(self, trials: int) -> list[Instance]:
        """The rows that do best on a sample of the layers, together or on any one."""
        found: dict[Row, None] = {}
        sources, sample = self._spread(SOURCES), sorted({*range(SOURCES), *self._spread(_SAMPLE)})
        for j in sorted({*sources, *sample}):
            space = self._network.histories[j].space
            space = space.resized(space.problem)  # a copy, whose caches do not outlive this step
            if j in sources:
                found |= dict.fromkeys(map(Row.of, space.shortlist(_FEW_TILES, trials * (j == 0))))
            elif not (space.families[1:] or space.splits(space.families[0])[1:]):  # quick to solve
                found |= dict.fromkeys(map(Row.of, islice(space.ranked(), _BEST_TILES)))
        rows = list(found)
        costs = np.array([self._estimate_on(row, sample) for row in rows])
        covers = (i for count in (1, 2, 4, 8) for i in cheapest_cover(costs, count, 0)[0])
        best_first = dict.fromkeys([*covers, *costs.argsort(axis=0, kind="stable").ravel()])
        return [rows[i].example for i in list(best_first)[: _KEPT + trials]]

    def _add(self, instances: Iterable[Instance]) -> list[Row]:
        rows = list(map(Row.of, instances))
        self.rows |= dict.fromkeys(rows)
        return rows

    def cover(self, count: int, *, grow: bool = False, floor: Floats | float = np.inf) -> Floats:
        """The estimates of the best `count` rows. `grow` adds rows until all layers have one. The
        layers can have the estimates `floor` without any row."""
        costs = np.array([self.estimate(row) for row in self.rows])
        while True:
            self._checkpoint(f"covering the layers with {count} rows")
            chosen = costs[cheapest_cover(costs, count, _EFFORT, floor)[0]]
            if not grow or _serves_all(chosen, floor):
                return chosen
            count += 1

    def cover_with(self, pick: int, floor: Floats) -> Floats:
        if not _serves_all(self.cover(pick, floor=floor), floor):
            self._add(self._widely_legal())
        costs = self.cover(pick, grow=True, floor=floor)
        if len(costs) > pick:
            raise NotFoundError(
                f"--pick {pick} is too few: it takes {len(costs)} rows to support every problem"
            )
        return costs

    def _widely_legal(self) -> list[Instance]:
        """No layer alone proposes a row that meets the needs of several, so each family's most
        widely legal rows are repaired for the layers that they miss."""
        rows = sorted(self.rows, key=lambda row: np.isinf(self.estimate(row)).sum())
        repaired = []
        for family in dict.fromkeys(row.family for row in rows):
            layers = [x.fitter for x in self._network.histories if x.problem.op == family.op]
            for row in [row for row in rows if row.family is family][:_REPAIRS]:
                for fitter in layers:
                    self._checkpoint("repairing rows")
                    if not fitter.fits(row):
                        space = fitter.space
                        verdict = check(row.example, arch=space.target, problem=space.problem)
                        row = Row.of(verdict.nearest) if verdict.nearest else row
                repaired.append(row.example)
        return repaired


def _serves_all(chosen: Floats, floor: Floats | float) -> bool:
    return bool(np.isfinite(np.minimum(chosen.min(axis=0, initial=np.inf), floor)).all())
