"""AMD's published tuning results, as problems with the instances that competed for each.

The folder has MIOpen's results as `miopen_*_conv_*.csv.gz`, and AITER's as `aiter_*.csv.gz`.
Every row is a winner, with the columns gfx, compute_units, op, dtype, instance, time_us and
above_peak. A convolution also has G, N, C, K, input, filter, pads, strides, dilations, KBatch and
includes_transposes; a GEMM has batch, M, N, K and split_k_log2. Where a source has a history,
in_head or where marks its current rows, and miopen_version or file names a row's origin.
`CREDIT` names the sources.
"""

import csv
import gzip
import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from math import ceil, prod, sqrt
from pathlib import Path
from typing import Any

from cktune.codegen.aiter.lines import lines_named
from cktune.codegen.parse.type_strings import find_type_strings
from cktune.hip.settings import load_settings
from cktune.hip.toolchain.download import CK
from cktune.hip.toolchain.stock import aiter_table, stock_instances
from cktune.solver import (
    Conv,
    Family,
    InputError,
    Instance,
    Problem,
    Target,
    find_target,
    read_problem,
)
from cktune.solver.consumers.aiter import module_for
from cktune.solver.engine.checking import is_legal
from cktune.solver.model.parameter import Values
from cktune.solver.ops import find_families

CREDIT = [
    "Fitted by benchmarks/estimate.py to results that Advanced Micro Devices, Inc. has published "
    "under the MIT licence. The results themselves are not part of cktune.",
    "MIOpen's system find-db and perf-db: github.com/ROCm/MIOpen at 6c8809de. "
    "Copyright (c) 2017 - 2024 Advanced Micro Devices, Inc.",
    "MIOpen's user databases: github.com/AMD-AGI/diffusion-models-inference up to fddde631. "
    "Copyright (c) 2026 Advanced Micro Devices, Inc.",
    "AITER's tuned GEMMs: github.com/ROCm/aiter up to e4048607. "
    "Copyright (c) Advanced Micro Devices, Inc.",
]
Row = dict[str, str]
PRODUCTS = {("gfx942", "304"): "MI300X", ("gfx942", "80"): "MI308X", ("gfx950", "256"): "MI355X"}
_CONV_FAMILIES = ("xdl", "xdl-v3", "xdl-large", "xdl-two-stage")
GEMMS = {
    "a8w8_blockscale": "scale=block",
    "a8w8_blockscale_bpreshuffle": "scale=block preshuffle=1",
    "a8w8_bpreshuffle": "scale=rowwise preshuffle=1",
    "a8w8_rowwise": "scale=rowwise",
    "a8w8_batched_rowwise": "scale=rowwise",
    "bf16_batched": "",
}


@dataclass(frozen=True)
class Winner:
    """One row of a file."""

    time_us: float
    source: str  # the version of MIOpen, or AITER's file
    is_current: bool  # whether its source still has the row
    tile: tuple[int, int]
    instances: set[Instance]  # the candidates that the row may mean; none if cktune lacks it


@dataclass(frozen=True)
class Contest:
    """A problem on a GPU, with a winner for each time that it was tuned."""

    kind: str  # AITER's op, or the direction of a convolution and how it was timed
    target: Target
    problem: Problem  # as CK ran it: a convolution has its channels last
    has_transposes: bool  # whether the times include MIOpen's
    weight: float  # how many of the file's problems this one stands for
    trust: float  # its weight in the fit
    candidates: list[Instance]
    winners: list[Winner]

    @property
    def group(self) -> str:
        """The (N, K) of the GEMM, and for a backward convolution that of the forward one."""
        p = self.problem
        return str((p.K, p.C * prod(p.filter)) if isinstance(p, Conv) else p.gemm[1:])


