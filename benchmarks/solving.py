"""Time pinned queries of `cktune solve` as whole processes, and show their peak memory.

For each op on three targets, with no family, it pins each of a few widths of the tile.
"""

import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from statistics import median

from cktune.solver.problem import OPS

ARCHS = ("gfx1030", "gfx942", "gfx1201")
WIDTHS = (32, 64, 128, 80)  # the last is outside the usual values


def main() -> None:
    times, peak = {}, 0
    for op, arch, width in product(OPS, ARCHS, WIDTHS):
        query = f"solve --op {op} --arch {arch} --set NPerBlock={width}"
        command = [Path(sys.executable).with_name("cktune"), *query.split()]
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"{query} failed")
        times[query], peak = time.monotonic() - started, max(peak, usage.ru_maxrss)
    slow = {query: seconds for query, seconds in times.items() if seconds > 1}
    for query, seconds in slow.items():
        print(f"{seconds:.2f} s: {query}")
    print(f"{len(times) - len(slow)} of {len(times)} within 1 s; ", end="")
    print(f"median {median(times.values()):.2f} s, at most {peak / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
