"""When would a job on a GPU show its first result? A model, which compiles and runs nothing.

    python benchmarks/starting.py LOG [--arch gfx1030] [--family dl] [--build-seconds 19.5 0]

The tuner is the real one, with CK's real stock instances, and its planning counts in CPU seconds.
A build and a reference each wait for a given time. Lowering for NVIDIA and the run take none.
"""

import argparse
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from replay_executor import ReplayExecutor
from table import RECORDED, Table

from cktune.hip.results import Measurement
from cktune.hip.settings import load_settings
from cktune.hip.toolchain.download import CK
from cktune.hip.toolchain.stock import stock_instances
from cktune.service.request import Request
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.tuning.tuner import Tuner
from cktune.solver import Instance, Problem
from cktune.solver.readers.files import Given
from cktune.solver.readers.workload import read_workload

SECONDS_A_FLOP = 0.2e-9  # of a convolution's two references, on one core


class WaitingExecutor(ReplayExecutor):
    """Stops the job at its first result."""

    def __init__(self, table: Table, arch: str, build_seconds: float) -> None:
        super().__init__(replace(table.environment, arch=arch), table.chip, defaultdict(lambda: 1))
        self._build_seconds, self._ended, self._locks = build_seconds, threading.Event(), {}
        self._computed: set[Problem] = set()
        self.reference, self.plan = self._reference, lambda *plan: plan
        self.stock = lambda *own: stock_instances(CK.folder(load_settings().cache), *own)
        self.first_build: tuple[float, float] | None = None  # by the CPU's clock, and the wall's
        self.first_result: float | None = None

    def build(self, instances: Sequence[Instance], draft: bool = False) -> Sequence[Instance]:
        self.first_build = self.first_build or (time.process_time(), time.monotonic())
        self._ended.wait(self._build_seconds * len(instances))
        self.processes.raise_if_stopped()
        return instances

    def _reference(self, problem: Problem) -> None:
        with self._locks.setdefault(problem, threading.Lock()):
            self._ended.wait(0 if problem in self._computed else SECONDS_A_FLOP * problem.flops)
            self._computed.add(problem)

    def measure(self, plan: tuple[Instance, Problem], _: float | None) -> Measurement:
        self._reference(plan[1])
        self.first_result = self.first_result or time.monotonic()
        self.processes.stop()
        self._ended.set()
        return super().measure(plan[0], None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--arch", default="gfx1030")
    parser.add_argument("--family", default="dl")
    parser.add_argument("--pick", type=int, default=2)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--build-seconds", type=float, nargs="+", default=[19.5, 0])
    options, table = parser.parse_args(), Table.read(RECORDED)
    with options.log.open(encoding="utf-8-sig") as lines:
        workload = read_workload(lines, Given())
    request = Request(workload=workload, family=options.family, pick=options.pick)
    for seconds in options.build_seconds:
        executor, started = WaitingExecutor(table, options.arch, seconds), time.process_time()
        with TemporaryDirectory() as folder, closing(Database(f"{folder}/job.db")) as database:
            Tuner(request, Store(database), executor, options.workers, lambda *_: None).run()
        planning = executor.first_build[0] - started
        total = planning + executor.first_result - executor.first_build[1]
        print(f"builds of {seconds} s: planned in {planning:.1f} s, a result after {total:.1f} s")


if __name__ == "__main__":
    main()
