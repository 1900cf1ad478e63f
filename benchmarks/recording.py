"""Record a table on a GPU: instances drawn at random, each on every problem that it fits.

    python benchmarks/recording.py TABLE.jsonl [--kind dl|mixed] [--rows N] [--seconds S]

`dl` draws DL convolutions for gfx1030. `mixed` draws XDL and XDL V3 convolutions for gfx942, in
equal shares from CK's library, from a job's candidates, and from all that `solve` proposes.

Each cell is verified and timed as in a tuning job, and each row is saved as soon as it is whole.
Given a table that exists, the script goes on with that table. Another `--seed` adds other rows.
"""

import argparse
import random
import threading
from collections.abc import Callable
from itertools import chain, zip_longest
from math import ceil, inf
from pathlib import Path

from table import Row, Table

from cktune.hip.builds.builder import Build
from cktune.hip.executor import LocalExecutor
from cktune.hip.results import Failure, Measurement
from cktune.hip.settings import load_settings
from cktune.service.tuning.executors import Executor
from cktune.service.tuning.history import GIVE_UP_FACTOR
from cktune.solver import Instance, Problem, Space, find_target, read_problem
from cktune.solver.engine.checking import is_legal

LARGEST_BATCH = 4  # small enough to keep many compilers busy to the end
DENOISER = {  # Open Image Denoise's U-Net: by the size of the image, the channels in and out
    "544x960": ((32, 32), (32, 64), (64, 64), (96, 64)),
    "272x480": ((64, 64), (64, 96), (96, 96), (128, 96)),
    "136x240": ((64, 96), (64, 128), (96, 128), (128, 128)),
    "68x120": ((96, 96),),
}
OTHERS = (
    # ResNet-50
    "N=32 C=64 K=64 input=56x56 filter=3 pad=1",
    "N=32 C=128 K=128 input=28x28 filter=3 pad=1",
    "N=32 C=256 K=256 input=14x14 filter=3 pad=1",
    "N=32 C=512 K=512 input=7x7 filter=3 pad=1",
    "N=32 C=128 K=128 input=56x56 filter=3 stride=2 pad=1",
    "N=32 C=256 K=64 input=56x56 filter=1",
    "N=32 C=256 K=1024 input=14x14 filter=1",
    "N=16 C=3 K=64 input=224x224 filter=7 stride=2 pad=3",
    # grouped
    "G=32 N=32 C=8 K=8 input=28x28 filter=3 pad=1",
    "G=32 N=32 C=16 K=16 input=14x14 filter=3 pad=1",
    "G=32 N=32 C=32 K=32 input=14x14 filter=3 pad=1",
    "G=4 N=32 C=64 K=48 input=28x28 filter=3 pad=1",
    # depthwise
    "G=128 N=8 C=1 K=1 input=56x56 filter=3 pad=1",
    "G=240 N=16 C=1 K=1 input=28x28 filter=5 pad=2",
    "G=384 N=16 C=1 K=1 input=14x14 filter=7 pad=3",
)
_LAYERS = (
    f"N=1 C={c} K={k} input={size} filter=3 pad=1" for size in DENOISER for c, k in DENOISER[size]
)
PROBLEMS = [read_problem(f"conv-fwd fp16 {text}") for text in (*_LAYERS, *OTHERS)]
# No filter is 1x1, so a job would run the same build on each of these.
MIXED_PROBLEMS = [
    read_problem(f"conv-fwd fp16 {text}")
    for text in (
        "N=32 C=128 K=128 input=28x28 filter=3 pad=1",
        "N=16 C=64 K=64 input=56x56 filter=3 pad=1",
        "N=32 C=256 K=256 input=14x14 filter=3 pad=1",
        "N=32 C=512 K=512 input=7x7 filter=3 pad=1",
        "N=16 C=128 K=128 input=56x56 filter=3 stride=2 pad=1",
        "N=8 C=192 K=256 input=71x71 filter=3 stride=2 pad=1",
        "N=1 C=32 K=32 input=272x480 filter=3 pad=1",
        "N=1 C=96 K=96 input=136x240 filter=3 pad=1",
        "N=2 C=320 K=320 input=64x64 filter=3 pad=1",
        "N=2 C=640 K=640 input=16x16 filter=3 pad=1",
        "N=16 C=48 K=64 input=35x35 filter=5 pad=2",
        "G=32 N=32 C=32 K=32 input=14x14 filter=3 pad=1",
    )
]
_MIXED_FAMILIES = ("xdl", "xdl-v3")
_JOB_TILES = 32  # about a family's share of a job's candidates


