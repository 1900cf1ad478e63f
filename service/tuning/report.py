"""The result of a workload's job: for each layer, the tuned instance beside its baselines."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from math import floor, log10
from typing import Any

from cktune.codegen.formats import FORMATS, Selection
from cktune.codegen.miopen import MiopenResult
from cktune.hip.results import Environment, Measurement
from cktune.service.answer import Answer
from cktune.service.ranking import LEAST_SHARE
from cktune.service.replies import LayerReply, WorkloadReply
from cktune.service.tuning.rows import Row
from cktune.solver.readers.workload import Layer, Refusal

SIDES = ("stock", "yours", "ours")  # CK's best instance, the user's best, and the tuned one


@dataclass(frozen=True)
class LayerResult:
    """The answer's `best` is what ships. With `--pick`, the layer's own winner may differ."""

    layer: Layer
    answer: Answer
    yours: Measurement | None
    gained: bool | None  # over both CK's and the user's, beyond noise; None if that is not known
    miopen: MiopenResult | None = None  # with its dbs as the baseline, `yours` is its instance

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

    def to_reply(self) -> LayerReply:
        answer = self.answer.to_reply()
        return LayerReply(
            **{key: value for key, value in answer if key in answer.model_fields_set},
            line=self.layer.line,
            names=self.layer.names,
            weight=self.layer.weight,
            baseline=self.answer.instance_result(self.yours) if self.yours else None,
            baseline_speedup=self.speedup("yours"),
            gb_s=self.gb_s("ours"),
            gained=self.gained,
            miopen=self.miopen,
        )

    @classmethod
    def from_reply(cls, reply: LayerReply) -> "LayerResult":
        answer = Answer.from_reply(reply)
        layer = Layer(answer.problem, reply.weight, reply.line, reply.names)
        yours = reply.baseline.to_measurement() if reply.baseline else None
        return cls(layer, answer, yours, reply.gained, reply.miopen)


@dataclass(frozen=True)
class Report:
    """`layers` is empty only if the job was interrupted before anything was verified."""

    layers: tuple[LayerResult, ...]
    refusals: tuple[Refusal, ...]
    interrupted: bool
    untuned: tuple[str, ...] = ()  # each layer that has no result, by its name and its problem

    @property
    def environment(self) -> Environment:
        return self.layers[0].answer.environment

    @property
    def calls(self) -> int:
        return sum(each.layer.weight for each in self.layers)

    @cached_property
    def rows(self) -> dict[Row, int]:
        """The rows that ship, numbered from 1."""
        rows = dict.fromkeys(Row.of(each.answer.best.instance) for each in self.layers)
        return {row: number for number, row in enumerate(rows, 1)}

    def row_number(self, result: LayerResult) -> int:
        return self.rows[Row.of(result.answer.best.instance)]

    @property
    def stock_open(self) -> int:
        return sum(each.answer.stock_open for each in self.layers)

    @property
    def miopen(self) -> list[tuple[LayerResult, MiopenResult]]:
        return [(each, each.miopen) for each in self.layers if each.miopen]

    def has(self, side: str) -> bool:
        return any(each.sides[side] for each in self.layers)

    def total_ms(self, side: str) -> float | None:
        """The time of all calls, if every layer has a time."""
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

    @cached_property
    def importances(self) -> dict[str, float]:
        """The mean over the layers that have any, by each layer's part of the time."""
        judged = [each for each in self.layers if each.answer.importances]
        times = [each.layer.weight * (each.ms("ours") or 0) for each in judged]
        shares: defaultdict[str, float] = defaultdict(float)
        for each, ms in zip(judged, times, strict=True):
            for name, share in each.answer.importances.items():
                shares[name] += share * ms / sum(times)
        largest_first = sorted(shares.items(), key=lambda pair: -pair[1])
        return {name: round(share, 3) for name, share in largest_first if share >= LEAST_SHARE}

    def selection(self) -> Selection:
        return replace(
            self.layers[0].answer.selection(),
            instances=[each.answer.best.instance for each in self.layers],
            layers=[each.layer for each in self.layers],
            problem=None,
            omissions=[*self.untuned, *(f"not tuned: {each}" for each in self.refusals)],
        )

    def header(self) -> str:
        return FORMATS["header"].write(self.selection()).text

    def to_json(self) -> dict[str, Any]:
        return WorkloadReply(
            layers=[each.to_reply() for each in self.layers],
            refusals=self.refusals,
            untuned=self.untuned,
            interrupted=self.interrupted,
            rows=list(map(str, self.rows)),
            total_ms={side: self.total_ms(side) for side in SIDES},
            speedup=self.speedup("stock"),
            header=self.header() if self.layers else None,
            importances=self.importances,
        ).to_json()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Report":
        reply = WorkloadReply(**data)
        layers = tuple(map(LayerResult.from_reply, reply.layers))
        return cls(layers, reply.refusals, reply.interrupted, reply.untuned)


def figure(value: float | None, ratio_sign: str = "") -> str:
    """Three digits or more, with no exponent; a ratio has two decimals."""
    if not value:
        return "-"
    decimals = 2 if ratio_sign else max(2 - floor(log10(value)), 0)
    return f"{value:.{decimals}f}{ratio_sign}"
