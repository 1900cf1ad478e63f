"""How often does the cost estimate rank first the tile that won on a real AMD GPU?

    python benchmarks/estimate.py PERF_DB.udb.txt --arch MI300X

The file is a text perf-db of MIOpen's, which names the fastest of CK's shipped instances for each
problem. The estimate is not fitted to it. This scores the problems whose key has an odd checksum,
beside always guessing the tiles that won most often among the others.
"""

import argparse
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from cktune.hip.settings import load_settings
from cktune.hip.toolchain.find import find_toolchains
from cktune.hip.toolchain.stock import stock_instances
from cktune.solver import Instance, NotFoundError, Problem, Space, read_problem
from cktune.solver.engine.checking import is_legal
from cktune.solver.ops.conv.layouts import CHANNELS_LAST, layout_name

Tile = tuple[int, int]
FIRSTS = (1, 5, 10)


def winners(file: Path) -> tuple[dict[str, Tile], dict[str, Tile]]:
    """MPerBlock x NPerBlock by key: to count the commonest in, and held out."""
    halves: tuple[dict[str, Tile], dict[str, Tile]] = {}, {}
    pattern = r"^(\w+)=.*DeviceGroupedConvFwd\w+<\d+, (\d+), (\d+),"
    for key, m, n in re.findall(pattern, file.read_text(), re.M):
        halves[zlib.crc32(key.encode()) % 2][key] = int(m), int(n)
    return halves


def channels_last(key: str) -> Problem:
    """What CK ran. MIOpen transposes other layouts for it."""
    problem = read_problem(key)
    return replace(problem, layout=layout_name(CHANNELS_LAST, problem.ndim))


def first_tiles(instances: Iterable[Instance]) -> list[Tile]:
    tiles: dict[Tile, None] = {}
    for instance in islice(instances, 400):
        tiles[instance.tile[:2]] = None
        if len(tiles) == FIRSTS[-1]:
            break
    return list(tiles)


def shipped(ck: Path, space: Space) -> list[Instance]:
    found = (each for f in space.families for each in stock_instances(ck, f, space.problem))
    return sorted((i for i in found if is_legal(i, space.target, space.problem)), key=space.cost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--arch", default="MI300X")
    options = parser.parse_args()
    ck = next(find_toolchains(load_settings())).set_up().ck
    known, held_out = winners(options.file)
    commonest = [tile for tile, _ in Counter(known.values()).most_common()]
    hits: dict[str, Counter[int]] = {}
    for key, tile in held_out.items():
        try:
            space = Space(channels_last(key), arch=options.arch)
            own, stock = first_tiles(space.ranked()), first_tiles(shipped(ck, space))
        except NotFoundError:
            own = stock = []
        rankings = {
            "the estimate, over CK's shipped instances": stock,
            "the estimate, over all that `solve` proposes": own,
            "the commonest winners": commonest,
        }
        for name, tiles in rankings.items():
            hits.setdefault(name, Counter()).update(n for n in FIRSTS if tile in tiles[:n])
    print(f"{len(held_out)} problems; the winner's tile is among the first", *FIRSTS)
    for name, counts in hits.items():
        print(f"{name}:", *(f"{counts[n] / len(held_out):.1%}" for n in FIRSTS))


if __name__ == "__main__":
    main()
