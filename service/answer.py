"""An answer: the best instance for a problem, with what is known of it."""

from dataclasses import asdict, dataclass
from typing import Any

from cktune.codegen import instance_json
from cktune.hip.outcomes import Environment, Measurement
from cktune.hip.toolchain import PINNED_CK
from cktune.service.replies import AnswerReply
from cktune.solver import Problem, read_problem


@dataclass(frozen=True)
class Answer:
    problem: Problem
    environment: Environment
    best: Measurement
    stock: Measurement | None  # the best of the instances that CK ships
    stock_tried: int
    stock_shipped: int  # those that support the problem

    @property
    def evidence(self) -> str:
        """Only a time on the kind of GPU that was asked about is `measured`."""
        return "measured" if self.environment.backend == "rocm" else "verified"

    @property
    def speedup(self) -> float | None:
        if self.stock and self.stock.time_ms and self.best.time_ms:
            return self.stock.time_ms / self.best.time_ms
        return None

    @property
    def is_stale(self) -> bool:
        return self.environment.ck != PINNED_CK

    def tflops(self, measurement: Measurement) -> float | None:
        return self.problem.flops / measurement.time_ms / 1e9 if measurement.time_ms else None

    @classmethod
    def from_json(cls, found: dict[str, Any]) -> "Answer":
        reply = AnswerReply(**found)
        return cls(
            read_problem(reply.problem["text"]),
            Environment(**found["environment"]),
            reply.best.to_measurement(),
            reply.stock.to_measurement() if reply.stock else None,
            reply.stock_tried,
            reply.stock_shipped,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "problem": self.problem.to_json(),
            "arch": self.environment.arch,
            "best": self._instance(self.best),
            "stock": self._instance(self.stock) if self.stock else None,
            "speedup": self.speedup,
            "ranked_by": "time" if self.best.time_ms else "estimate",
            "stock_tried": self.stock_tried,
            "stock_shipped": self.stock_shipped,
            "environment": asdict(self.environment),
            "stale": self.is_stale,
        }

    def _instance(self, measurement: Measurement) -> dict[str, Any]:
        return instance_json(measurement.instance, self.evidence) | {
            "verified_on": self.environment.backend,
            "time_ms": measurement.time_ms,
            "tflops": self.tflops(measurement),
            "device": self.environment.device if measurement.time_ms else None,
            "resources": asdict(measurement.resources) if measurement.resources else None,
            "nvidia": asdict(measurement.nvidia) if measurement.nvidia else None,
        }
