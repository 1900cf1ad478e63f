"""The routes for jobs."""

import logging
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool

from cktune.service.jobs.queue import JobQueue
from cktune.service.queries import vet
from cktune.service.replies import Job, JobPage, State
from cktune.service.rest.solver_pool import SolverPool
from cktune.service.schemas import LARGEST_PAGE, JobRequest

log = logging.getLogger(__name__)


def job_routes(queue: JobQueue, solvers: SolverPool) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/jobs", status_code=202)
    async def submit(body: JobRequest, response: Response) -> Job:
        """Queue a tuning job, or find the open one that asks the same. One that could not start
        is refused here."""
        await solvers.ask(vet, body)
        job = await run_in_threadpool(queue.submit, body)
        log.info("Job %s is asked for, and is %s", job.id, job.state)
        response.headers["Location"] = f"/v1/jobs/{job.id}"
        return job

    @router.get("/v1/jobs")
    def jobs(
        state: State | None = None,
        before: Annotated[str | None, Query(pattern="^[0-9a-f]{32}$")] = None,
        limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 50,
    ) -> JobPage:
        """The newest first, without their results. `next` is the `before` of the next page."""
        return queue.page(state, before, limit)

    @router.get("/v1/jobs/{job_id}")
    def job(job_id: str) -> Job:
        if job_id.isalnum() and (found := queue.get(job_id)):
            return found
        raise HTTPException(404, "there is no such job")

    @router.delete("/v1/jobs/{job_id}")
    def cancel(job_id: str) -> Job:
        """Stop the job and its compilers. What it has measured is kept."""
        queue.cancel(job(job_id).id)
        log.info("Job %s is asked to stop", job_id)
        return job(job_id)

    return router
