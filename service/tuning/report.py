"""The result of a workload's job: for each layer, ours beside CK's and the user's."""

import shlex
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from math import floor, log10
from typing import Any

from cktune.codegen import instance_line
from cktune.codegen.formats.dispatch import dispatch_header
from cktune.hip.results import Environment, Measurement
from cktune.service.answer import Answer
from cktune.service.tuning.remarks import (
    build_remarks,
    error_remarks,
    evidence_remark,
    stock_remark,
)
from cktune.service.tuning.rows import Row
from cktune.solver import find_target
from cktune.solver.readers.workload import Layer, Refusal

SIDES = ("stock", "yours", "ours")


@dataclass(frozen=True)
class LayerResult:
    """The answer's `best` is what ships. With `--pick`, that may not be the layer's own winner."""

    layer: Layer
    answer: Answer
    yours: Measurement | None
    gained: bool | None  # over both CK's and the user's, beyond noise; None if that is not known

    @property
    def sides(self) -> dict[str, Measurement | None]:
        return dict(zip(SIDES, (self.answer.stock, self.yours, self.answer.best), strict=True))

    @property
    def note(self) -> str:
        return "nothing beat the baseline" if self.gained is False else ""

    def tile(self, side: str) -> str:
        """An instance in two words: its family and its tile."""
        result = self.sides[side]
        if result is None:
            return "-"
        return f"{result.instance.family.name} {'x'.join(map(str, result.instance.tile))}"

    def ms(self, side: str) -> float | None:
        result = self.sides[side]
        return result.time_ms if result else None

    def speedup(self, side: str) -> float | None:
        if side == "stock":
            return self.answer.speedup
        theirs, ours = self.ms(side), self.ms("ours")
        return theirs / ours if theirs and ours else None

    def tflops(self, side: str) -> float | None:
        result = self.sides[side]
        return self.answer.tflops(result) if result else None

    def gb_s(self, side: str) -> float | None:
        ms = self.ms(side)
        return self.layer.problem.gb_s(ms) if ms else None

    def to_json(self) -> dict[str, Any]:
        layer, answer = self.layer, self.answer
        return answer.to_json() | {
            "line": layer.line,
            "names": layer.names,
            "weight": layer.weight,
            "baseline": self.yours and replace(answer, best=self.yours).to_json()["best"],
            "baseline_speedup": self.speedup("yours"),
            "gb_s": self.gb_s("ours"),
            "gained": self.gained,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "LayerResult":
        answer = Answer.from_json(data)
        yours = data["baseline"] and Answer.from_json(data | {"best": data["baseline"]}).best
        layer = Layer(answer.problem, data["weight"], data["line"], tuple(data["names"]))
        return cls(layer, answer, yours, data["gained"])


@dataclass(frozen=True)
class Report:
    """It has no layers only if the job was interrupted before anything was verified."""

    layers: tuple[LayerResult, ...]
    refusals: tuple[Refusal, ...]
    interrupted: bool

    @property
    def environment(self) -> Environment:
        return self.layers[0].answer.environment

    @property
    def calls(self) -> int:
        return sum(each.layer.weight for each in self.layers)

    @cached_property
    def rows(self) -> dict[Row, int]:
        """Those that ship, numbered from 1."""
        rows = dict.fromkeys(Row.of(each.answer.best.instance) for each in self.layers)
        return {row: number for number, row in enumerate(rows, 1)}

    def row_number(self, result: LayerResult) -> int:
        return self.rows[Row.of(result.answer.best.instance)]

    @property
    def stock_open(self) -> int:
        return sum(each.answer.stock_open for each in self.layers)

    def has(self, side: str) -> bool:
        return any(each.sides[side] for each in self.layers)

    def total_ms(self, side: str) -> float | None:
        """Of all calls, if every layer has a time."""
        times = [each.layer.weight * ms for each in self.layers if (ms := each.ms(side))]
        return sum(times) if times and len(times) == len(self.layers) else None

    def speedup(self, side: str) -> float | None:
        """In total, over the layers where that side has a time. None if CK's best is not known."""
        if side == "stock" and self.stock_open:
            return None
        both = [each for each in self.layers if each.speedup(side)]
        theirs, ours = (
            sum(each.layer.weight * (each.ms(one) or 0) for each in both) for one in (side, "ours")
        )
        return theirs / ours if both else None

    def remarks(self) -> list[str]:
        remarks = [evidence_remark(self.layers[0].answer)]
        for side, whose in (
            ("stock", "CK's best shipped instance"),
            ("yours", "your best instance"),
        ):
            count = sum(each.sides[side] is not None for each in self.layers)
            where = f"the {count} of {len(self.layers)} layers that have one"
            if speedup := self.speedup(side):
                where = "each layer" if count == len(self.layers) else where
                remarks.append(f"In total, {speedup:.2f}x the speed of {whose} for {where}.")
        tried = sum(each.answer.stock_tried for each in self.layers)
        shipped = sum(each.answer.stock_shipped for each in self.layers)
        if not self.has("stock"):
            remarks.append("No layer has a shipped instance of CK's to compare with.")
        elif tried < shipped:
            remarks.append(stock_remark([each.answer for each in self.layers]))
        remarks += error_remarks([each.answer for each in self.layers])
        if level := [each.layer.label for each in self.layers if each.gained is False]:
            where = "any layer" if len(level) == len(self.layers) else "; ".join(level)
            remarks.append(f"Nothing beat the baseline on {where}.")
        remarks += build_remarks(self.layers[0].answer)
        if self.interrupted:
            remarks.append("The job was interrupted; this is the best that it had found.")
        return remarks

    def instance_lines(self) -> list[str]:
        answers = (each.answer for each in self.layers)
        return list(dict.fromkeys(instance_line(x.best.instance, x.basis) for x in answers))

    def header(self) -> str:
        environment = self.environment
        return dispatch_header(
            {each.layer: each.answer.best.instance for each in self.layers},
            find_target(environment.arch),
            evidence=self.layers[0].answer.basis,
            flags=shlex.split(environment.flags),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "layers": [each.to_json() for each in self.layers],
            "refusals": [asdict(refusal) for refusal in self.refusals],
            "interrupted": self.interrupted,
            "rows": list(map(str, self.rows)),
            "total_ms": {side: self.total_ms(side) for side in SIDES},
            "speedup": self.speedup("stock"),
            "header": self.header() if self.layers else None,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Report":
        return cls(
            tuple(map(LayerResult.from_json, data["layers"])),
            tuple(Refusal(**refusal) for refusal in data["refusals"]),
            data["interrupted"],
        )


def figure(value: float | None, ratio_sign: str = "") -> str:
    """Three digits or more, with no exponent; a ratio has two decimals."""
    if not value:
        return "-"
    decimals = 2 if ratio_sign else max(2 - floor(log10(value)), 0)
    return f"{value:.{decimals}f}{ratio_sign}"
