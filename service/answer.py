"""An answer: the best instance for a problem, and the evidence for it."""

import re
import shlex
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from cktune.codegen import instance_json, instance_line
from cktune.codegen.cpp import PINNED
from cktune.codegen.formats import Selection
from cktune.hip.results import Backend, Environment, Measurement
from cktune.hip.toolchain.find import PINNED_CK
from cktune.hip.versions import emulation_version
from cktune.service.estimates import KEYS, Correction, Fields, estimate_fields
from cktune.service.queries import aiter_table, stock_rows
from cktune.service.replies import AnswerReply, Best, Difference, InstanceResult, Source
from cktune.solver import Instance, NotFoundError, Problem, Space, Target, find_target, read_problem
from cktune.solver.hardware.targets import product_of


@dataclass(frozen=True)
class Answer:
    problem: Problem
    environment: Environment
    best: Measurement
    stock: Measurement | None  # the best of the stock instances that were tried
    stock_tried: int
    stock_shipped: int  # how many stock instances support the problem
    stock_open: int  # how many of them were not tried, and could plausibly beat `stock`
    differs: tuple[Difference, ...] = ()  # where `environment` differs from the caller's
    stock_of: str = "CK"  # or the consumer whose own instances alone were the stock
    # Only a job's answer says which parameters mattered, since the store does not keep that.
    importances: Mapping[str, float] = field(default_factory=dict, compare=False, kw_only=True)
    # Of `best` and `stock`, where they are for another GPU than `gpu`, or are corrected.
    estimates: Mapping[Instance, Fields] = field(default_factory=dict, compare=False)

    @property
    def gpu(self) -> Target:
        """The AMD GPU that ran the instance, or else the target's usual one."""
        where, usual = self.environment, find_target(self.environment.arch)
        if where.backend != Backend.ROCM:
            return usual
        return product_of(usual, where.device, where.compute_units)

    @property
    def has_amd_time(self) -> bool:
        return self.environment.backend == Backend.ROCM and bool(self.best.time_ms)

    def estimated(self, target: Target, correction: Correction | None = None) -> "Answer":
        """With the estimates for the GPU that was asked about, unless an AMD GPU timed it."""
        if self.has_amd_time:
            return self
        return replace(self, estimates=self._estimates(target, correction or Correction()))

    def _estimates(self, target: Target, correction: Correction) -> dict[Instance, Fields]:
        instances = [each.instance for each in (self.best, self.stock) if each]
        fields = map(correction.applied, estimate_fields(instances, self.problem, target))
        return dict(zip(instances, fields, strict=True))

    @cached_property
    def _known_estimates(self) -> Mapping[Instance, Fields]:
        return self.estimates or self._estimates(self.gpu, Correction())

    def estimate(self, instance: Instance) -> Fields:
        both, known = [self.best.instance, instance], self._known_estimates.get(instance)
        return known or estimate_fields(both, self.problem, self.gpu)[1]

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
        """Over the best stock instance. None while an untried one could still be the best."""
        if self.stock and self.stock.time_ms and self.best.time_ms and not self.stock_open:
            return self.stock.time_ms / self.best.time_ms
        return None

    @property
    def is_stale(self) -> bool:
        return self.environment.ck != PINNED_CK

    @property
    def is_expired(self) -> bool:
        """Whether the emulation or the tolerance has changed since the instance was verified."""
        where = self.environment
        return not Backend(where.backend).runs_machine_code and where.runtime != emulation_version()

    def tflops(self, measurement: Measurement) -> float | None:
        return self.problem.flops / measurement.time_ms / 1e9 if measurement.time_ms else None

    @property
    def _verified_ck(self) -> str:
        digest = re.sub(
            r"[^\w+]", "?", self.environment.ck, flags=re.A
        )  # an import may hold any text
        tree = "a CK other than the pinned one" if self.is_stale else PINNED
        return f"verified on {tree}. Its headers have the digest {digest}"

    def selection(self) -> Selection:
        target, flags = find_target(self.environment.arch), shlex.split(self.environment.flags)
        return Selection(
            [self.best.instance],
            target,
            self.problem,
            self.basis,
            flags,
            ck=self._verified_ck,
            stock=stock_rows,
            tables=aiter_table,
        )

    @classmethod
    def from_reply(cls, reply: AnswerReply) -> "Answer":
        assert reply.environment, "only an instance that has run makes an answer"
        return cls(
            read_problem(reply.problem["text"]),
            reply.environment,
            reply.best.to_measurement(),
            reply.stock.to_measurement() if reply.stock else None,
            reply.stock_tried,
            reply.stock_shipped,
            reply.stock_open,
            tuple(reply.differs),
            reply.stock_of,
            importances=reply.importances,
            estimates={
                each.to_instance(): each.model_dump(include=set(KEYS))
                for each in (reply.best, reply.stock)
                if each and each.cost
            },
        )

    def to_reply(self) -> AnswerReply:
        reply = AnswerReply(
            problem=self.problem.to_json(),
            arch=self.environment.arch,
            best=self.instance_result(self.best),
            stock=self.instance_result(self.stock) if self.stock else None,
            speedup=self.speedup,
            ranked_by="time" if self.best.time_ms else "estimate",
            stock_tried=self.stock_tried,
            stock_shipped=self.stock_shipped,
            stock_open=self.stock_open,
            environment=self.environment,
            stale=self.is_stale,
            expired=self.is_expired,
        )
        whose = {} if self.stock_of == reply.stock_of else {"stock_of": self.stock_of}
        mattered = {"importances": dict(self.importances)} if self.importances else {}
        return reply.model_copy(update=_differs(self) | whose | mattered)

    def to_json(self) -> dict[str, Any]:
        return self.to_reply().to_json()

    def instance_result(self, measurement: Measurement) -> InstanceResult:
        return InstanceResult(
            **instance_json(measurement.instance, self.evidence),
            **self.estimate(measurement.instance),
            verified_on=self.environment.backend,
            time_ms=measurement.time_ms,
            error=measurement.error,
            tflops=self.tflops(measurement),
            device=self.environment.device if measurement.time_ms else None,
            resources=measurement.resources,
            nvidia=measurement.nvidia,
        )


