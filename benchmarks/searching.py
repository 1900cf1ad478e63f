"""Replay whole tuning jobs on a recorded table of CK's times, beside other searches.

    python benchmarks/searching.py [TABLE.jsonl] [--peers] [--seeds 2]

A job's candidates are the table's rows that are legal for its problem, and it has one worker. It
runs with an empty store, and then with a store that holds such a job for every other problem.
`--peers` needs the package kernel-tuner.
"""

import argparse
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from replay_executor import ReplayExecutor
from sqlalchemy import update
from table import RECORDED, Table

from cktune.hip.results import Measurement
from cktune.service.request import Request
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.store.tables import problems
from cktune.service.tuning.tuner import Tuner
from cktune.solver import Instance, Problem, Space, Target

GOAL, TRIALS, PEER_TRIALS = 0.97, 16, 256
Runs = list[tuple[Problem, list[float | None]]]


@dataclass(frozen=True, kw_only=True)
class TableRequest(Request):
    candidates: tuple[Instance, ...]

    def space(self, problem: Problem, target: Target, **more: Any) -> Space:
        space = super().space(problem, target, **more)
        space.shortlist = lambda *_, **__: sorted(self.candidates, key=space.cost)
        return space


class Blind(Store):
    def relatives(self, problem: Problem, arch: str) -> list[Problem]:
        return []


def job(table: Table, problem: Problem, trials: int, store: Store) -> list[float | None]:
    """The times, in the order of its trials."""
    times = {instance.fitted(problem): ms for instance, ms in table.times(problem).items()}
    request = TableRequest.of(problem, family="dl", trials=trials, candidates=tuple(times))
    results: list[Measurement | None] = []
    executor = ReplayExecutor(table.environment, table.chip, times)
    Tuner(request, store, executor, 1, lambda _, new: results.append(new)).run()
    return [result.time_ms for result in results if result]


def own_jobs(table: Table) -> dict[str, Runs]:
    with TemporaryDirectory() as folder:
        everything, cold, warm = f"{folder}/all.db", {}, {}
        with closing(Database(everything)) as database:
            for problem in table.problems:
                cold[problem] = job(table, problem, TRIALS, Blind(database))
        for i, problem in enumerate(table.problems):
            with closing(Database(shutil.copy(everything, f"{folder}/{i}.db"))) as database:
                with database.transaction() as connection:  # no cktune can read such a problem
                    connection.execute(
                        update(problems).filter_by(text=str(problem)).values(text="")
                    )
                warm[problem] = job(table, problem, TRIALS // 2, Store(database))
    return {
        "cktune, empty store": list(cold.items()),
        "cktune, other problems stored": list(warm.items()),
    }


def by_estimate(table: Table, problem: Problem) -> list[float | None]:
    space = Space(problem, arch=table.environment.arch, family="dl", chip=table.chip)
    times = table.times(problem)
    return [times[instance] for instance in sorted(times, key=space.cost)]


def peer_runs(table: Table, search: Callable[..., Any], seeds: int) -> Runs:
    """Peers enumerate the product of all parameters. So they get the tile and a thread's rows, and
    one more parameter that numbers the instances which agree in those."""
    runs = []
    for problem in table.problems:
        points, seen = {}, Counter[tuple[int, ...]]()
        for instance, ms in table.times(problem).items():
            seen[main := instance.values[:6]] += 1
            points[(*main, seen[main])] = ms
        for seed in range(seeds):
            tried = search(points, min(PEER_TRIALS, len(points)), seed)
            runs.append((problem, [points[point] for point in tried[:PEER_TRIALS]]))
    return runs


def report(table: Table, name: str, runs: Runs) -> None:
    best = {p: min(filter(None, table.times(p).values())) for p, _ in runs}
    curves = np.zeros((len(runs), max(len(times) for _, times in runs)))
    for curve, (problem, times) in zip(curves, runs, strict=True):
        curve[: len(times)] = [best[problem] / (ms or np.inf) for ms in times]
    curves = np.maximum.accumulate(curves, axis=1)
    cells = [
        f"{at.mean():.3f} ({np.quantile(at, 0.1):.3f})" if n <= len(curves.T) else ""
        for n in (TRIALS // 2, TRIALS)
        for at in [curves[:, :n].max(axis=1)]
    ]
    enough = np.flatnonzero(curves.mean(axis=0) >= GOAL)
    needed = enough[0] + 1 if len(enough) else f"over {len(curves.T)}"
    print(f"| {name} | {' | '.join(cells)} | {needed} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, nargs="?", default=RECORDED)
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--seeds", type=int, default=2, help="for each peer and problem")
    options = parser.parse_args()
    table = Table.read(options.table)
    print(f"| | {TRIALS // 2} trials | {TRIALS} trials | trials to a mean of {GOAL} |")
    print("|---" * 4 + "|")
    for name, runs in own_jobs(table).items():
        report(table, name, runs)
    report(table, "the estimate's order", [(p, by_estimate(table, p)) for p in table.problems])
    if options.peers:
        from peers import SEARCHES

        for name, search in SEARCHES.items():
            # Where few points have a neighbour, the first of these stalls and the second raises.
            if not name.endswith(("greedy_ils", "diff_evo")):
                report(table, name, peer_runs(table, search, options.seeds))


if __name__ == "__main__":
    main()
