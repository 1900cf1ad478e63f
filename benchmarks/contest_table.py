"""AMD's results as arrays: for each contest, the estimate's terms of its candidates."""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from amd_results import Contest

from cktune.solver.model import residual
from cktune.solver.model.calibration import PIPELINES, error_class
from cktune.solver.model.work import Terms, terms

FOLDS, TEST_FOLD = 5, 0
Columns = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """An entry is a candidate of a contest. Candidates that the estimate cannot tell apart share
    one. `wins` pairs each row with the entries that it may mean."""

    contests: Columns
    rows: Columns
    entries: Columns
    wins: tuple[Any, Any]

    def where(self, kept: Any) -> "Table":
        """With these entries alone."""
        row, entry = self.wins
        wins = row[kept[entry]], (np.cumsum(kept) - 1)[entry[kept[entry]]]
        entries = {name: column[kept] for name, column in self.entries.items()}
        return replace(self, entries=entries, wins=wins)

    def by_row(self, column: str) -> Any:
        return self.contests[column][self.rows["contest"]]

    def by_entry(self, column: str) -> Any:
        return self.contests[column][self.entries["contest"]]

    @property
    def terms(self) -> Terms:
        return Terms(*np.array(self.entries["terms"].T, float, order="C"))

    @cached_property
    def tiles(self) -> tuple[Any, Any, Any]:
        """Numbers the tiles of all contests. Gives each tile's contest, each entry's tile, and each
        row's, which is -1 where no candidate has it."""
        own, won = (10**7 * x["contest"] + x["tile"] for x in (self.entries, self.rows))
        keys, of_entry = np.unique(own, return_inverse=True)
        return keys // 10**7, of_entry, np.where(np.isin(won, keys), keys.searchsorted(won), -1)

    def of_tiles(self, times: Any) -> Any:
        return _least(times, self.tiles[1], len(self.tiles[0]))

    def of_firsts(self, times: Any) -> Any:
        """For each contest."""
        return _least(times, self.entries["contest"], len(self.contests["fold"]))

    def of_winners(self, times: Any) -> Any:
        """For each row. Infinite where cktune lacks the winner."""
        return _least(times[self.wins[1]], self.wins[0], len(self.rows["tile"]))

    def places(self, times: Any) -> Any:
        """For each row, how many tiles come before the winner's."""
        contest, _, won = self.tiles
        rank = np.lexsort((self.of_tiles(times), contest)).argsort() - contest.searchsorted(contest)
        return np.where(won < 0, np.inf, rank[won])


def _least(values: Any, index: Any, count: int) -> Any:
    least = np.full(count, np.inf)
    np.minimum.at(least, index, values)
    return least


class _Builder:
    def __init__(self) -> None:
        self.contests: list[Columns] = []
        self.rows: list[Columns] = []
        self.entries = array("f")
        self.wins: set[tuple[int, int]] = set()
        self.entries_of: dict[object, list[int]] = defaultdict(list)  # by instance
        self.winning: set[object] = set()
        self.count = 0

    def add(self, contest: Contest) -> None:
        problem, target, number = contest.problem, contest.target, len(self.contests)
        chip, moved = target.chip, 2 * sum(problem.tensor_bytes) * contest.has_transposes
        distinct: dict[tuple[float, ...], int] = {}
        for instance in contest.candidates:
            work = replace(instance.work(problem, target, chip), transposed_bytes=moved)
            facts = number, 1000 * work.tile.m + work.tile.n, PIPELINES.index(work.pipeline)
            facts += (work.is_calibrated,)
            features = residual.tile_features(problem, chip, residual.block_of(work))
            values = *facts, *terms(work, problem, chip), *features
            entry = distinct.setdefault(values, self.count + len(distinct))
            unsplit = instance.family.name, instance.row
            self.entries_of[unsplit].append(entry)
            for row, winner in enumerate(contest.winners, len(self.rows)):
                if instance in winner.instances:
                    self.wins.add((row, entry))
                    self.winning.add(unsplit)
        self.entries.extend(value for values in distinct for value in values)
        self.count += len(distinct)
        self.rows += (
            {name: getattr(winner, name) for name in ("time_us", "source", "is_current")}
            | {"contest": number, "tile": 1000 * winner.tile[0] + winner.tile[1]}
            for winner in contest.winners
        )
        names = "kind", "problem", "group", "weight", "trust", "has_transposes"
        self.contests.append(
            {name: getattr(contest, name) for name in names}
            | {"product": target.product, "fold": zlib.crc32(contest.group.encode()) % FOLDS}
            | {"class": error_class(problem.signature.size, contest.has_transposes)}
            | {"features": residual.problem_features(problem, chip)}
        )

    def table(self) -> Table:
        values = np.frombuffer(self.entries, "f").reshape(self.count, -1)
        facts, counts, features = np.split(values, [4, 4 + len(Terms._fields)], axis=1)
        names = "contest", "tile", "pipeline", "is_calibrated"
        entries = dict(zip(names, facts.T.astype(int), strict=True))
        ever = np.concatenate([self.entries_of[each] for each in self.winning])
        entries |= {"terms": counts, "features": features}
        entries["has_ever_won"] = np.isin(np.arange(self.count), ever)
        contests, rows = (
            {name: np.array([each[name] for each in records]) for name in records[0]}
            for records in (self.contests, self.rows)
        )
        row, entry = np.array(sorted(self.wins)).T
        return Table(contests, rows, entries, (row, entry))


def tables(contests: Iterable[Contest]) -> dict[tuple[str, str], Table]:
    """By architecture and kind of kernel."""
    builders: dict[tuple[str, str], _Builder] = defaultdict(_Builder)
    for contest in contests:
        builders[contest.target.name, contest.problem.kernel_kind].add(contest)
    return {key: builder.table() for key, builder in builders.items() if builder.wins}
