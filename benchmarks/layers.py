"""Which layers of real networks get an instance: ResNet-50's, and those of any given logs."""

import argparse
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

from cktune.solver import NotFoundError, Problem, Space, read_problem
from cktune.solver.readers.given import Given
from cktune.solver.readers.workload import read_workload


def resnet50() -> Iterator[str]:
    """torchvision's, in which a block's 3x3 convolution has the stride."""
    yield "C=3 K=64 input=224x224 filter=7 pad=3 stride=2"
    channels, size = 64, 56
    for width, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
        before, after = (f"input={n}x{n}" for n in (size, size // stride))
        yield f"C={channels} K={width} {before} filter=1"
        yield f"C={width} K={width} {before} filter=3 pad=1 stride={stride}"
        yield f"C={channels} K={4 * width} {before} filter=1 stride={stride}"
        yield f"C={width} K={4 * width} {after} filter=1"
        yield f"C={4 * width} K={width} {after} filter=1"
        yield f"C={width} K={width} {after} filter=3 pad=1"
        channels, size = 4 * width, size // stride


def report(title: str, problems: Iterable[Problem], arch: str) -> None:
    served, causes, distinct = 0, Counter[str](), dict.fromkeys(problems)
    for problem in distinct:
        try:
            Space(problem, arch=arch)  # raises unless it holds a legal instance
            served += 1
        except NotFoundError as error:
            causes[re.sub(r"\d[\d,]{4,}", "N", " ".join(str(error).split("\n")[:2]))] += 1
    print(f"{title}: {served} of {len(distinct)} get an instance ({served / len(distinct):.1%})")
    for cause, count in causes.most_common():
        print(f"  {count} x {cause}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path, help="such as a find-db of MIOpen")
    parser.add_argument("--arch", default="gfx942")
    parser.add_argument("--batch", type=int, default=256, help="ResNet-50's")
    options = parser.parse_args()
    ops, types = ("conv-fwd", "conv-bwd-data", "conv-bwd-weight"), ("fp16", "bf16")
    texts = (
        f"{op} {dtype} N={options.batch} {layer} layout={layout}"
        for op, dtype, layout, layer in product(ops, types, ("NCHW", "NHWC"), resnet50())
    )
    report("ResNet-50", map(read_problem, texts), options.arch)
    for log, layout in product(options.logs, (None, "NHWC")):
        with log.open(encoding="utf-8") as file:
            workload = read_workload(file, Given(layout=layout))
        title = f"{log.name}, {f'with --layout {layout}' if layout else 'as logged'}"
        report(title, (layer.problem for layer in workload.layers), options.arch)
        print(*(f"  not read, {each}\n" for each in workload.refusals), sep="", end="")


if __name__ == "__main__":
    main()
