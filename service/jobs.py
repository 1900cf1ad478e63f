"""The queue of jobs, kept in the database so that it outlives the server."""

import time
import uuid
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, func, insert, select, update

from cktune.service.database import Database
from cktune.service.tables import jobs
from cktune.solver import CktuneError

LONGEST_QUEUE = 1000
LEASE_SECONDS = 30  # a running job whose runner is silent for this long is taken over


class QueueFullError(CktuneError):
    """Too many jobs are waiting."""


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Job:
    id: str
    state: State
    request: dict[str, Any]
    progress: dict[str, Any] | None
    result: dict[str, Any] | None
    error: str | None


class JobQueue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def submit(self, request: dict[str, Any]) -> Job:
        job = Job(uuid.uuid4().hex, State.QUEUED, request, None, None, None)
        waiting = select(func.count()).where(jobs.c.state == State.QUEUED)
        row = {"id": job.id, "state": job.state, "request": request}
        with self._database.transaction() as connection:
            if connection.execute(waiting).scalar_one() >= LONGEST_QUEUE:
                raise QueueFullError(f"{LONGEST_QUEUE} jobs are waiting already; try again later")
            connection.execute(insert(jobs), row | {"alive_at": 0, "created_at": time.time()})
        return job

    def get(self, job_id: str) -> Job | None:
        with self._database.transaction() as connection:
            row = connection.execute(select(jobs).filter_by(id=job_id)).first()
        if row is None:
            return None
        return Job(row.id, State(row.state), row.request, row.progress, row.result, row.error)

    def cancel(self, job_id: str) -> None:
        """A job that has ended stays as it is."""
        is_open = jobs.c.state.in_([State.QUEUED, State.RUNNING])
        self._update((jobs.c.id == job_id) & is_open, state=State.CANCELLED)

    def claim(self, owner: str) -> Job | None:
        """The oldest job that is queued or abandoned. Only one claimant gets it."""
        silent = jobs.c.alive_at < time.time() - LEASE_SECONDS
        is_free = (jobs.c.state == State.QUEUED) | ((jobs.c.state == State.RUNNING) & silent)
        with self._database.transaction() as connection:
            oldest = select(jobs.c.id).where(is_free).order_by(jobs.c.created_at).limit(1)
            job_id = connection.scalar(oldest)
        if job_id and self._update(
            (jobs.c.id == job_id) & is_free, state=State.RUNNING, owner=owner
        ):
            return self.get(job_id)
        return None

    def report(self, job_id: str, owner: str, **values: object) -> bool:
        """Renew the lease, and set `values`. False if the job is no longer this owner's to run."""
        is_mine = (jobs.c.id == job_id) & (jobs.c.owner == owner)
        return self._update(is_mine & (jobs.c.state == State.RUNNING), **values)

    def _update(self, condition: ColumnElement[bool], **values: object) -> bool:
        statement = update(jobs).where(condition).values(alive_at=time.time(), **values)
        with self._database.transaction() as connection:
            return connection.execute(statement).rowcount == 1
