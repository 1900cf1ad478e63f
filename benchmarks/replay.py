"""Replay cktune's sampler on a table of recorded times, with no prior.

    python benchmarks/replay.py TABLE.csv --trials 60 --seeds 50 [--samplers] [--peers]

The table has a header, a column of whole numbers for each parameter, and `time_ms`, which is empty
for a failure. The last word printed is the mean fraction of the optimum that the sampler reached.
`--peers` shows other searches beside it, and needs the package kernel-tuner. `--samplers` puts
scikit-learn's Gaussian process in the place of cktune's.
"""

import argparse
import csv
import random
from pathlib import Path
from statistics import mean, quantiles

import numpy as np
import optuna
from optuna.trial import TrialState

from cktune.service.search.sampler import PriorSampler

Table = dict[tuple[int, ...], float | None]


def read_table(file: Path) -> Table:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = [(row.pop("time_ms").strip(), row) for row in csv.DictReader(lines)]
    return {tuple(map(int, row.values())): float(ms) if ms else None for ms, row in rows}


def cktune(table: Table, trials: int, seed: int) -> list[tuple[int, ...]]:
    points = random.Random(seed).sample(sorted(table), len(table))
    sampler = PriorSampler(lambda _: {}, len(points), np.array(points), np.ones(len(points)))
    study, tried = optuna.create_study(sampler=sampler), []
    for _ in range(trials):
        trial, chosen = sampler.start(study)
        tried.append(points[chosen])
        ms = table[tried[-1]]
        study.tell(trial, ms, state=TrialState.COMPLETE if ms else TrialState.FAIL)
    return tried


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--samplers", action="store_true")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    table, searches = read_table(options.table), {}
    if options.peers:
        from peers import SEARCHES as searches
    if options.samplers:
        from library_surrogates import SURROGATES

        searches = searches | {name: in_place()(cktune) for name, in_place in SURROGATES.items()}
    optimum, trials = min(filter(None, table.values())), min(options.trials, len(table))
    for name, search in {**searches, "cktune": cktune}.items():
        runs = (search(table, trials, seed)[:trials] for seed in range(options.seeds))
        reached = [max(optimum / (table[each] or np.inf) for each in run) for run in runs]
        low = quantiles(reached, n=10, method="inclusive")[0] if len(reached) > 1 else reached[0]
        print(f"{name}: 10th percentile {low:.3f}, mean {mean(reached):.3f}", flush=True)


if __name__ == "__main__":
    main()
