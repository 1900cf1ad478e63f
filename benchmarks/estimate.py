"""Fit the cost estimate to AMD's published results, and score it on what each fit did not see.

    pip install jax scipy
    python benchmarks/estimate.py FOLDER [--write] [--tiles] [--cache FILE]
    python benchmarks/estimate.py FOLDER --product 30

The results are split into folds by the GEMM's (N, K), and each fold is scored by a fit to the
others. Choose terms and settings with --choosing, which neither fits nor scores the test fold.
`amd_results.py` describes the folder.
"""

import argparse
import json
import pickle
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import estimate_scores as scores
import numpy as np
from amd_results import CREDIT, contests
from contest_table import FOLDS, TEST_FOLD, Table, tables
from fitting import UNFITTED, Fitted, Fitter, microseconds

from cktune.solver.model import calibration

FEWEST_FITTED = 300  # rows
WITHOUT_RESIDUAL = ("conv-fwd", "gemm")  # where a residual ranks unseen shapes no better


def held_out_times(table: Table, fitter: Fitter, folds: set[int]) -> Any:
    times = np.ones(len(table.entries["tile"]))
    for fold in folds:
        own = table.by_entry("fold") == fold
        fitted = fitter.fit(np.isin(table.by_row("fold"), [*folds - {fold}]))
        times[own] = microseconds(table, fitted)[own]
    return times


def write(architectures: dict[str, Any]) -> None:
    text = json.dumps({"credit": CREDIT, "architectures": architectures}, indent=1)
    rows = re.sub(r"\[([-+.,e\d\s]+)\]", lambda found: f"[{' '.join(found[1].split())}]", text)
    calibration.FILE.write_text(rows + "\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="replace the package's constants")
    mode.add_argument("--choosing", action="store_true", help="leave the test fold out")
    mode.add_argument("--product", type=int, metavar="ROWS", help="compare with `cktune solve`")
    parser.add_argument("--tiles", action="store_true", help="also leave whole tiles out")
    parser.add_argument("--cache", type=Path, help="keep the terms; delete it if they change")
    options = parser.parse_args()
    if options.cache and options.cache.exists():
        by_kind = pickle.loads(options.cache.read_bytes())
    elif not (by_kind := tables(contests(options.folder))):
        parser.error(f"{options.folder} has no results")
    elif options.cache:
        options.cache.write_bytes(pickle.dumps(by_kind))
    folds = set(range(FOLDS)) - ({TEST_FOLD} if options.choosing else set())
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for (arch, kind), table in sorted(by_kind.items()):
        rows = np.isin(table.by_row("fold"), [*folds])
        print(f"{arch} {kind}: {rows.sum()} rows")
        if rows.sum() < FEWEST_FITTED:
            print("  too few to fit")
            continue
        if options.product:
            shipped = Fitted.of(calibration.CALIBRATIONS[arch, kind])
            scores.print_product(table, microseconds(table, shipped), options.product)
            continue
        fitter = Fitter(table, has_residual=kind not in WITHOUT_RESIDUAL)
        held_out, fitted = held_out_times(table, fitter, folds), fitter.fit(rows)
        scores.print_scores(table, rows, microseconds(table, UNFITTED), held_out)
        if options.tiles:
            scores.print_tiles_left_out(table, rows, fitter, fitted)
        found[arch][kind] = {"errors": scores.typical_errors(table, held_out)} | fitted.to_json()
    if options.write:
        write(found)


if __name__ == "__main__":
    main()
