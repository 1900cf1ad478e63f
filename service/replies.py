"""The shape of every reply. `--json`, the server, its OpenAPI spec and the client share these."""

from enum import StrEnum
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cktune.codegen import read_instance
from cktune.codegen.miopen import MiopenResult
from cktune.hip.results import Environment, Measurement, NvidiaResources, Outcome, Resources
from cktune.solver import Instance, Violation
from cktune.solver.readers import workload

Difference = Literal["compute_units", "device", "ck", "compiler"]

_LONGEST_CACHED = 4096  # characters
_read_once = lru_cache(maxsize=4096)(read_instance)  # a workload's layers share few instances


class Reply(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)  # a newer server may say more

    def to_json(self) -> dict[str, Any]:
        """A key that was never set is left out."""
        return self.model_dump(mode="json", exclude_unset=True)


class Refusal(Reply):
    detail: str
    violations: list[Violation] = []
    nearest_pins: list[dict[str, str]] = []  # each a change to `set` that leaves a legal instance


class InstanceReply(Reply):
    device_op: str
    family: str
    params: dict[str, int | str | tuple[int, ...]]
    row: str
    cpp: str
    evidence: str

    def to_instance(self) -> Instance:
        read = _read_once if len(self.cpp) <= _LONGEST_CACHED else read_instance
        return read(self.cpp).with_params(**self.params)


class Estimated(InstanceReply):
    """None of these is measured."""

    estimate_us: float | None = None  # None where the target or the kernel is not calibrated
    estimate_error: float | None = None  # the share by which such an estimate is typically off
    estimate_results: int = 0  # the stored AMD results that correct it


class Proposal(Estimated):
    cost: float  # the estimate, relative to the best of this answer
    needs: str


class Solution(Reply):
    instances: list[Proposal]
    problem: str | None = None  # the short form


class ChangeReply(Reply):
    name: str
    old: str
    new: str


class VerdictReply(Reply):
    line: int
    valid: bool
    violations: list[Violation]
    nearest: InstanceReply | None
    changes: list[ChangeReply] = []  # from the instance to `nearest`
    repaired: str | None = None  # the instance's own text, with those changes
    note: str = ""
    error: str = ""  # why the line could not be read
    changed: list[str] = []  # the parameters in which `nearest` differs


class Verdicts(Reply):
    verdicts: list[VerdictReply]


class InstanceResult(Estimated):
    cost: float | None = None  # the estimate, relative to that of the answer's `best`
    verified_on: str | None = None
    time_ms: float | None
    error: float | None = None  # rms, as a multiple of the unsplit kernel's
    tflops: float | None = None
    device: str | None
    resources: Resources | None = None
    nvidia: NvidiaResources | None = None

    def to_measurement(self) -> Measurement:
        """A reply holds only the median time, which becomes the measurement's one sample."""
        samples = (self.time_ms,) if self.time_ms else ()
        facts = self.resources, self.nvidia, self.error
        return Measurement(self.to_instance(), Outcome.OK, "", samples, *facts)


class AnswerReply(Reply):
    """The keys with defaults describe a run, so an instance that has not run has none of them."""

    problem: dict[str, Any]
    arch: str
    best: InstanceResult
    stock: InstanceResult | None
    speedup: float | None
    ranked_by: Literal["time", "estimate"] = "estimate"
    stock_tried: int = 0
    stock_shipped: int = 0
    stock_open: int = 0
    stock_of: str = Field(default="CK", pattern="^[A-Za-z]{1,20}$")  # whose instances the stock is
    environment: Environment | None = None
    stale: bool = False
    expired: bool = False
    differs: list[Difference] = []  # where `environment` differs from the caller's
    importances: dict[str, float] = {}  # of a job: each parameter's share of the times' variance


class Source(Reply):
    """What is known of a near shape's winner on its own problem."""

    evidence: str
    time_ms: float | None
    environment: Environment


class Best(AnswerReply):
    match: Literal["exact", "nearest", "predicted"]
    tuned_for: dict[str, Any] | None = None
    source: Source | None = None


class LayerReply(AnswerReply):
    line: int
    names: tuple[str, ...]
    weight: int
    baseline: InstanceResult | None
    baseline_speedup: float | None
    gb_s: float | None
    gained: bool | None
    miopen: MiopenResult | None = None


class WorkloadReply(Reply):
    layers: list[LayerReply]
    refusals: tuple[workload.Refusal, ...]
    untuned: tuple[str, ...] = ()
    interrupted: bool
    rows: list[str]
    total_ms: dict[str, float | None]
    speedup: float | None
    header: str | None
    importances: dict[str, float] = {}


class TileThreads(Reply):
    """Thread `rows[i] + columns[j]` of the block computes the tile's output at (i, j)."""

    rows: list[int]
    columns: list[int]
    k: int  # the block's step along K
    wave: int  # threads in a wave


class Description(Reply):
    needs: str | None  # this and `tile` are None for an illegal instance
    tile: TileThreads | None
    notes: list[str]  # what an answer rests on


class ListedLayer(Reply):
    problem: str
    weight: int
    line: int
    names: tuple[str, ...]


class LeftOut(Reply):
    """`count` calls from `line` on, left out for one reason. `lines` may stop short."""

    line: int
    reason: str
    count: int
    lines: list[int]


class Problems(Reply):
    layers: list[ListedLayer]
    left_out: list[LeftOut]
    notes: list[str]  # what was assumed in reading
    ignored: int  # lines with no problem: titles, headers and unrelated output


class PreviewLayer(ListedLayer):
    families: list[str] | None  # that the job would search; None if there was no time to find out
    error: str | None  # why the job would leave the layer out


class Preview(Reply):
    title: str
    layers: list[PreviewLayer]
    left_out: list[LeftOut]


class ReportNotes(Reply):
    notes: list[str]
    row_numbers: list[int]  # for each layer, which of the result's `rows` serves it, from 1
    left_out: list[LeftOut]


class Unanswered(Reply):
    problem: str
    error: str


class Batch(Reply):
    answers: list[Best | Unanswered]


class WinnerPage(Reply):
    winners: list[AnswerReply]
    next: int | None


class Withdrawn(Reply):
    environment: Environment
    measurements: int
    winner: str | None  # its instance line, if the environment's winner is among the measurements
    time_ms: float | None


class Forgotten(Reply):
    problem: dict[str, Any]
    arch: str
    dry_run: bool
    withdrawn: list[Withdrawn]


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
    failed: int = 0  # of `done`
    compiling: int = 0  # instances, at this moment
    running: int = 0
    trials: int = 0
    seconds: float = 0
    best_ms: float | None = None
    stock_ms: float | None = None
    curve: list[tuple[int, float]] = []  # `done` and `best_ms`, each time that `best_ms` changed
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
    result: dict[str, Any] | None  # the JSON of an `AnswerReply`, or of a `WorkloadReply`


class JobPage(Reply):
    jobs: list[JobSummary]
    next: str | None


class Worker(Reply):
    name: str
    toolchain: str  # a digest: workers that share it can use each other's builds
    compiler: str
    compilers: int  # how many run at once
    backend: str | None  # None for a worker that only builds
    device: str | None  # the kind of GPU
    arch: str | None  # None for a back end that runs any target's code


class Workers(Reply):
    workers: list[Worker]
