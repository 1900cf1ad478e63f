"""Record a table on a GPU: DL convolutions drawn at random, each on every problem that it fits.

    python benchmarks/recording.py TABLE.jsonl [--arch gfx1030] [--seed 0]

Each cell is verified and timed as in a tuning job. Given a table that exists, it goes on with it.
"""

import argparse
import random
from concurrent.futures import as_completed
from math import inf
from pathlib import Path

from table import Row, Table

from cktune.hip.builds.builder import Build
from cktune.hip.executor import LocalExecutor
from cktune.hip.results import Failure, Measurement
from cktune.hip.settings import load_settings
from cktune.service.tuning.history import GIVE_UP_FACTOR
from cktune.solver import Instance, Problem, Space, Target, find_target, read_problem
from cktune.solver.engine.checking import is_legal

BATCH = 4  # small enough to keep many compilers busy to the end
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


def draw(target: Target, seed: int) -> list[Instance]:
    """From what `solve` proposes for each problem, with no regard to the estimate. Few instances
    fit an odd number of channels, so those problems draw more. All get one signature, which serves
    every problem."""
    drawn = {
        instance.fitted(PROBLEMS[0])
        for i, problem in enumerate(PROBLEMS)
        for instance in Space(problem, arch=target, family="dl").sample(
            20 if problem.C % 2 else 10, seed * len(PROBLEMS) + i
        )
    }
    return random.Random(seed).sample(sorted(drawn, key=lambda each: each.values), len(drawn))


def record(executor: LocalExecutor, instances: list[Instance], table: Table, file: Path) -> None:
    fastest = {p: min(filter(None, table.times(p).values()), default=inf) for p in table.problems}

    def measure(instance: Instance, build: Build | Failure, problem: Problem) -> Measurement | None:
        if not is_legal(instance, executor.device.target, problem):
            return None
        plan = build if isinstance(build, Failure) else executor.plan(build, problem)
        if isinstance(plan, Failure):
            return Measurement.failed(instance, plan)
        result = executor.measure(plan, GIVE_UP_FACTOR * fastest[problem])
        fastest[problem] = min(fastest[problem], result.time_ms or inf)
        return result

    def run(batch: list[Instance]) -> list[Row]:
        return [
            Row.of(instance, [measure(instance, build, problem) for problem in table.problems])
            for instance, build in zip(batch, executor.build(batch, draft=True), strict=True)
        ]

    done = {row.instance for row in table.rows}
    left = [instance for instance in instances if instance not in done]
    batches = [left[at : at + BATCH] for at in range(0, len(left), BATCH)]
    with executor.processes.pool(load_settings().compilers) as pool:
        list(pool.map(executor.reference, table.problems))
        for finished in as_completed([pool.submit(run, batch) for batch in batches]):
            table.rows.extend(finished.result())
            table.write(file)
            print(f"{len(table.rows)} of {len(instances)} instances", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--arch", type=find_target, default="gfx1030")
    parser.add_argument("--backend", default="rocm", choices=["rocm", "cuda"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with LocalExecutor.open(options.arch, options.backend) as executor:
        if not executor.device.is_timed:
            parser.error("it needs a GPU")
        table = Table(executor.environment, executor.device.chip, PROBLEMS, [])
        if options.table.exists():
            table = Table.read(options.table)
        if table.environment != executor.environment:
            parser.error(f"the table was recorded elsewhere: {table.environment}")
        record(executor, draw(options.arch, options.seed), table, options.table)


if __name__ == "__main__":
    main()
