"""AMD's published tuning results, as problems with the instances that competed for each.

The folder has MIOpen's results as `miopen_*_conv_*.csv.gz`, AITER's as `aiter_*.csv.gz`, and the
parameters of AITER's instances as `aiter_candidates.csv` and `aiter_instances.csv`.
Every row is a winner, with the columns gfx, compute_units, op, dtype, instance, time_us and
above_peak. A convolution also has G, N, C, K, input, filter, pads, strides, dilations, KBatch and
includes_transposes; a GEMM has batch, M, N, K and split_k_log2. `CREDIT` names the sources.
"""

import csv
import gzip
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import ceil, prod, sqrt
from pathlib import Path

from cktune.codegen.parse.type_strings import find_type_strings
from cktune.hip.toolchain.stock import installed_rows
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
from cktune.solver.engine.checking import is_legal
from cktune.solver.ops import BY_DEVICE_OP, find_families
from cktune.solver.ops.gemm.d_tensors import VECTORS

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
_CONV_FAMILIES = ("xdl", "xdl-v3", "xdl-large")
GEMMS = {
    "a8w8_blockscale": "scale=block",
    "a8w8_blockscale_bpreshuffle": "scale=block preshuffle=1",
    "a8w8_bpreshuffle": "scale=rowwise preshuffle=1",
    "a8w8_rowwise": "scale=rowwise",
    "a8w8_batched_rowwise": "scale=rowwise",
    "bf16_batched": "",
}


@dataclass(frozen=True)
class Result:
    kind: str  # AITER's op, or the direction of a convolution and how it was timed
    target: Target
    problem: Problem  # as CK ran it: a convolution has its channels last
    has_transposes: bool  # whether the time includes MIOpen's
    time_us: float
    weight: float  # how many of the file's rows this one stands for
    trust: float  # its weight in the fit
    tile: tuple[int, int]  # the winner's
    candidates: list[Instance]
    winners: list[bool]  # the candidates that the row may mean; none if cktune lacks the winner

    @property
    def group(self) -> str:
        """The (N, K) of the GEMM, and for a backward convolution that of the forward one."""
        p = self.problem
        return str((p.K, p.C * prod(p.filter)) if isinstance(p, Conv) else p.gemm[1:])


def results(folder: Path) -> Iterator[Result]:
    for file in sorted(folder.glob("*.csv.gz")):
        groups = defaultdict(list)
        with gzip.open(file, "rt") as text:
            for row in csv.DictReader(text):
                if (row["gfx"], row["compute_units"]) in PRODUCTS and row["above_peak"] == "0":
                    shape = map(row.get, ("C", "K", "filter") if "C" in row else ("N", "K"))
                    groups[_kind(row), row["gfx"], row["compute_units"], *shape].append(row)
        for key, rows in groups.items():
            kind, rng = str(key[0]), random.Random(str(key))
            drawn, trust = _sampling(kind, file)
            count = min(ceil(drawn * sqrt(len(rows))), len(rows))
            for row in rng.sample(rows, count):
                if result := _result(folder, row, len(rows) / count, trust):
                    yield result


def _sampling(kind: str, file: Path) -> tuple[float, float]:
    """Rows with one (N, K) differ little. Of n such rows, the first number x the root of n are
    drawn. The second is their weight in the fit."""
    if "channels last" in kind or "batched" in kind:
        return 6, 2
    if "system" in file.name:  # two databases that are only assumed to belong together
        return 0.12, 0.25
    return {"a8w8_blockscale": (4, 2), "conv-fwd, with transposes": (2.5, 1)}.get(kind, (1.5, 1))


def _kind(row: Row) -> str:
    timed = {"0": ", channels last", "1": ", with transposes"}
    return row["op"] + timed.get(row.get("includes_transposes", ""), "")


def _result(folder: Path, row: Row, weight: float, trust: float) -> Result | None:
    """None where the winner is of another device op, or no candidate supports the problem."""
    target = find_target(PRODUCTS[row["gfx"], row["compute_units"]])
    try:
        problem, tile, tried, won = _conv(row) if "C" in row else _gemm(folder, row)
    except InputError:
        return None
    fitted = {each.fitted(problem): each in won for each in dict.fromkeys((*tried, *won))}
    legal = [each for each in fitted if is_legal(each, target, problem)]
    facts = _kind(row), target, problem, row.get("includes_transposes") == "1"
    winners = [fitted[each] for each in legal]
    return (
        Result(*facts, float(row["time_us"]), weight, trust, tile, legal, winners)
        if legal
        else None
    )


_Contest = tuple[Problem, tuple[int, int], list[Instance], set[Instance]]


