"""Replay whole tuning jobs on a recorded table of CK's times, beside other searches.

    python benchmarks/searching.py [TABLE.jsonl|EXPORT.jsonl.gz] [--samplers] [--peers] [--seeds 2]

A job's candidates are the table's rows that are legal for its problem, and it has one worker. It
runs with an empty store, and then with a store that holds such a job for every other problem.
`--samplers` runs the job with other samplers too, and needs the package scikit-learn. `--peers`
needs kernel-tuner.
"""

import argparse
import logging
import random
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from replay_executor import ReplayExecutor
from sqlalchemy import update
from stock import exported_table
from table import RECORDED, Table

from cktune.hip.results import Measurement
from cktune.service.request import SAMPLERS, Request
from cktune.service.search.study import Search
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.store.tables import problems
from cktune.service.tuning.tuner import Tuner
from cktune.solver import Instance, Problem, Space, Target

GOAL, MARKS, PEER_TRIALS = 0.97, (8, 16, 24), 256
Runs = list[tuple[Problem, list[float | None]]]


@dataclass(frozen=True, kw_only=True)
class TableRequest(Request):
    candidates: tuple[Instance, ...]

    def space(self, problem: Problem, target: Target, **more: Any) -> Space:
        space = super().space(problem, target, **more)
        space.honours_pins = lambda _: True  # whichever families the table has
        space.shortlist = lambda *_, **__: sorted(self.candidates, key=space.cost)
        return space


class Blind(Store):
    def relatives(self, *_: object) -> dict[Problem, Any]:
        return {}


def job(
    table: Table, problem: Problem, trials: int, store: Store, **options: Any
) -> list[float | None]:
    """The times, in the order of its trials."""
    times = {instance.fitted(problem): ms for instance, ms in table.times(problem).items()}
    request = TableRequest.of(problem, trials=trials, candidates=tuple(times), **options)
    results: list[Measurement | None] = []
    executor = ReplayExecutor(table.environment, table.chip, times)
    Tuner(request, store, executor, 1, lambda _, new: results.append(new)).run()
    return [result.time_ms for result in results if result]


def cold_jobs(table: Table, file: str, trials: int, **options: Any) -> Runs:
    with closing(Database(file)) as database:
        store = Blind(database)
        return [(each, job(table, each, trials, store, **options)) for each in table.problems]


def warm_jobs(table: Table, file: str) -> Runs:
    """`file` holds a job for every problem."""
    runs = []
    for problem in table.problems:
        with closing(Database(shutil.copy(file, f"{file}.copy"))) as database:
            with database.transaction() as connection:  # no cktune can read such a problem
                connection.execute(update(problems).filter_by(text=str(problem)).values(text=""))
            runs.append((problem, job(table, problem, MARKS[0], Store(database))))
    return runs


def by_estimate(table: Table, problem: Problem) -> list[float | None]:
    space = Space(problem, arch=table.environment.arch, chip=table.chip)
    times = table.times(problem)
    return [times[instance] for instance in sorted(times, key=space.cost)]


def peer_runs(table: Table, search: Callable[..., Any], seeds: int) -> Runs:
    """Peers enumerate the product of all parameters. So they get the family, its first six
    parameters of note, and one more parameter that numbers the instances which agree in those."""
    runs, families = [], list(dict.fromkeys(row.instance.family for row in table.rows))
    for problem in table.problems:
        points, seen = {}, Counter[tuple[int, ...]]()
        for instance, ms in table.times(problem).items():
            values = (instance.params[name] for name in instance.family.summary[:6])
            family = [families.index(instance.family)] if families[1:] else []
            seen[main := (*family, *values)] += 1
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
        for n in MARKS
        for at in [curves[:, :n].max(axis=1)]
    ]
    enough = np.flatnonzero(curves.mean(axis=0) >= GOAL)
    needed = enough[0] + 1 if len(enough) else f"over {len(curves.T)}"
    print(f"| {name} | {' | '.join(cells)} | {needed} |", flush=True)


def without_estimate(table: Table, seeds: int) -> Runs:
    """The sampler alone, with one prior cost for all rows."""
    runs = []
    for problem, seed in product(table.problems, range(seeds)):
        times, tried = table.times(problem), []
        search = Search(random.Random(seed).sample(list(times), len(times)), lambda _: 1)
        while len(tried) < MARKS[-1] and (instance := search.ask()):
            search.tell(instance, times[instance])
            tried.append(times[instance])
        runs.append((problem, tried))
    return runs


def report_samplers(table: Table, folder: str, seeds: int) -> None:
    from library_surrogates import SURROGATES

    report(table, "cktune's Gaussian process, no estimate", without_estimate(table, seeds))
    for number, (name, in_place) in enumerate(SURROGATES.items()):
        with in_place():
            report(table, name, cold_jobs(table, f"{folder}/gp{number}.db", MARKS[-1]))
            report(table, f"{name}, no estimate", without_estimate(table, seeds))
    for name in SAMPLERS[1:]:
        runs = cold_jobs(table, f"{folder}/{name}.db", MARKS[-1], sampler=name)
        report(table, f"--sampler {name}", runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, nargs="?", default=RECORDED)
    parser.add_argument("--samplers", action="store_true")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--seeds", type=int, default=2, help="for each peer and problem")
    options = parser.parse_args()
    table = (exported_table if options.table.suffix == ".gz" else Table.read)(options.table)
    logging.disable(logging.WARNING)  # of the problems that `warm_jobs` hides
    print("| |", *(f"{n} trials |" for n in MARKS), f"trials to a mean of {GOAL} |")
    print("|---" * (len(MARKS) + 2) + "|")
    with TemporaryDirectory() as folder:
        report(table, "cktune, empty store", cold_jobs(table, f"{folder}/all.db", MARKS[-1]))
        report(table, "cktune, other problems stored", warm_jobs(table, f"{folder}/all.db"))
        if options.samplers:
            report_samplers(table, folder, options.seeds)
    report(table, "the estimate's order", [(p, by_estimate(table, p)) for p in table.problems])
    if options.peers:
        from peers import SEARCHES

        for name, search in SEARCHES.items():
            # Where few points have a neighbour, the first of these stalls and the second raises.
            if not name.endswith(("greedy_ils", "diff_evo")):
                report(table, name, peer_runs(table, search, options.seeds))


if __name__ == "__main__":
    main()
