"""Does a default job find CK's best instance, and how many does it build to get there?

    python benchmarks/stock.py EXPORT.jsonl[.gz] [--workers 1 16]

The export is of jobs with `--stock all` on an H200. Each problem is replayed as a job with
`--trials 0` and an empty store. The search's constants were chosen on the odd problems (the first,
the third, ...), so the even ones are the held-out test.
"""

import argparse
import gzip
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from replay_executor import ReplayExecutor
from table import RECORDED, Row, Table

from cktune.service.answer import Answer
from cktune.service.request import Request
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.store.transfer import import_results
from cktune.service.tuning.tuner import Tuner
from cktune.solver import Instance, find_target

Times = dict[Instance, float | None]
NEAR_ENOUGH = 1.03
H200 = Table.read(RECORDED).chip


def recorded(file: Path, folder: Path) -> list[tuple[Answer, Times]]:
    """Each problem's winner and all its times, in the order of their first measurements."""
    with closing(Database(str(folder / "recorded.db"))) as database:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt") as stream:
            import_results(database, stream)
        store = Store(database)
        winners = [own[0] for own in store.recent_winners(10**6)]
        found = [(each, store.latest(each.problem, each.environment)) for each in winners]
    found.sort(key=lambda pair: min(pair[1]))
    return [(winner, {x.instance: x.time_ms for x in own.values()}) for winner, own in found]


def exported_table(file: Path) -> Table:
    """The export as a table, without registers."""
    with TemporaryDirectory() as folder:
        found = recorded(file, Path(folder))
    where, problems = found[0][0].environment, [winner.problem for winner, _ in found]
    columns = [{x.fitted(problems[0]): ms or "failed" for x, ms in own.items()} for _, own in found]
    instances = dict.fromkeys(each for column in columns for each in column)
    rows = [Row(each, [column.get(each) for column in columns], 0, 0, 0, 0) for each in instances]
    return Table(where, replace(H200, matrix=find_target(where.arch).matrix), problems, rows)


def replay(winner: Answer, times: Times, workers: int, stock: int | None) -> tuple[float, float]:
    """The job's stock time over the best of all, and the share of the instances that it built."""
    chip = replace(H200, matrix=find_target(winner.environment.arch).matrix)
    executor = ReplayExecutor(winner.environment, chip, times, list(times))
    with TemporaryDirectory() as folder, closing(Database(f"{folder}/job.db")) as database:
        request = Request.of(winner.problem, trials=0, stock=stock)
        (layer,) = Tuner(request, Store(database), executor, workers, lambda *_: None).run().layers
    assert stock or layer.answer.speedup, "a whole job reports its speed-up"
    best = min(filter(None, times.values()))
    return layer.answer.stock.time_ms / best, len(executor.built) / len(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path)
    parser.add_argument("--workers", type=int, nargs="*", default=[1, 16])
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        problems = recorded(options.export, Path(folder))
    jobs = {f"default, {n} compilers": (n, None) for n in options.workers} | {"--stock 4": (1, 4)}
    print("| job | problems | within 3% | worst | built, mean | built, most |\n" + "|---" * 6 + "|")
    for name, job in jobs.items():
        runs = [replay(*each, *job) for each in problems]
        for which, own in ("all", runs), ("held out", runs[1::2]):
            ratios, shares = zip(*own, strict=True)
            near = f"{sum(ratio <= NEAR_ENOUGH for ratio in ratios)} of {len(own)}"
            figures = f"{max(ratios):.3f} | {mean(shares):.0%} | {max(shares):.0%}"
            print(f"| {name} | {which} | {near} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
