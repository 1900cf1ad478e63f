"""cktune on AITER's published rows and candidates. Nothing is built, and every gain is an estimate.

    python benchmarks/aiter_tables.py DATA

DATA has `aiter_MODULE.csv.gz`, whose rows are the winners that run on CK, and
`aiter_candidates.csv`, which has a later AITER's tables.
"""

import argparse
import csv
import gzip
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

from planning import IdleExecutor

from cktune.codegen.aiter.lines import Line, lines_named
from cktune.hip.toolchain.stock import aiter_table
from cktune.service.request import Request
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.tuning.tuner import Tuner
from cktune.solver import CktuneError, Instance, Problem, Space, check, find_target, read_problem
from cktune.solver.consumers.aiter import MODULES, Module
from cktune.solver.engine.checking import is_legal

BY_PREFIX = {module.prefix: module for module in MODULES}
DEEPSEEK = {"file": "a8w8_blockscale_tuned_gemm_ds_v3.csv", "gfx": "gfx942", "where": "head"}


def rows(data: Path, module: Module) -> Iterator[dict[str, str]]:
    with gzip.open(data / f"aiter_{module.prefix}.csv.gz", "rt") as file:
        yield from csv.DictReader(file)


def problem_of(row: dict[str, str]) -> Problem:
    module = BY_PREFIX[row["op"]]
    dtype = module.dtypes[0] if row["dtype"] == "8bit" else row["dtype"]
    lengths = " ".join(f"{name}={row[name]}" for name in ("M", "N", "K", "batch"))
    kind = f"scale={module.scale} preshuffle={'preshuffled' in module.kind:d}"
    return read_problem(f"gemm {dtype} {lengths} layout=rcr out=bf16 {kind}")


def coverage(data: Path) -> None:
    """An instance that was found for an earlier row often serves, so few rows need the solver."""
    served, reasons, solves = Counter[bool](), Counter[str](), 0
    for module in MODULES:
        found: dict[object, list[Instance]] = defaultdict(list)
        for row in rows(data, module):
            try:
                problem, target = problem_of(row), find_target(row["gfx"])
                known = found[target.name, problem.dtype]
                if not any(is_legal(module.fitted(x, problem), target, problem) for x in known):
                    solves += 1
                    best = next(Space(problem, arch=target, consumer="aiter").ranked())
                    assert check(best, arch=target, problem=problem).valid
                    known.append(best)
                served[True] += 1
            except CktuneError as error:
                served[False] += 1
                rule = getattr(error, "violations", None)
                reasons[f"{module.name}, {row['gfx']}: {rule[0].rule if rule else error}"] += 1
    share = served[True] / served.total()
    print(f"{served[True]:,} of {served.total():,} rows ({share:.2%}) get a legal instance")
    print(f"  from {solves} calls of the solver")
    for reason, count in reasons.most_common():
        print(f"  {count:,} refused in {reason}")


def listed(data: Path) -> Iterator[Line]:
    with (data / "aiter_candidates.csv").open() as file:
        for row in (each for each in csv.DictReader(file) if each["op"] in BY_PREFIX):
            line, *_ = lines_named(row["instance"])
            repeats = {name: int(row[name]) for name in ("MXdlPerWave", "NXdlPerWave")}
            yield Line.of(line.module, line.params | repeats)


def candidates(data: Path) -> None:
    pinned = [line for module in MODULES for line in aiter_table(module).lines.values()]
    for source, lines in (("the pinned wheel", pinned), ("the list", list(listed(data)))):
        for arch in ("gfx942", "gfx950"):
            verdicts = [(line, check(line.instance(), arch=arch)) for line in lines]
            refused = [(line, verdict) for line, verdict in verdicts if not verdict.valid]
            print(f"{arch}: {len(lines) - len(refused)} of {len(lines)} in {source} are accepted")
            for line, verdict in refused:
                print(f"  {line.name(True)}: {verdict.violations[0].message}")


def gain(data: Path) -> None:
    module, target = MODULES[0], find_target(DEEPSEEK["gfx"])
    own = (row for row in rows(data, module) if DEEPSEEK.items() <= row.items())
    problems = list(dict.fromkeys(map(problem_of, own)))
    spaces = [Space(each, arch=target, consumer="aiter") for each in problems]

    def least(space: Space, instances: list[Instance]) -> float:
        legal = (x for x in map(space.fitted, instances) if is_legal(x, target, space.problem))
        return min(map(space.cost, legal))

    table = aiter_table(module).instances
    theirs = [least(space, table) for space in spaces]

    def show(label: str, ours: list[float]) -> None:
        each = geometric_mean(old / new for old, new in zip(theirs, ours, strict=True))
        print(f"  {label}: {sum(theirs) / sum(ours):.3f}x in total, {each:.3f}x a shape")

    print(f"Estimated gain over AITER's {len(table)} on {len(problems)} shapes of DeepSeek-V3:")
    for pick in (4, 16):
        executor: Any = IdleExecutor(target, is_timed=False)
        with TemporaryDirectory() as folder:
            store = Store(Database(str(Path(folder, "gain.db"))))
            request = Request.of(*problems, consumer="aiter", pick=pick)
            report = Tuner(request, store, executor, 1, lambda *_: None).run()
        chosen = [*table, *(row.example for row in report.rows)]
        show(f"--pick {pick}", [least(space, chosen) for space in spaces])
    show("a line for each shape", [least(x, [*table, next(x.ranked())]) for x in spaces])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for part in (coverage, candidates, gain):
        part(data)


if __name__ == "__main__":
    main()
