"""What a job builds and measures next: stock instances, the user's own, and proposed rows."""

from functools import cache
from itertools import islice
from math import ceil

from cktune.codegen import cpp_type
from cktune.hip.builds.builder import LARGEST_BATCH
from cktune.hip.results import Measurement
from cktune.service.request import Request
from cktune.service.tuning.history import ProblemHistory
from cktune.service.tuning.network import Network
from cktune.service.tuning.pipeline import Batch
from cktune.service.tuning.proposer import Proposer
from cktune.service.tuning.rows import Row
from cktune.solver import Instance

_SPLITS = 3  # of K, for a row on a layer
_ROWS_TOGETHER = 8  # that may always be under way
_Pair = tuple[Instance, ProblemHistory]


class Schedule:
    """After each layer's first stock instance and the baselines, proposed rows and stock instances
    take turns, so that a budget is shared between them."""

    def __init__(
        self,
        request: Request,
        network: Network,
        proposer: Proposer,
        trials: int,
        workers: int,
        is_timed: bool,
    ) -> None:
        self._layers, self._proposer, self._workers = network.histories, proposer, workers
        self._is_timed, self._has_budget = is_timed, bool(request.budget_seconds)
        # Without times, more stock instances would only go further down the estimate's own order.
        self._stock_limit = 1 if request.stock is None and not is_timed else request.stock
        self._pending: dict[ProblemHistory, set[Instance]] = {each: set() for each in self._layers}
        # Each layer's open stock instances that have yet to start, and the layers for which a new
        # stock result has outdated that list.
        self._open: dict[ProblemHistory, list[Instance]] = {each: [] for each in self._layers}
        self._outdated, self._waiting = dict.fromkeys(self._layers), 0
        self._is_stocks_turn, self._batches = False, 0

        earlier = [(x.instance, each) for each in self._layers for x in each.earlier.values()]
        self.done = len(earlier)  # by an earlier run of this job, if it was interrupted
        own = (x for x, each in earlier if x not in each.stock and x not in each.baseline)
        self.tried = dict.fromkeys(map(Row.of, own))
        self._trials_left = max(trials - len(self.tried), 0)
        # Rows that start together cannot learn from each other's times.
        self._most_rows = max(trials // 2, _ROWS_TOGETHER) if is_timed else trials
        untuned_first = sorted(self._layers, key=lambda each: bool(each.results))
        self._ready: dict[str, list[_Pair]] = {}  # instances of one C++ type go together
        self._cpp_type = cache(cpp_type)
        for layer in untuned_first:
            first = islice(layer.stock, self._stock_limit != 0)
            self._enqueue([(each, layer) for each in (*first, *layer.baseline)])
        for row in self.tried:
            self._enqueue_row(row)

    @property
    def total(self) -> int:
        """The measurements that the job is now expected to make."""
        stock = sum(map(len, self._open_stock().values()))
        return self.done + self._waiting + stock + self._trials_left * len(self._layers)

    @property
    def has_all_stock(self) -> bool:
        """Whether no stock instance is under way, or is yet to start."""
        is_under_way = any(x in layer.stock for layer, own in self._pending.items() for x in own)
        return not (is_under_way or any(self._open_stock().values()))

    def next_batch(self) -> Batch:
        batch: dict[Instance, list[ProblemHistory]] = {}
        size, types = self._batch_size(), 0
        while self._ready or (types < size and self._refill()):
            name, pairs = next(iter(self._ready.items()))
            if types >= size and not (types < 2 * size and self._joins(pairs[0][0], batch)):
                break
            for instance, layer in self._ready.pop(name):
                batch.setdefault(instance, []).append(layer)
            types += 1
        self._batches += bool(batch)
        return batch

    def tell(self, layer: ProblemHistory, result: Measurement) -> None:
        self._pending[layer].remove(result.instance)
        self.done, self._waiting = self.done + 1, self._waiting - 1
        if result.instance in layer.stock:
            self._outdated[layer] = None
        row = Row.of(result.instance)
        if not any(Row.of(each) == row for each in self._pending[layer]):
            self._proposer.tell(row, layer)

    def _batch_size(self) -> int:
        """Large batches compile faster. Small ones give the search its results sooner, and end
        before a short budget does."""
        ready = {each for pairs in self._ready.values() for each, _ in pairs}
        left = len(ready.union(*self._open_stock().values())) + self._trials_left
        size = ceil(left / (self._workers * (3 if self._is_timed else 1)))
        if self._is_timed or self._has_budget:
            size = min(size, 1 + self._batches // self._workers)
        return min(max(size, 1), LARGEST_BATCH)

    def _joins(self, instance: Instance, batch: Batch) -> bool:
        """A row's other epilogues share most of its compile, so they join its batch if there are
        rows for all workers. The job's first result does not wait for them."""
        is_crowded = len(self.tried) + self._trials_left >= self._workers
        return is_crowded and self._batches > 0 and Row.of(instance) in map(Row.of, batch)

    def _refill(self) -> bool:
        """False if there is nothing to start now."""
        sources = (self._next_stock, self._next_row)
        while not self._ready:
            if not any(source() for source in sources[:: 1 if self._is_stocks_turn else -1]):
                return False
        return True

    def _rows_under_way(self) -> set[Row]:
        return {Row.of(x) for own in self._pending.values() for x in own} & self.tried.keys()

    def _next_row(self) -> bool:
        if self._trials_left and len(self._rows_under_way()) >= self._most_rows:
            return False
        if not (self._trials_left and (row := self._proposer.ask())):
            self._trials_left = 0
            return False
        self._trials_left -= 1
        self.tried[row], self._is_stocks_turn = None, True
        self._enqueue_row(row)
        return True

    def _next_stock(self) -> bool:
        """The most promising row of the heaviest layer, on every layer where that row is open."""
        stock = self._open_stock()
        if not (first := next((each for own in stock.values() for each in own), None)):
            return False
        self._is_stocks_turn, row = False, Row.of(first)
        for layer in self._layers:
            self._enqueue([(x, layer) for x in stock[layer] if Row.of(x) == row])
        return True

    def _open_stock(self) -> dict[ProblemHistory, list[Instance]]:
        for layer in self._outdated:
            pending, limit = self._pending[layer], self._stock_limit
            first = islice(layer.stock, None if limit == "all" else limit)
            found = layer.open_stock(pending) if limit is None else first
            self._open[layer] = [x for x in found if x not in layer.results and x not in pending]
        self._outdated.clear()
        return self._open

    def _enqueue_row(self, row: Row) -> None:
        for layer in self._proposer.layers_for(row):
            self._enqueue([(each, layer) for each in layer.fitter.fits(row)[:_SPLITS]])

    def _enqueue(self, pairs: list[_Pair]) -> None:
        for instance, layer in pairs:
            if instance not in layer.results and instance not in self._pending[layer]:
                self._pending[layer].add(instance)
                self._ready.setdefault(self._cpp_type(instance), []).append((instance, layer))
                self._waiting += 1
                if instance in self._open[layer]:
                    self._open[layer].remove(instance)
