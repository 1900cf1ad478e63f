"""Fit the cost estimate to AMD's published results, and score it on what each fit did not see.

    pip install autograd scipy
    python benchmarks/estimate.py FOLDER [--write] [--tiles] [--cache FILE]

The results are split into folds by the GEMM's (N, K), and each fold is scored by a fit to the
others. `amd_results.py` describes the folder.
"""

import argparse
import json
import pickle
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from amd_results import CREDIT, results
from fitting import FOLDS, Table, fit, tables

from cktune.solver.model import calibration
from cktune.solver.model.calibration import Constants

FEWEST_FITTED, FEWEST_SHOWN = 300, 20  # results
TILES_LEFT_OUT = 5


def places(table: Table, times: Any) -> Any:
    """For each result, how many tiles come before the winner's. A tie goes to the earlier row."""
    order = np.lexsort((times, table.row))
    rank = np.argsort(order)
    own = table.least(rank, table.tile == table.by_pair("tile"))
    before = np.unique((table.index * 10**7 + table.tile)[rank < own[table.index]])
    return np.bincount(before // 10**7, minlength=len(own))


def ratios(table: Table, times: Any) -> Any:
    """The winner's estimate over its time; infinite where cktune lacks the winner."""
    return table.least(times, table.won) / table.each("time_us")


def median(values: Any, weights: Any) -> float:
    known = np.isfinite(values)
    return float(np.quantile(values[known], 0.5, weights=weights[known], method="inverted_cdf"))


def held_out_times(table: Table) -> Any:
    times, fold = np.empty(len(table.row)), table.by_pair("fold")
    for each in range(FOLDS):
        times[fold == each] = table.where(fold == each).microseconds(fit(table.where(fold != each)))
    return times


def print_scores(table: Table, held_out: Any) -> None:
    kinds, products, weights = map(table.each, ("kind", "product", "weight"))
    sides = {"unfitted": table.microseconds(Constants()), "held out": held_out}
    scores = {x: (places(table, t), abs(ratios(table, t) - 1)) for x, t in sides.items()}
    for (kind, product), count in sorted(Counter(zip(kinds, products, strict=True)).items()):
        own = (kinds == kind) & (products == product)
        cells = (
            f"{side} {np.average(place[own] < 1, weights=weights[own]):5.1%} /"
            f" {np.average(place[own] < 5, weights=weights[own]):6.1%},"
            f" error {median(error[own], weights[own]):5.1%}"
            for side, (place, error) in scores.items()
        )
        if count >= FEWEST_SHOWN:
            print(f"{product} {kind:33}{count:5} rows:", "; ".join(cells), flush=True)


def print_tiles_left_out(table: Table, fitted: Constants) -> None:
    """Each of the commonest winning tiles in turn is neither a winner nor a loser in a fit."""
    winners, trust = table.each("tile"), table.each("trust")
    for tile, _ in Counter(winners).most_common(TILES_LEFT_OUT):
        blind = fit(table.where((table.tile != tile) & (table.by_pair("tile") != tile)))
        own, cells = winners == tile, []
        for side, constants in (("in the fit", fitted), ("left out", blind)):
            times = table.microseconds(constants)
            first = table.least(times, table.tile == tile) == table.least(times)
            ratio = median(ratios(table, times)[own], trust[own])
            cells.append(f"{side}: first {first.mean():3.0%}, estimate / time {ratio:.2f}")
        print(f"  {tile // 1000}x{tile % 1000} wins {own.mean():3.0%};", "; ".join(cells))


def typical_errors(table: Table, held_out: Any) -> dict[str, float]:
    """Each drawn row counts once, so that the few shapes with thousands of rows do not decide.
    Where the rows are too few to be typical, the 90th percentile stands in for the median."""
    errors = abs(ratios(table, held_out) - 1)
    errors, classes = errors[np.isfinite(errors)], table.each("class")[np.isfinite(errors)]
    return {
        str(name): round(
            float(np.quantile(errors[classes == name], 0.5 if count > 100 else 0.9)), 2
        )
        for name, count in sorted(Counter(classes).items())
        if count >= FEWEST_SHOWN
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the package's constants")
    parser.add_argument("--tiles", action="store_true", help="also leave whole tiles out")
    parser.add_argument("--cache", type=Path, help="keep the terms; delete it if they change")
    options = parser.parse_args()
    if options.cache and options.cache.exists():
        by_kind = pickle.loads(options.cache.read_bytes())
    elif not (by_kind := tables(results(options.folder))):
        parser.error(f"{options.folder} has no results")
    elif options.cache:
        options.cache.write_bytes(pickle.dumps(by_kind))
    print("The winner's tile is first / among the first 5, and the median error of its time.")
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for (arch, kind), table in sorted(by_kind.items()):
        if len(table.starts) < FEWEST_FITTED:
            print(f"{arch} {kind}: {len(table.starts)} rows are too few")
            continue
        held_out, fitted = held_out_times(table), fit(table)
        print_scores(table, held_out)
        if options.tiles:
            print_tiles_left_out(table, fitted)
        errors = typical_errors(table, held_out)
        found[arch][kind] = {"errors": errors, "constants": fitted._asdict()}
    if options.write:
        text = json.dumps({"credit": CREDIT, "architectures": found}, indent=1)
        calibration.FILE.write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    main()
