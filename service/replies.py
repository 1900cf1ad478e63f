"""What the REST service answers. The server's OpenAPI spec and the client share these types."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from cktune.codegen import read_instance
from cktune.hip.results import Environment, Measurement, NvidiaResources, Outcome, Resources
from cktune.solver import Instance, Violation

Difference = Literal["compute_units", "device", "ck", "compiler"]


class Reply(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)  # a newer server may say more


class Refusal(Reply):
    detail: str
    violations: list[Violation] = []


class InstanceReply(Reply):
    device_op: str
    family: str
    params: dict[str, int | str | tuple[int, ...]]
    row: str
    cpp: str
    evidence: str

    def to_instance(self) -> Instance:
        return read_instance(self.cpp).with_params(**self.params)


class Proposal(InstanceReply):
    cost: float  # the estimate, relative to the best of this answer
    needs: str


class Solution(Reply):
    instances: list[Proposal]


class VerdictReply(Reply):
    line: int
    valid: bool
    violations: list[Violation]
    nearest: InstanceReply | None
    note: str = ""
    changed: list[str] = []  # the parameters in which `nearest` differs


class Verdicts(Reply):
    verdicts: list[VerdictReply]


class InstanceResult(InstanceReply):
    time_ms: float | None
    device: str | None
    verified_on: str | None = None
    error: float | None = None  # rms, as a multiple of the unsplit kernel's
    tflops: float | None = None
    resources: Resources | None = None
    nvidia: NvidiaResources | None = None

    def to_measurement(self) -> Measurement:
        """Its one sample is the median of the real ones."""
        samples = (self.time_ms,) if self.time_ms else ()
        facts = self.resources, self.nvidia, self.error
        return Measurement(self.to_instance(), Outcome.OK, "", samples, *facts)


class AnswerReply(Reply):
    """The keys with defaults describe a run."""

    problem: dict[str, Any]
    arch: str
    best: InstanceResult
    stock: InstanceResult | None
    speedup: float | None
    environment: Environment | None = None
    stock_tried: int = 0
    stock_shipped: int = 0
    stock_open: int = 0
    stale: bool = False
    expired: bool = False
    differs: list[Difference] = []  # in what its environment is not the asker's


class Source(Reply):
    """What is known of a near shape's winner on its own problem."""

    evidence: str
    time_ms: float | None
    environment: Environment


class Best(AnswerReply):
    match: Literal["exact", "nearest", "predicted"]
    tuned_for: dict[str, Any] | None = None
    source: Source | None = None


class Unanswered(Reply):
    problem: str
    error: str


class Batch(Reply):
    answers: list[Best | Unanswered]


class WinnerPage(Reply):
    winners: list[AnswerReply]
    next: int | None


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_open(self) -> bool:
        return self in (State.QUEUED, State.RUNNING)


class JobProgress(Reply):
    phase: str = "searching"
    done: int = 0
    total: int = 0
    trials: int = 0
    seconds: float = 0
    best_ms: float | None = None
    stock_ms: float | None = None
    curve: list[tuple[int, float]] = []  # `done` and `best_ms`, each time that the latter changed
    timed_on: str | None = None
    backend: str | None = None


class JobSummary(Reply):
    id: str
    state: State
    request: dict[str, Any]
    progress: JobProgress | None
    error: str | None
    waiting_for: str | None
    created_at: float


class Job(JobSummary):
    result: dict[str, Any] | None


class JobPage(Reply):
    jobs: list[JobSummary]
    next: str | None


class Worker(Reply):
    name: str
    toolchain: str  # a digest: workers that share it can use each other's builds
    compiler: str
    compilers: int  # how many it runs at once
    backend: str | None  # None if it only builds
    device: str | None  # its kind of GPU
    arch: str | None  # None if it stands in for any target


class Workers(Reply):
    workers: list[Worker]
