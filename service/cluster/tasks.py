"""What a server can ask of a worker. Arguments and results travel as JSON, and each side checks
what it receives against the annotations here."""

import io
import logging
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, validate_call

from cktune.hip.builds.builder import Build
from cktune.hip.cache import Cache
from cktune.hip.executor import LocalExecutor, Plan
from cktune.hip.results import Environment, Failure, Measurement
from cktune.service.cluster.broker import Broker
from cktune.service.store.records import InstanceRecord, Record, ResultRecord, result_json
from cktune.solver import read_problem
from cktune.solver.hardware.targets import Chip
from cktune.solver.ops import BY_DEVICE_OP

log = logging.getLogger(__name__)

_Name = Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,100}$")]  # safe as a part of a path


class JobContext(Record):
    """Goes with every task, and tells the worker which executor to open."""

    run_id: str
    arch: str
    ops: set[str]  # these decide the flags
    backend: str | None  # as the job names it


class BuildRef(Record):
    """A built instance. `archive` names the files of its batch, on the broker and in any cache."""

    instance: InstanceRecord
    archive: _Name
    entry_point: _Name
    is_draft: bool

    @classmethod
    def of(cls, build: Build, draft: bool) -> "BuildRef":
        record, archive = InstanceRecord.of(build.instance), build.folder.name
        return cls(instance=record, archive=archive, entry_point=build.entry_point, is_draft=draft)


@dataclass(frozen=True)
class Tasks:
    """Each public method is one Celery task. A problem is given by its short form."""

    broker: Broker
    executor: LocalExecutor

    def describe(self) -> tuple[Environment, Chip | None]:
        return self.executor.environment, self.executor.device.timed_chip

    @validate_call
    def stock(self, device_op: str, problem: str) -> list[InstanceRecord]:
        found = self.executor.stock(BY_DEVICE_OP[device_op], read_problem(problem))
        return list(map(InstanceRecord.of, found))

    @validate_call
    def check_room(self, problem: str) -> None:
        self.executor.check_room(read_problem(problem))

    @validate_call
    def build(self, instances: list[InstanceRecord], draft: bool) -> list[BuildRef | Failure]:
        builds = self.executor.build([each.to_instance() for each in instances], draft=draft)
        for folder in {each.folder for each in builds if isinstance(each, Build)}:
            self.broker.put_archive(folder.name, _zipped(folder))
        return [BuildRef.of(each, draft) if isinstance(each, Build) else each for each in builds]

    @validate_call
    def measure(self, ref: BuildRef, problem: str, give_up_ms: float | None) -> ResultRecord:
        if isinstance(plan := self._plan(ref, problem), Failure):
            return ResultRecord(**result_json(Measurement.failed(ref.instance.to_instance(), plan)))
        return ResultRecord(**result_json(self.executor.measure(plan, give_up_ms)))

    @validate_call
    def compare(self, refs: list[BuildRef], problem: str) -> list[tuple[float, ...]] | Failure:
        plans = [self._plan(ref, problem) for ref in refs]
        failure = next((each for each in plans if isinstance(each, Failure)), None)
        return failure or self.executor.compare([x for x in plans if isinstance(x, Plan)])

    def _plan(self, ref: BuildRef, problem: str) -> Plan | Failure:
        def unzip(folder: Path) -> None:
            zipfile.ZipFile(io.BytesIO(self.broker.get_archive(ref.archive))).extractall(folder)

        executor, instance = self.executor, ref.instance.to_instance()
        try:
            folder = Cache(executor.toolchain.cache).get(ref.archive, unzip)
            build: Build | Failure = Build(instance, folder, ref.entry_point)
        except (zipfile.BadZipFile, zlib.error):
            log.warning("The build %s has expired or is damaged; building here", ref.archive)
            (build,) = executor.build([instance], draft=ref.is_draft)
        return build if isinstance(build, Failure) else executor.plan(build, read_problem(problem))


TASK_NAMES = [name for name in vars(Tasks) if not name.startswith("_")]


def _zipped(folder: Path) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in folder.iterdir():
            archive.write(file, file.name)
    return content.getvalue()
