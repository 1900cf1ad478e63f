"""The scores that `estimate.py` prints. A cell has the share of rows whose winning tile ranks
first, the share within the first five tiles, and the median error of the winner's time."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from contest_table import TEST_FOLD, Table
from fitting import Fitted, Fitter, microseconds

from cktune.service.store.corrections import from_ratios

FEWEST_SHOWN = 20  # rows
TILES_LEFT_OUT = 3
OWN_RESULTS = 20  # in a team's store
_COMPARED = ("conv-fwd, channels last", "conv-fwd, with transposes", "a8w8_blockscale")


def ratios(table: Table, times: Any) -> Any:
    """The winner's estimate over its time; infinite where cktune lacks the winner."""
    return table.of_winners(times) / table.rows["time_us"]


def median(values: Any, weights: Any) -> float:
    if not (known := np.isfinite(values)).any():
        return np.nan
    return float(np.quantile(values[known], 0.5, weights=weights[known], method="inverted_cdf"))


def _sets(table: Table, rows: Any) -> Iterator[tuple[str, str, Any]]:
    products, kinds = table.by_row("product"), table.by_row("kind")
    for (product, kind), count in sorted(Counter(zip(products, kinds, strict=True)).items()):
        if count >= FEWEST_SHOWN:
            yield product, kind, rows & (products == product) & (kinds == kind)


def print_scores(table: Table, rows: Any, unfitted: Any, held_out: Any) -> None:
    weights, group = (
        table.by_row("weight"),
        np.unique(table.by_row("group"), return_inverse=True)[1],
    )
    before, after = ((table.places(x), abs(ratios(table, x) - 1)) for x in (unfitted, held_out))
    for product, kind, own in _sets(table, rows):
        plain = weights * own
        views = {
            "data sheets": (before, plain),
            "held out": (after, plain),
            "the test fold": (after, plain * (table.by_row("fold") == TEST_FOLD)),
            "each (N, K) once": (after, plain / np.maximum(np.bincount(group, plain), 1)[group]),
            "current rows": (after, plain * table.rows["is_current"]),
        }
        print(f"  {product} {kind}: {own.sum()} rows, {len(set(group[own]))} pairs of (N, K)")
        for name, ((places, errors), shares) in views.items():
            if shares.any():
                first, five = (np.average(places < n, weights=shares) for n in (1, 5))
                print(f"    {name:17}{first:6.1%} / {five:6.1%}, {median(errors, shares):5.1%}")
        _print_repeats(table, own)
        _print_correction(table, own, held_out)
    if not table.entries["is_calibrated"].all():
        others = np.where(table.entries["is_calibrated"], np.inf, held_out)
        errors = np.where(rows, abs(ratios(table, others) - 1), np.inf)
        leads = (table.of_firsts(others) == table.of_firsts(held_out))[table.rows["contest"]]
        first, won = (np.average(x, weights=weights * rows) for x in (leads, np.isfinite(errors)))
        error = median(errors, weights)
        print(f"  kernels with no estimate_us: first {first:.1%}, win {won:.1%}, error {error:.0%}")


def _print_repeats(table: Table, rows: Any) -> None:
    """How well one tuning of a problem foretells another."""
    contest, weights = table.rows["contest"], table.by_row("weight") * rows
    same = np.unique(10**7 * contest + table.rows["tile"], return_inverse=True)[1]
    others, agreeing = np.bincount(contest)[contest] - 1, np.bincount(same)[same] - 1
    if (repeated := rows & (others > 0)).sum() >= FEWEST_SHOWN:
        share = np.average((agreeing / np.maximum(others, 1))[repeated], weights=weights[repeated])
        print(f"    two tunings of a problem name one tile in {share:.1%} of {repeated.sum()} rows")


