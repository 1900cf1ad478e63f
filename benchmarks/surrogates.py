"""cktune's Gaussian process against scikit-learn's, in quality and in CPU time.

    python benchmarks/surrogates.py CACHE.json.gz... [--seeds 10]

Each file is a whole space as Kernel Tuner records one. Each seed draws as many of its rows as a job
has candidates, and every surrogate searches those same rows for a job's trials, with no prior.
"""

import argparse
import gzip
import json
import random
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import optuna
from library_surrogates import SURROGATES
from replay import Table, cktune

ROWS, TRIALS, MARKS = 1500, 48, (16, 48)
IMPORT = "import numpy, time; t = time.process_time(); import {}; print(time.process_time() - t)"


def read_cache(file: Path) -> Table:
    cache = json.loads(gzip.decompress(file.read_bytes()))
    return {
        tuple(row[name] for name in cache["tune_params_keys"]): ms if type(ms) is float else None
        for row in cache["cache"].values()
        for ms in [row.get("time")]
    }


def curve(table: Table, seed: int) -> np.ndarray:
    """After each trial, the best so far as a fraction of the optimum."""
    times = [table[each] or np.inf for each in cktune(table, TRIALS, seed)]
    return min(filter(None, table.values())) / np.minimum.accumulate(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    searches = [
        (dict(random.Random(seed).sample(rows, ROWS)), seed)
        for rows in (sorted(read_cache(file).items()) for file in options.files)
        for seed in range(options.seeds)
    ]
    ours = None
    for name, in_place in {"cktune's": nullcontext, **SURROGATES}.items():
        started = time.process_time()
        with in_place():
            curves = np.array([curve(*each) for each in searches])
        seconds = (time.process_time() - started) / len(searches)
        ours = curves if ours is None else ours
        print(f"{name}: {seconds:.2f} CPU s a search")
        for label, trials in {
            **{f"after {n}": [n - 1] for n in MARKS},
            "all": range(TRIALS),
        }.items():
            reached, leads = (each[:, trials].mean(axis=1) for each in (curves, ours - curves))
            error = leads.std() / np.sqrt(len(leads))
            by_file = reached.reshape(len(options.files), -1).mean(axis=1).round(3)
            print(f"  {label}: {reached.mean():.3f} {by_file}; ", end="")
            print(f"cktune's lead {leads.mean():.3f} ± {error:.3f}", flush=True)
    for module in ("cktune.service.search.surrogate", "sklearn.gaussian_process"):
        seconds = float(subprocess.check_output([sys.executable, "-c", IMPORT.format(module)]))
        print(f"importing {module}: {seconds:.2f} CPU s")


if __name__ == "__main__":
    main()