def _conv(row: Row) -> _Contest:
    problem = read_problem(
        "{op} {dtype} G={G} N={N} C={C} K={K} input={input} filter={filter} pad={pads} "
        "stride={strides} dilation={dilations}".format(**row)
    )
    if problem.op == "conv-bwd-weight" and not row["KBatch"]:
        raise InputError("the row does not say how K was split")
    return problem, *_stock(
        problem.op, problem.signature.stock_table, row["instance"], row["KBatch"]
    )


@cache
def _stock(
    op: str, table: object, winner: str, split: str
) -> tuple[tuple[int, int], list[Instance], set[Instance]]:
    # Older versions of CK print no number of merged groups.
    found = [name for text in (winner, winner[:-1] + ", 1>") for _, name in find_type_strings(text)]
    if not found or found[0].families[0].name not in _CONV_FAMILIES:
        raise InputError("the fit leaves this device op out")
    pins = found[0].pins(family := found[0].families[0]) | ({"KBatch": int(split)} if split else {})
    tried = [
        each.with_params(KBatch=n) if n > 1 else each
        for own in find_families(op, None)
        if own.name in _CONV_FAMILIES
        for each in _rows(own)
        if each.signature.stock_table == table
        if all(value == 1 for name, value in each.params.items() if "MaxTranspose" in name)
        for n in (own.by_name["KBatch"].usual if split and "KBatch" in own.by_name else [1])
    ]
    won = {x for x in tried if x.family is family and pins.items() <= x.params.items()}
    return (pins["MPerBlock"], pins["NPerBlock"]), tried, won


def _rows(family: Family) -> tuple[Instance, ...]:
    if (rows := installed_rows(family)) is None:
        raise SystemExit("CK is not set up; run `cktune doctor`")
    return rows


def _gemm(folder: Path, row: Row) -> _Contest:
    dtype = {"8bit": "fp8"}.get(row["dtype"], row["dtype"])
    problem = read_problem(
        f"gemm {dtype} M={row['M']} N={row['N']} K={row['K']} layout=rcr batch={row['batch']} "
        f"out=bf16 {GEMMS[row['op']]}"
    )
    tried = _aiter(folder / "aiter_candidates.csv")[row["op"]]
    winner = (_aiter(folder / "aiter_instances.csv")[row["op"]] | tried).get(row["instance"])
    if winner is None:
        raise InputError("the model lacks the device op")
    # The preshuffled ops ignore a split. In the others, a split winner's time is of another kernel.
    is_split = row["split_k_log2"] != "0" and "preshuffle" not in row["op"]
    return problem, winner.tile[:2], [*tried.values()], set() if is_split else {winner}


@cache
def _aiter(file: Path) -> dict[str, dict[str, Instance]]:
    """By op and name."""
    found: dict[str, dict[str, Instance]] = defaultdict(dict)
    with file.open() as text:
        for row in csv.DictReader(text):
            if row["op"] in GEMMS and row["device_op"] in BY_DEVICE_OP:
                found[row["op"]][row["instance"]] = _aiter_instance(row)
    return found


def _aiter_instance(row: Row) -> Instance:
    family = BY_DEVICE_OP[row["device_op"]]
    values = {p.name: p.usual[0] for p in family.parameters}
    values |= {name: int(text) for name, text in row.items() if text and name in values}
    lengths = {x: tuple(map(int, row[f"{x}Cluster"].split("x"))) for x in "ABC"}
    for x, side in ("AM", "BN"):
        by_cluster = values["KPerBlock"] // lengths[x][0]
        k1 = int(row[f"{x}K1"] or (16 if x == "B" and "a8w8" in row["op"] else by_cluster))
        values[f"{x}BlockTransferThreadClusterLengths_{x}K0_{side}_{x}K1"] = lengths[x]
        values[f"{x}BlockTransferSrcScalarPerVector"] = values[f"{x}K1"] = k1
        values[f"{x}BlockTransferDstScalarPerVector_{x}K1"] = k1
        values[f"{x}BlockLdsExtra{side}"] = 0
    if not row["MXdlPerWave"]:  # the waves lie along N, as far as they fit
        across = min(values["BlockSize"] // 64, values["NPerBlock"] // values["NPerXDL"])
        down = values["BlockSize"] // 64 // across
        if values["MPerBlock"] >= 128 and across == 4:
            across = down = 2
        values["MXdlPerWave"] = values["MPerBlock"] // values["MPerXDL"] // down
        values["NXdlPerWave"] = values["NPerBlock"] // values["NPerXDL"] // across
    values[next(name for name in values if name.endswith("_NBlock_NPerBlock"))] = lengths["C"]
    values[VECTORS.name] = tuple(map(int, row["CScalarPerVector"].split("x")))
    values["BlkGemmPipeSched"] = row["Scheduler"].title()
    values["BlkGemmPipelineVer"] = row["PipelineVersion"]
    return Instance.of(family, family.short_form, values)
