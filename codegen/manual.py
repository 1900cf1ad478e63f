"""The reference pages, from the model: `python -m cktune.codegen.manual docs/families`."""

import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from cktune.codegen.cpp import instance_line, render
from cktune.solver import Family, Instance, Target, solve
from cktune.solver.hardware.matrix_cores import GENERATIONS, sizes
from cktune.solver.hardware.targets import TARGETS
from cktune.solver.model.rules import Kind
from cktune.solver.ops import FAMILIES

# What the drawings show: a tile that is small enough to see, and has several waves each way.
_EXAMPLE = {"MPerBlock": 64, "NPerBlock": 128}
_EXAMPLES = (  # a family takes the first whose parameters it has
    ("gfx942", _EXAMPLE | {"BlockSize": 256, "MPerXDL": 32, "MXdlPerWave": 1}),
    ("gfx1201", _EXAMPLE | {"BlockSize": 128, "MRepeat": 2}),
    ("gfx1030", _EXAMPLE | {"BlockSize": 128}),
    ("gfx942", {"tile_m": 64, "tile_n": 128, "warp_m": 2, "warp_n": 2, "warp_tile_m": 32}),
    ("gfx942", {"BlockSize": 256}),
)
_CORNER = 12, 20


def pages() -> dict[str, str]:
    """Every file's text, by its name."""
    index = render(
        "families.md.j2", families=FAMILIES, targets=TARGETS.values(), instructions=_instructions
    )
    return dict([("README.md", index), *(file for each in FAMILIES for file in _files(each))])


def _files(family: Family) -> Iterator[tuple[str, str]]:
    arch, pins = next(each for each in _EXAMPLES if each[1].keys() <= family.by_name.keys())
    (example,) = solve(arch=arch, op=family.op, family=family.name, pins=pins, limit=1)
    name, target = f"{family.op}-{family.name}", TARGETS[arch]
    threads = _threads(example, target)
    first_parts = {rule.name: rule for rule in reversed(family.rules)}
    rules = [rule for rule in family.rules if first_parts[rule.name] is rule]
    page = render(
        "family.md.j2",
        family=family,
        name=name,
        target=target,
        example=instance_line(example),
        corner=[row[: _CORNER[1]] for row in threads[: _CORNER[0]]],
        rules={kind.value: [rule for rule in rules if rule.kind is kind] for kind in Kind},
    )
    yield f"{name}.md", page
    waves = [[thread // target.wave for thread in row] for row in threads]
    drawing = render(
        "tile.svg.j2",
        tile=example.tile,
        count=max(map(max, waves)) + 1,
        waves=_rectangles(waves),
        first=[r for r in _rectangles([[t == 0 for t in row] for row in threads]) if r[0]],
    )
    yield f"{name}.svg", drawing


def _threads(instance: Instance, target: Target) -> list[list[int]]:
    thread_at, (m, n, _) = instance.family.thread_at, instance.tile
    return [[thread_at(instance.params, target, i, j) for j in range(n)] for i in range(m)]


def _rectangles(grid: list[list[int]]) -> list[tuple[int, int, int, int, int]]:
    """Each rectangle is a value, and the x, y, width and height of cells with that value."""
    found = []
    for row, rows in groupby(range(len(grid)), grid.__getitem__):
        ys = list(rows)
        for value, columns in groupby(range(len(row)), row.__getitem__):
            xs = list(columns)
            found.append((value, xs[0], ys[0], len(xs), len(ys)))
    return found


def _instructions(target: Target) -> str:
    kind = "MFMA" if target.wave == 64 else "WMMA"
    shapes = ", ".join(f"{m}x{n}" for m, n in sizes(target.matrix, "fp16"))
    return f"{kind} {shapes}: {' '.join(GENERATIONS[target.matrix])}" if target.matrix else "none"


if __name__ == "__main__":
    for file, text in pages().items():
        (Path(sys.argv[1]) / file).write_text(text, encoding="utf-8")