def draw_dl(executor: Executor, seed: int) -> list[Instance]:
    """From what `solve` proposes for each problem, with no regard to the estimate. Few instances
    fit an odd number of channels, so those problems draw more. All get one signature, which serves
    every problem."""
    drawn = {
        instance.fitted(PROBLEMS[0])
        for i, problem in enumerate(PROBLEMS)
        for instance in Space(problem, arch=executor.device.target, family="dl").sample(
            20 if problem.C % 2 else 10, seed * len(PROBLEMS) + i
        )
    }
    return random.Random(seed).sample(sorted(drawn, key=lambda each: each.values), len(drawn))


def draw_mixed(executor: Executor, seed: int) -> list[Instance]:
    """Families and sources take turns, so that a table which is cut short has its share of each."""
    target, chip, first = executor.device.target, executor.device.chip, MIXED_PROBLEMS[0]
    rng, sources = random.Random(seed), []
    for name in _MIXED_FAMILIES:
        spaces = [Space(each, arch=target, family=name, chip=chip) for each in MIXED_PROBLEMS]
        stock = executor.stock(spaces[0].families[0], first)
        candidates = (x for space in spaces[::3] for x in space.shortlist(_JOB_TILES, 0))
        anything = (x for space in spaces for x in space.sample(10, rng.getrandbits(32)))
        for source in stock, candidates, anything:
            fitted = dict.fromkeys(each.fitted(first) for each in source)
            legal = [each for each in fitted if is_legal(each, target, first)]
            sources.append(rng.sample(legal, len(legal)))
    return list(dict.fromkeys(filter(None, chain(*zip_longest(*sources)))))


KINDS: dict[str, tuple[str, list[Problem], Callable[[Executor, int], list[Instance]]]] = {
    "dl": ("gfx1030", PROBLEMS, draw_dl),
    "mixed": ("gfx942", MIXED_PROBLEMS, draw_mixed),
}


def record(
    executor: Executor, instances: list[Instance], table: Table, file: Path, workers: int
) -> None:
    fastest = {p: min(filter(None, table.times(p).values()), default=inf) for p in table.problems}
    compilers, saving = threading.Semaphore(workers), threading.Lock()

    def measure(instance: Instance, build: Build | Failure, problem: Problem) -> Measurement | None:
        if not is_legal(instance, executor.device.target, problem):
            return None
        plan = build if isinstance(build, Failure) else executor.plan(build, problem)
        if isinstance(plan, Failure):
            return Measurement.failed(instance, plan)
        result = executor.measure(plan, GIVE_UP_FACTOR * fastest[problem])
        fastest[problem] = min(fastest[problem], result.time_ms or inf)
        return result

    def run(batch: list[Instance]) -> None:
        with compilers:
            builds = executor.build(batch, draft=True)
        for instance, build in zip(batch, builds, strict=True):
            row = Row.of(instance, [measure(instance, build, each) for each in table.problems])
            with saving:
                table.rows.append(row)
                table.write(file)
                print(f"{len(table.rows)} instances", flush=True)

    done = {row.instance for row in table.rows}
    left = [instance for instance in instances if instance not in done]
    size = min(ceil(len(left) / workers / 3), LARGEST_BATCH) or 1
    batches = [left[at : at + size] for at in range(0, len(left), size)]
    # A batch that waits for the GPU leaves its compiler to another thread.
    with executor.processes.pool(2) as aside, executor.processes.pool(workers * 3 // 2) as pool:
        references = aside.map(executor.reference, table.problems)
        list(pool.map(run, batches))
        list(references)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--kind", default="dl", choices=KINDS)
    parser.add_argument("--arch", help="in place of the kind's own")
    parser.add_argument("--backend", default="rocm", choices=["rocm", "cuda"])
    parser.add_argument("--rows", type=int, help="the most instances to draw")
    parser.add_argument("--seconds", type=float, help="after which the recording stops")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    arch, problems, draw = KINDS[options.kind]
    with LocalExecutor.open(find_target(options.arch or arch), options.backend) as executor:
        if not executor.device.is_timed:
            parser.error("it needs a GPU")
        table = Table(executor.environment, executor.device.chip, problems, [])
        if options.table.exists():
            table = Table.read(options.table)
        if (table.environment, table.problems) != (executor.environment, problems):
            parser.error(f"the table has other problems, or is from elsewhere: {table.environment}")
        with executor.processes.until(options.seconds):
            instances = draw(executor, options.seed)[: options.rows]
            record(executor, instances, table, options.table, load_settings().compilers)


if __name__ == "__main__":
    main()
