"""What a job of many layers costs besides its builds and its runs.

    python benchmarks/planning.py [--layers 2000] [--pairs 8] [--kind block] [--for aiter] [--timed]

The workload is a table of GEMMs with `--pairs` pairs of N and K, and many an M for each. The stock
instances, the solver and the SQLite store are real. The executor builds and runs nothing: it passes
every instance, and with `--timed` gives the estimate as the time.
"""

import argparse
import resource
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cktune.hip.processes import Processes
from cktune.hip.results import Backend, Environment, Measurement, Outcome
from cktune.hip.run.devices import Device
from cktune.hip.settings import load_settings
from cktune.hip.toolchain.download import CK
from cktune.hip.toolchain.stock import stock_instances
from cktune.service.request import Request
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.tuning.tuner import Tuner
from cktune.solver import Family, Instance, Problem, Target, find_target, read_problem
from cktune.solver.model.estimate import cost
from cktune.solver.readers.workload import Layer, Workload

KINDS = {
    "block": "fp8 {} scale=block out=bf16",
    "rowwise": "int8 {} scale=rowwise out=bf16",
    "plain": "fp16 {}",
}


def table(kind: str, layers: int, pairs: int) -> Workload:
    """M takes every value up to 16, then grows in steps of 16."""
    ms = [*range(1, 16), *range(16, 16 * layers, 16)]
    nks = [f"N={512 * (1 + i % 29)} K={512 * (14 - i % 11)}" for i in range(pairs)]
    shapes = (f"M={ms[i // pairs]} {nks[i % pairs]} layout=rcr" for i in range(layers))
    problems = (read_problem(f"gemm {KINDS[kind].format(shape)}") for shape in shapes)
    return Workload(tuple(Layer(each, line=i) for i, each in enumerate(dict.fromkeys(problems), 1)))


class IdleExecutor:
    def __init__(self, target: Target, is_timed: bool) -> None:
        backend, chip = Backend.ROCM if is_timed else Backend.CPU, target.chip
        self.device = Device(
            backend, "none", target, chip.compute_units, chip if is_timed else None
        )
        self.environment = Environment(target.name, backend, "none", 0, "", "", "", "", "")
        self.processes, self._ck = Processes(), CK.install(load_settings().cache)
        self.check_room = self.reference = self.has_draft = lambda _: False
        self.kernels = lambda *_: None
        self.plan = lambda instance, problem: (instance, problem)
        self.first_build: tuple[float, int] | None = None
        self.runs = 0

    def stock(self, family: Family, problem: Problem) -> list[Instance]:
        return stock_instances(self._ck, family, problem)

    def build(self, instances: Sequence[Instance], **_: object) -> Sequence[Instance]:
        self.first_build = self.first_build or used()
        return instances

    def measure(self, plan: tuple[Instance, Problem], _: float | None) -> Measurement:
        self.runs += 1
        samples = self.compare([plan])[0] if self.device.is_timed else ()
        return Measurement(plan[0], Outcome.OK, "", samples)

    def compare(self, plans: Sequence[tuple[Instance, Problem]]) -> list[tuple[float, ...]]:
        target, chip = self.device.target, self.device.chip
        return [(cost(x.work(p, target, chip), p, chip) / 1e6,) for x, p in plans]


def used() -> tuple[float, int]:
    """CPU seconds, and the most MB so far."""
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=2000)
    parser.add_argument("--pairs", type=int, default=8)
    parser.add_argument("--kind", choices=KINDS, default="block")
    parser.add_argument("--for", dest="consumer")
    parser.add_argument("--pick", type=int)
    parser.add_argument("--timed", action="store_true")
    parser.add_argument("--plan-only", action="store_true", help="Stop at the first build.")
    options = parser.parse_args()
    workload = table(options.kind, options.layers, options.pairs)
    request = Request(workload=workload, consumer=options.consumer, pick=options.pick)
    executor: Any = IdleExecutor(find_target("gfx942"), options.timed)

    def listen(*_: object) -> None:
        if options.plan_only and executor.first_build:
            print("until the first build: {:.1f} CPU s, {} MB".format(*executor.first_build))
            raise SystemExit

    with TemporaryDirectory() as folder:
        store = Store(Database(str(Path(folder, "planning.db"))))
        report = Tuner(request, store, executor, 2, listen).run()
    print("until the first build: {:.1f} CPU s, {} MB".format(*executor.first_build))
    print("the whole job: {:.1f} CPU s, {} MB".format(*used()))
    print(f"{len(report.layers)} layers, {len(report.rows)} rows, {executor.runs} runs")


if __name__ == "__main__":
    main()
