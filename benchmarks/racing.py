"""How soon a job on a GPU has its answer, in each of several releases of cktune.

    python benchmarks/racing.py LOG OLD/bin/cktune NEW/bin/cktune [--backend cuda]

Each program tunes the log's layers with `--pick 2`, from an empty store and with no builds. The
times of its results are read from its store. The first program sets the total to reach.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from math import inf
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from cktune.hip.settings import load_settings
from cktune.service.tuning.set_cover import cheapest_cover
from cktune.solver.readers.files import Given
from cktune.solver.readers.workload import read_workload

PICK, NEAR = 2, 1.02
RESULTS = """
select created_at, text, params, samples_ms from measurements
join problems on problems.id = problem_id join instances on instances.id = instance_id
where outcome = 'ok' and is_final = ? order by created_at
"""


def totals(store: Path, weights: dict[str, int], *, final: bool) -> Iterator[tuple[float, float]]:
    """When each result was stored, and the best total of `PICK` rows by then."""
    times: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(weights, inf))
    with closing(sqlite3.connect(store)) as database:
        for at, problem, row, samples in database.execute(RESULTS, [final]):
            times[row][problem] = weights[problem] * median(json.loads(samples))
            costs = np.array([list(own.values()) for own in times.values()])
            yield at, costs[cheapest_cover(costs, PICK)[0]].min(axis=0).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("programs", nargs="+")
    parser.add_argument("--arch", default="gfx1030")
    parser.add_argument("--family", default="dl")
    parser.add_argument("--backend", default="rocm")
    options, goal = parser.parse_args(), None
    with options.log.open(encoding="utf-8-sig") as lines:
        weights = {str(x.problem): x.weight for x in read_workload(lines, Given()).layers}
    job = [f"--{name}={getattr(options, name)}" for name in ("arch", "family", "backend")]
    job = ["tune", f"--workload={options.log}", f"--pick={PICK}", *job]
    for program in options.programs:
        with TemporaryDirectory() as name:
            store = Path(name, "job.db")
            Path(name, "toolchain").symlink_to(load_settings().cache.absolute() / "toolchain")
            caches = {"CKTUNE_CACHE": name, "CUDA_CACHE_PATH": f"{name}/ptx"}
            started = time.time()
            subprocess.run([program, *job, f"--db={store}"], env=os.environ | caches, check=True)
            seconds = time.time() - started
            search, final = (list(totals(store, weights, final=x)) for x in (False, True))
        goal = goal or NEAR * search[-1][1]
        reached = next((at for at, total in search if total <= goal), inf)
        print(
            f"{program}: a first result after {search[0][0] - started:.0f} s, "
            f"{goal:.2f} ms after {reached - started:.0f} s, "
            f"the search's {search[-1][1]:.2f} ms after {search[-1][0] - started:.0f} s, "
            f"the final's {final[-1][1] if final else inf:.2f} ms after {seconds:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