def contests(folder: Path) -> Iterator[Contest]:
    for file in sorted(folder.glob("*.csv.gz")):
        groups: dict[Any, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        with gzip.open(file, "rt") as text:
            for row in csv.DictReader(text):
                if (row["gfx"], row["compute_units"]) in PRODUCTS and row["above_peak"] == "0":
                    shape = map(row.get, ("C", "K", "filter") if "C" in row else ("N", "K"))
                    is_rare = "TwoStage" in row["instance"]  # and so is drawn apart
                    key = _kind(row), row["gfx"], row["compute_units"], *shape, *[True] * is_rare
                    groups[key][_problem(row)].append(row)
        for key, problems in groups.items():
            drawn, trust = _sampling(key[0], file)
            count = min(ceil(drawn * sqrt(len(problems))), len(problems))
            for rows in random.Random(str(key)).sample([*problems.values()], count):
                if contest := _contest(rows, len(problems) / count, trust):
                    yield contest


def _sampling(kind: str, file: Path) -> tuple[float, float]:
    """Problems with one (N, K) differ little. Of n such problems, the first number x the root of n
    are drawn. The second is their weight in the fit."""
    if "channels last" in kind or "batched" in kind:
        return 12, 2
    if "system" in file.name:  # two databases that are only assumed to belong together
        return 0.12, 0.15
    return (12, 1) if "conv" in kind else (6, 1) if kind == "a8w8_blockscale" else (3, 1)


def _kind(row: Row) -> str:
    timed = {"0": ", channels last", "1": ", with transposes"}
    return row["op"] + timed.get(row.get("includes_transposes", ""), "")


def _problem(row: Row) -> str:
    if "C" in row:
        return (
            "{op} {dtype} G={G} N={N} C={C} K={K} input={input} filter={filter} pad={pads} "
            "stride={strides} dilation={dilations}".format(**row)
        )
    dtype = {"8bit": "fp8"}.get(row["dtype"], row["dtype"])
    return (
        f"gemm {dtype} M={row['M']} N={row['N']} K={row['K']} layout=rcr batch={row['batch']} "
        f"out=bf16 {GEMMS[row['op']]}"
    )


def _contest(rows: list[Row], weight: float, trust: float) -> Contest | None:
    """None where every winner is of another device op, or no candidate supports the problem."""
    target = find_target(PRODUCTS[rows[0]["gfx"], rows[0]["compute_units"]])
    tried: dict[Instance, None] = {}
    winners = []
    for row in rows:
        with suppress(InputError):
            problem = read_problem(_problem(row))
            tile, own, won = _conv(problem, row) if "C" in row else _gemm(problem, row)
            tried |= dict.fromkeys(own)
            is_current = row.get("in_head") != "0" and row.get("where", "head") == "head"
            source = row.get("miopen_version") or row.get("file", "")
            winners.append(Winner(float(row["time_us"]), source, is_current, tile, won))
    if not (legal := [each for each in tried if is_legal(each, target, problem)]):
        return None
    facts = _kind(rows[0]), target, problem, rows[0].get("includes_transposes") == "1"
    return Contest(*facts, weight, trust, legal, winners)


_Read = tuple[tuple[int, int], list[Instance], set[Instance]]  # the tile, the tried and the winners


def _conv(problem: Problem, row: Row) -> _Read:
    if problem.op == "conv-bwd-weight" and not row["KBatch"]:
        raise InputError("the row does not say how K was split")
    family, pins = _named(row["instance"])
    pins = pins | ({"KBatch": int(row["KBatch"] or 1)} if "KBatch" in family.by_name else {})
    tried = [each for each in _stock(problem) if row["KBatch"] or each.split == 1]
    won = {x for x in tried if x.family is family and pins.items() <= x.params.items()}
    return (pins["MPerBlock"], pins["NPerBlock"]), tried, won


@cache
def _named(winner: str) -> tuple[Family, Values]:
    # Older versions of CK print no number of merged groups.
    found = [name for text in (winner, winner[:-1] + ", 1>") for _, name in find_type_strings(text)]
    if not found or (family := found[0].families[0]).name not in _CONV_FAMILIES:
        raise InputError("the fit leaves this device op out")
    return family, found[0].pins(family)


@lru_cache(maxsize=1)
def _stock(problem: Problem) -> list[Instance]:
    """What `solve --stock` draws from, with every split of K, as MIOpen tries them."""
    settings = load_settings()
    ck = settings.ck or CK.install(settings.cache)
    families = (each for each in find_families(problem.op, None) if each.name in _CONV_FAMILIES)
    return [each for family in families for each in stock_instances(ck, family, problem)]


def _gemm(problem: Problem, row: Row) -> _Read:
    module = module_for(problem)
    if not (named := lines_named(row["instance"])):
        raise InputError("the model lacks the device op")
    tried = {
        x.kernel: module.fitted(x.instance(), problem) for x in aiter_table(module).lines.values()
    }
    # The preshuffled ops ignore a split. In the others, a split winner's time is of another kernel.
    is_split = row["split_k_log2"] != "0" and "preshuffle" not in row["op"]
    won = {tried[x.kernel] for x in named if x.kernel in tried and not is_split}
    return named[0].instance().tile[:2], [*tried.values()], won
