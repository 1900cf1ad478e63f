"""Time pinned queries of `cktune solve` as whole processes, in CPU seconds, and show their memory.

    python benchmarks/solving.py [--random 100] [--seed 1]

No query names a family. The first set pins the tile's width, for each op on three targets. The
second pins one to three parameters of any kind at random, which often leaves little or nothing.
The third does the same for random problems, on any target that has the parameters' family.
"""

import argparse
import os
import random
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from statistics import quantiles

from cases import random_problem

from cktune.solver.model.parameter import show
from cktune.solver.ops import FAMILIES, OPS

ARCHS = ("gfx1030", "gfx942", "gfx1201")
WIDTHS = (32, 64, 128, 80)  # the last is outside the usual values
# By the start of a family's name. A query with no problem takes the first.
TARGETS = {"dl": ("gfx1030", "gfx906", "gfx1100"), "wmma": ("gfx1201", "gfx1100", "gfx1151")}
XDL_TARGETS = ("gfx942", "gfx950", "gfx90a", "gfx908", "gfx1201")


def random_queries(seed: int, with_problems: bool) -> Iterator[str]:
    rng = random.Random(seed)
    while True:
        family = rng.choice(FAMILIES)
        targets = TARGETS.get(family.name.split("-")[0], XDL_TARGETS)
        choices = [parameter for parameter in family.parameters if len(parameter.usual) > 1]
        pinned = rng.sample(choices, rng.randint(1, 3))
        pins = " ".join(f"--set {each.name}={show(rng.choice(each.usual))}" for each in pinned)
        if with_problems:
            yield f'"{random_problem(rng, family)}" --arch {rng.choice(targets)} {pins}'
        else:
            yield f"--op {family.op} --arch {targets[0]} {pins}"


def report(name: str, queries: Iterable[str]) -> None:
    times, peak = [], 0
    for query in queries:
        command = [Path(sys.executable).with_name("cktune"), "solve", *shlex.split(query)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"{query} failed")
        times.append(usage.ru_utime + usage.ru_stime)
        peak = max(peak, usage.ru_maxrss)
        if times[-1] > 1:
            print(f"  {times[-1]:.2f} s: {query}", flush=True)
    deciles = quantiles(times, n=10)
    print(f"{name}: {sum(each <= 1 for each in times)} of {len(times)} within 1 s; ", end="")
    print(f"median {deciles[4]:.2f} s, 90th percentile {deciles[8]:.2f} s, ", end="")
    print(f"at most {max(times):.2f} s and {peak / 1024:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    ops = (name for name, op in OPS.items() if "NPerBlock" in op.families[0].by_name)
    widths = product(ops, ARCHS, WIDTHS)
    report("widths", (f"--op {op} --arch {arch} --set NPerBlock={n}" for op, arch, n in widths))
    for name, with_problems in (("random", False), ("random, with problems", True)):
        report(name, islice(random_queries(options.seed, with_problems), options.random))


if __name__ == "__main__":
    main()
