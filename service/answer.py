"""An answer: the best instance for a problem, with what is known of it."""

from dataclasses import asdict, dataclass
from typing import Any

from cktune.codegen import instance_json
from cktune.hip.results import Backend, Environment, Measurement
from cktune.hip.toolchain.find import PINNED_CK
from cktune.hip.versions import emulation_version
from cktune.service.replies import AnswerReply, Difference
from cktune.solver import Problem, read_problem


@dataclass(frozen=True)
class Answer:
    problem: Problem
    environment: Environment
    best: Measurement
    stock: Measurement | None  # the best of the stock instances that were tried
    stock_tried: int
    stock_shipped: int  # those that support the problem
    stock_open: int  # those that were not tried, and could plausibly beat `stock`
    differs: tuple[Difference, ...] = ()  # in what the environment is not the asker's

    @property
    def evidence(self) -> str:
        """Only a time on the kind of GPU that was asked about is `measured`."""
        is_own_gpu = not {"compute_units", "device"} & set(self.differs)
        return "measured" if self.environment.backend == Backend.ROCM and is_own_gpu else "verified"

    @property
    def basis(self) -> str:
        """What the instance rests on, for a comment in any format."""
        backend = self.environment.backend
        basis = f"{self.evidence} on the {backend} back end"
        if self.is_expired:
            basis += " of another version of cktune"
        if not self.best.time_ms:
            basis += ", ranked by the cost estimate"
        elif self.evidence != "measured":
            which = "an NVIDIA" if backend == Backend.CUDA else "another"
            basis += f", ranked by time on {which} GPU"
        return basis

    @property
    def speedup(self) -> float | None:
        """Over CK's best, so there is none while another stock instance could be that."""
        if self.stock and self.stock.time_ms and self.best.time_ms and not self.stock_open:
            return self.stock.time_ms / self.best.time_ms
        return None

    @property
    def is_stale(self) -> bool:
        return self.environment.ck != PINNED_CK

    @property
    def is_expired(self) -> bool:
        """Whether the emulation or the tolerance that passed it has changed since."""
        where = self.environment
        return not Backend(where.backend).runs_machine_code and where.runtime != emulation_version()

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
            reply.stock_open,
            tuple(reply.differs),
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
            "stock_open": self.stock_open,
            "environment": asdict(self.environment),
            "stale": self.is_stale,
            "expired": self.is_expired,
        } | ({"differs": list(self.differs)} if self.differs else {})

    def _instance(self, measurement: Measurement) -> dict[str, Any]:
        return instance_json(measurement.instance, self.evidence) | {
            "verified_on": self.environment.backend,
            "time_ms": measurement.time_ms,
            "error": measurement.error,
            "tflops": self.tflops(measurement),
            "device": self.environment.device if measurement.time_ms else None,
            "resources": asdict(measurement.resources) if measurement.resources else None,
            "nvidia": asdict(measurement.nvidia) if measurement.nvidia else None,
        }
