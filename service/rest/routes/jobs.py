"""The routes for jobs."""

import logging
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool

from cktune.codegen.formats import FORMATS, Selection
from cktune.service.answer import Answer
from cktune.service.jobs.queue import JobQueue
from cktune.service.replies import AnswerReply, Job, JobPage, State
from cktune.service.rest.routes import OR_TEXT, text_response
from cktune.service.rest.solver_pool import SolverPool
from cktune.service.schemas import LARGEST_PAGE, FormatName, JobRequest
from cktune.service.tuning.report import Report

log = logging.getLogger(__name__)


def job_routes(queue: JobQueue, solvers: SolverPool) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/jobs", status_code=202)
    async def submit(body: JobRequest, response: Response) -> Job:
        """Queue a tuning job, or find the open job that asks the same. A job that could not
        start is refused here."""
        await solvers.ask(body.check)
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
        """Jobs without their results, newest first. `next` is the `before` of the next page."""
        return queue.page(state, before, limit)

    def find(job_id: str) -> Job:
        if job_id.isalnum() and (found := queue.get(job_id)):
            return found
        raise HTTPException(404, "there is no such job")

    @router.get("/v1/jobs/{job_id}", response_model=Job, responses=OR_TEXT)
    def job(job_id: str, format: FormatName | None = None) -> Job | Response:
        """The job or, with `format`, the text of its result."""
        found = find(job_id)
        return text_response(FORMATS[format].write(_selection(found))) if format else found

    @router.delete("/v1/jobs/{job_id}")
    def cancel(job_id: str) -> Job:
        """Stop the job and its compilers. Its measurements are kept."""
        queue.cancel(find(job_id).id)
        log.info("Job %s is asked to stop", job_id)
        return find(job_id)

    return router


def _selection(job: Job) -> Selection:
    if job.result is None:
        raise HTTPException(409, f"the job has no result: its state is {job.state}")
    if "layers" in job.result:
        return Report.from_json(job.result).selection()
    return Answer.from_reply(AnswerReply(**job.result)).selection()