def nearest_json(
    instance: Instance, problem: Problem, target: Target, near: Answer
) -> dict[str, Any]:
    """`instance` is the winner of a near shape, set up for `problem`."""
    source = Source(evidence=near.evidence, time_ms=near.best.time_ms, environment=near.environment)
    origin = {"tuned_for": near.problem.to_json(), "source": source, **_differs(near)}
    return _guess_json(instance, problem, target, match="nearest", **origin)


def predicted_json(
    problem: Problem, target: Target, max_error: float, faulty: Set[str], consumer: str | None
) -> dict[str, Any]:
    """The model's best instance whose instance line is not in `faulty`."""
    ranked = Space(problem, arch=target, max_error=max_error, consumer=consumer).ranked()
    if not (best := next((each for each in ranked if instance_line(each) not in faulty), None)):
        raise NotFoundError("every instance that the model proposes has failed on this problem")
    return _guess_json(best, problem, target, match="predicted")


def best_selection(reply: Best) -> Selection:
    """Only an exact match has run on its problem. Any other rests on the model."""
    if reply.match == "exact":
        return Answer.from_reply(reply).selection()
    problem = read_problem(reply.problem["text"])
    return Selection(
        [reply.best.to_instance()],
        find_target(reply.arch),
        problem,
        "model",
        stock=stock_rows,
        tables=aiter_table,
    )


def _guess_json(
    instance: Instance, problem: Problem, target: Target, **origin: Any
) -> dict[str, Any]:
    (estimate,) = estimate_fields([instance], problem, target)
    best = InstanceResult(**instance_json(instance), **estimate, time_ms=None, device=None)
    return Best(
        problem=problem.to_json(), arch=target.name, best=best, stock=None, speedup=None, **origin
    ).to_json()


def _differs(answer: Answer) -> dict[str, Any]:
    return {"differs": list(answer.differs)} if answer.differs else {}