def _print_correction(table: Table, rows: Any, held_out: Any) -> None:
    """A team is one source of rows. Its store has some of its problems, and it asks for others."""
    logs, rng, found = -np.log(ratios(table, held_out)), np.random.default_rng(0), []
    problems, contest = table.by_row("problem"), table.rows["contest"]
    for source in np.unique(table.rows["source"][rows]):
        own = np.flatnonzero(rows & (table.rows["source"] == source) & np.isfinite(logs))
        own = own[np.unique(contest[own], return_index=True)[1]]
        for _ in range(len(own) // (2 * OWN_RESULTS)):
            stored, asked = np.split(rng.choice(own, 2 * OWN_RESULTS, replace=False), 2)
            known = {problems[each]: logs[each] for each in stored}
            found += ((logs[x], np.log(from_ratios(known, problems[x]).factor)) for x in asked)
    if found:
        missed, corrections = np.transpose(found)
        plain, corrected = (np.median(abs(np.expm1(x - missed))) for x in (0, corrections))
        print(f"    {OWN_RESULTS} own results take the error from {plain:.1%} to {corrected:.1%}")


def print_tiles_left_out(table: Table, rows: Any, fitter: Fitter, fitted: Fitted) -> None:
    """Each of the commonest winning tiles in turn is neither a winner nor a loser in a fit."""
    winners, trust, seen = table.rows["tile"], table.by_row("trust"), microseconds(table, fitted)
    for tile, _ in Counter(winners[rows]).most_common(TILES_LEFT_OUT):
        own, cells = rows & (winners == tile), []
        for side, times in (
            ("in the fit", seen),
            ("left out", microseconds(table, fitter.fit(rows, tile))),
        ):
            least = table.of_firsts(np.where(table.entries["tile"] == tile, times, np.inf))
            first = (least == table.of_firsts(times))[table.rows["contest"]][rows].mean()
            ratio = median(ratios(table, times)[own], trust[own])
            cells.append(f"{side}: first {first:3.0%}, estimate / time {ratio:.2f}")
        print(f"  {tile // 1000}x{tile % 1000} wins {own[rows].mean():3.0%};", "; ".join(cells))


def typical_errors(table: Table, held_out: Any) -> dict[str, float]:
    """Each drawn row counts once, so that the few shapes with thousands of rows do not decide.
    Where the rows are too few to be typical, the 90th percentile stands in for the median."""
    errors = abs(ratios(table, held_out) - 1)
    errors, classes = errors[np.isfinite(errors)], table.by_row("class")[np.isfinite(errors)]
    return {
        str(name): round(
            float(np.quantile(errors[classes == name], 0.5 if count > 100 else 0.9)), 2
        )
        for name, count in sorted(Counter(classes).items())
        if count >= FEWEST_SHOWN
    }


def print_product(table: Table, times: Any, count: int) -> None:
    """Whether `cktune solve --stock` has the tiles' order and times of the arrays that are scored.
    A problem with transposes is asked for as CK ran it, and only its order is compared."""
    tile_contest, of_entry, _ = table.tiles
    tiles = table.entries["tile"][np.unique(of_entry, return_index=True)[1]]
    times = table.of_tiles(times)
    for product, kind, rows in _sets(table, True):
        if kind not in _COMPARED:
            continue
        alike, worst = 0, 0.0
        drawn = np.random.default_rng(0).permutation(np.unique(table.rows["contest"][rows]))[:count]
        for contest in drawn:
            own = tile_contest == contest
            expected = dict(zip(tiles[own], times[own], strict=True))
            listed = _solved(str(table.contests["problem"][contest]), product)
            in_order = np.array([expected.get(tile, np.nan) for tile in listed])
            alike += listed.keys() == expected.keys() and (np.diff(np.log(in_order)) > -1e-5).all()
            if not table.contests["has_transposes"][contest]:
                worst = np.max([worst, *abs([*listed.values()] / in_order - 1)])
        print(f"  {product} {kind}: {alike} of {len(drawn)} in order, times within {worst:.2%}")


def _solved(problem: str, product: str) -> dict[int, float]:
    """Each tile's first `estimate_us`, in the order of the listing."""
    with TemporaryDirectory() as empty:
        command = [Path(sys.executable).with_name("cktune"), "solve", problem, "--arch", product]
        options = ["--stock", "--json", "--limit", "1000", "--db", f"{empty}/none.db"]
        lines = subprocess.run([*command, *options], capture_output=True, check=True).stdout
    listed: dict[int, float] = {}
    for each in map(json.loads, lines.splitlines()):
        if each["estimate_us"]:  # not DL, which neither MIOpen nor AITER tries
            tile = 1000 * each["params"]["MPerBlock"] + each["params"]["NPerBlock"]
            listed.setdefault(tile, each["estimate_us"])
    return listed
