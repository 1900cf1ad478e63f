"""The queue of jobs, kept in the database so that it outlives the server."""

import os
import uuid
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import psutil
from pydantic import ValidationError
from sqlalchemy import ColumnElement, Row, func, insert, select, tuple_, update

from cktune.service.replies import Job, JobPage, JobSummary, State
from cktune.service.schemas import JobRequest
from cktune.service.store.database import Database, Lock
from cktune.service.store.reading import cause_of
from cktune.service.store.tables import jobs
from cktune.solver import CktuneError, InputError

LONGEST_QUEUE = 1000
LEASE_SECONDS = 30  # a running job whose lease holder is silent for this long is taken over

J = TypeVar("J", bound=JobSummary)

_LONG_KEYS = ("workload", "left_out", "baseline")
_IS_OPEN = jobs.c.state.in_([State.QUEUED, State.RUNNING])


class QueueFullError(CktuneError):
    """Too many jobs are waiting."""


@dataclass(frozen=True)
class ClaimableJob:
    """A job that nobody runs, with what the scheduler needs to place it."""

    id: str
    arch: str
    backend: str | None
    device: str | None  # the kind of GPU that the job began on
    waiting_for: str | None
    owner: str | None


class JobQueue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._brief_request = lru_cache(LONGEST_QUEUE)(self._read_brief_request)

    def submit(self, body: JobRequest) -> Job:
        """A new job, unless one that asks the same is queued or running."""
        row = {
            "id": uuid.uuid4().hex,
            "state": State.QUEUED,
            "request": body.model_dump(mode="json", exclude_defaults=True, by_alias=True),
            "digest": body.digest(),
            "arch": body.arch,
            "backend": body.backend,
            "alive_at": 0,
        }
        same = select(jobs).where(_IS_OPEN, jobs.c.digest == row["digest"])
        waiting = select(func.count()).where(jobs.c.state == State.QUEUED)
        with self._database.transaction(Lock.JOBS) as connection:
            if found := connection.execute(same).first():
                return _job(found)
            if connection.execute(waiting).scalar_one() >= LONGEST_QUEUE:
                raise QueueFullError(f"{LONGEST_QUEUE} jobs are waiting already; try again later")
            added = insert(jobs).values(created_at=self._database.now(), **row).returning(jobs)
            return _job(connection.execute(added).one())

    def get(self, job_id: str) -> Job | None:
        return next(map(_job, self._database.rows(select(jobs).filter_by(id=job_id))), None)

    def page(
        self, state: State | None, before: str | None, limit: int, *, is_brief: bool = False
    ) -> JobPage:
        """The newest first, starting after the job `before`. A brief job has no workload and no
        baseline."""
        names = (x for x in JobSummary.model_fields if not (is_brief and x == "request"))
        query = select(*(jobs.c[name] for name in names))
        query = query.order_by(jobs.c.created_at.desc(), jobs.c.id.desc()).limit(limit + 1)
        if state:
            query = query.filter_by(state=state)
        if before:
            if not (last := self.get(before)):
                raise InputError("`before` is the id of a job, and there is no such job")
            query = query.where(tuple_(jobs.c.created_at, jobs.c.id) < (last.created_at, last.id))
        rows = [row._asdict() for row in self._database.rows(query)]
        for row in rows if is_brief else ():
            row["request"] = self._brief_request(row["id"])
        found = [_read(JobSummary, row) for row in rows]
        return JobPage(jobs=found[:limit], next=found[limit - 1].id if found[limit:] else None)

    def _read_brief_request(self, job_id: str) -> object:
        """A request never changes, and the web page asks for its list again and again."""
        ((request,),) = self._database.rows(select(jobs.c.request).filter_by(id=job_id))
        if not isinstance(request, dict):
            return request
        return {key: value for key, value in request.items() if key not in _LONG_KEYS}

    def counts(self) -> dict[State, int]:
        query = select(jobs.c.state, func.count()).group_by(jobs.c.state)
        return dict.fromkeys(State, 0) | {
            State(x): count for x, count in self._database.rows(query)
        }

    def cancel(self, job_id: str) -> None:
        """A job that has ended stays as it is."""
        self._update((jobs.c.id == job_id) & _IS_OPEN, state=State.CANCELLED, waiting_for=None)

    def claimable_jobs(self) -> list[ClaimableJob]:
        """The jobs that are queued or abandoned, the oldest first."""
        columns = (jobs.c[name] for name in ClaimableJob.__dataclass_fields__)
        query = select(self._is_free(), *columns).where(_IS_OPEN).order_by(jobs.c.created_at)
        rows = self._database.rows(query)
        return [ClaimableJob(*row[1:]) for row in rows if row[0] or _is_dead(row.owner)]

    def claim(self, claimable: ClaimableJob, holder: str, device: str | None = None) -> Job | None:
        """Takes the job's lease. Of several claimants, only one gets the job."""
        is_free = self._is_free()
        if claimable.owner and _is_dead(claimable.owner):
            is_free |= _IS_OPEN & (jobs.c.owner == claimable.owner)
        values = {"state": State.RUNNING, "owner": holder, "device": device, "waiting_for": None}
        is_won = self._update((jobs.c.id == claimable.id) & is_free, **values)
        return self.get(claimable.id) if is_won else None

    def explain(self, claimable: ClaimableJob, waiting_for: str) -> None:
        """Say what keeps a job from running."""
        if claimable.waiting_for != waiting_for:
            is_free = (jobs.c.id == claimable.id) & self._is_free()
            self._update(is_free, state=State.QUEUED, waiting_for=waiting_for)

    def report(self, job_id: str, holder: str, **values: object) -> bool:
        """Renew the lease, and set `values`. False if `holder` has lost the job's lease."""
        is_mine = (jobs.c.id == job_id) & (jobs.c.owner == holder)
        return self._update(is_mine & (jobs.c.state == State.RUNNING), **values)

    def _is_free(self) -> ColumnElement[bool]:
        silent = jobs.c.alive_at < self._database.now() - LEASE_SECONDS
        return (jobs.c.state == State.QUEUED) | ((jobs.c.state == State.RUNNING) & silent)

    def _update(self, condition: ColumnElement[bool], **values: object) -> bool:
        statement = update(jobs).where(condition).values(alive_at=self._database.now(), **values)
        with self._database.transaction() as connection:
            return connection.execute(statement).rowcount == 1


def _job(row: Row[Any]) -> Job:
    return _read(Job, row._asdict())


def _read(reply: type[J], row: dict[str, Any]) -> J:
    cells = {name: row[name] for name in reply.model_fields}
    try:
        return reply(**cells)
    except ValidationError as error:
        cause = f"the stored job is damaged: {cause_of(error)}"
        blank: dict[str, object] = dict.fromkeys(cells) | {
            "id": row["id"],
            "request": {},
            "created_at": 0,
        }
        return reply.model_validate(blank | {"state": State.FAILED, "error": cause})


def new_holder() -> str:
    """A name for a lease's holder, which shows on this machine whether its process has died."""
    return f"{_machine()} {os.getpid()} {uuid.uuid4().hex}"


def _is_dead(holder: str) -> bool:
    """True only if the death is certain. A holder on another machine must let its lease run out."""
    machine, *rest = holder.split()
    if machine != _machine():
        return False
    try:
        return psutil.Process(int(rest[0])).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


@cache
def _machine() -> str:
    """The same for processes that see each other's ids: one boot, one container, one user."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').readlink()}/{os.getuid()}"
    except OSError:
        return uuid.uuid4().hex
