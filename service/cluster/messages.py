"""What a server asks of a worker, and the queues that it asks through. All of it is JSON."""

from typing import Annotated, Literal

from pydantic import Field

from cktune.hip.cache import digest
from cktune.service.replies import Worker
from cktune.service.store.records import InstanceRecord, Record
from cktune.solver.hardware.targets import TARGETS

TASK = "cktune.order"

_Key = Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,100}$")]  # safe as a name in a path


class BuildRef(Record):
    """A built instance. `archive` names the files of its batch, on the broker and in any cache."""

    instance: InstanceRecord
    archive: _Key
    entry_point: _Key
    is_draft: bool


class Order(Record):
    verb: Literal["describe", "stock", "check_room", "build", "measure", "compare"]
    arch: str
    session: _Key  # the same for all orders of one run of a job
    ops: tuple[str, ...] = ()  # of the job, which decide the flags
    backend: str | None = None  # as the job names it
    is_draft: bool = False
    problem: str = ""
    device_op: str = ""
    instances: list[InstanceRecord] = Field(default_factory=list)
    build_refs: list[BuildRef] = Field(default_factory=list)
    give_up_ms: float | None = None


def build_queue(worker: Worker) -> str:
    """A result is stored under one compiler and one CK, so any worker that has those will do."""
    return f"cktune.build.{worker.toolchain}"


def measure_queue(worker: Worker, arch: str) -> str:
    return f"cktune.measure.{arch}.{digest([], worker.toolchain, str(worker.device))}"


def measure_queues(worker: Worker) -> list[str]:
    arches = [worker.arch] if worker.arch else TARGETS
    return [measure_queue(worker, arch) for arch in arches] if worker.device else []


def serves(worker: Worker, queue: str) -> bool:
    if queue == build_queue(worker):
        return worker.compilers > 0
    return queue in measure_queues(worker)
