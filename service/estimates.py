"""The estimate as replies state it. No key of an estimate is ever the key of a measured time."""

from collections.abc import Iterable, Mapping, Sequence
from math import floor, log10
from typing import Any, NamedTuple

from cktune.solver import Instance, Problem, Target

KEYS = ("cost", "estimate_us", "estimate_error", "estimate_results")
Fields = dict[str, Any]


def estimate_fields(
    instances: Sequence[Instance], problem: Problem, target: Target, *, is_nominal: bool = False
) -> list[Fields]:
    """Each `cost` is relative to the first instance's. A nominal problem has no time."""
    found = [each.estimate(problem, target) for each in instances]
    return [
        {
            "cost": each.cost / found[0].cost,
            "estimate_us": None if is_nominal else each.us and _rounded(each.us),
            "estimate_error": None if is_nominal else each.error,
            "estimate_results": 0,
        }
        for each in found
    ]


class Correction(NamedTuple):
    """What the times in a store say about the estimate of one problem."""

    factor: float = 1
    spread: float = 0  # the median share by which those times still stray from their estimates
    results: int = 0

    def applied(self, fields: Fields) -> Fields:
        if not (self.results and fields.get("estimate_us")):
            return fields
        return fields | {
            "estimate_us": _rounded(fields["estimate_us"] * self.factor),
            "estimate_error": max(fields["estimate_error"], round(self.spread, 2)),
            "estimate_results": self.results,
        }


def estimate_cell(fields: Mapping[str, Any]) -> str:
    return f"~{us:,.{max(2 - floor(log10(us)), 0)}f}" if (us := fields.get("estimate_us")) else ""


def estimate_note(shown: Iterable[Mapping[str, Any]]) -> str:
    """Empty if none of the `shown` instances has an estimated time."""
    timed = [each for each in shown if each.get("estimate_us")]
    if not timed:
        return ""
    count = timed[0]["estimate_results"]
    own = f", corrected by {count} stored result{'s' * (count > 1)}" if count else ""
    error = max(each["estimate_error"] for each in timed)
    return f"estimate_us is an estimate{own}, not a measurement. It is typically {error:.0%} off."


def _rounded(us: float) -> float:
    return float(f"{us:.4g}")
