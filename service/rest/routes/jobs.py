"""The routes for jobs."""

import logging
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool

from cktune.codegen.formats import FORMATS
from cktune.service.answer import Answer
from cktune.service.jobs.preview import checked_title, preview
from cktune.service.jobs.queue import JobQueue
from cktune.service.jobs.wording import in_rest_words, left_out
from cktune.service.replies import AnswerReply, Job, JobPage, Preview, ReportNotes, State
from cktune.service.reports.csv import consumer_csv, csv_report
from cktune.service.reports.html import html_report
from cktune.service.reports.notes import report_notes
from cktune.service.rest.routes import OR_TEXT, Responses, text_response
from cktune.service.rest.solver_pool import SolverPool
from cktune.service.schemas import LARGEST_PAGE, FormatName, JobRequest
from cktune.service.tuning.report import LayerResult, Report
from cktune.solver.readers.workload import Layer

log = logging.getLogger(__name__)

_OR_FILE: Responses = {200: {"content": {"text/html": {}, "text/csv": {}}}}


def job_routes(queue: JobQueue, solvers: SolverPool) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/jobs", status_code=202)
    async def submit(body: JobRequest, response: Response) -> Job:
        """Queue a tuning job, or find the open job that asks the same. A job that could not
        start is refused here."""
        body = body.model_copy(update={"title": await solvers.ask(checked_title, body)})
        job = await run_in_threadpool(queue.submit, body)
        log.info("Job %s is asked for, and is %s", job.id, job.state)
        response.headers["Location"] = f"/v1/jobs/{job.id}"
        return job

    @router.post("/v1/preview")
    async def preview_job(body: JobRequest) -> Preview:
        """What a job with this body would tune, and what it would leave out. Nothing is queued."""
        return await solvers.ask(preview, body)

    @router.get("/v1/jobs")
    def jobs(
        state: State | None = None,
        before: Annotated[str | None, Query(pattern="^[0-9a-f]{32}$")] = None,
        limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 50,
        brief: Annotated[bool, Query(description="Leave out workloads and baselines.")] = False,
    ) -> JobPage:
        """Jobs without their results, newest first. `next` is the `before` of the next page."""
        return queue.page(state, before, limit, is_brief=brief)

    def find(job_id: str) -> Job:
        if job_id.isalnum() and (found := queue.get(job_id)):
            return found
        raise HTTPException(404, "there is no such job")

    @router.get("/v1/jobs/{job_id}", response_model=Job, responses=OR_TEXT)
    def job(job_id: str, format: FormatName | None = None) -> Job | Response:
        """The job or, with `format`, the text of its result."""
        found = find(job_id)
        if format is None:
            return found
        report, is_workload = _report(found), "layers" in (found.result or ())
        whole = report if is_workload else report.layers[0].answer
        return text_response(FORMATS[format].write(whole.selection()))

    @router.get("/v1/jobs/{job_id}/report", response_model=ReportNotes, responses=_OR_FILE)
    def report(job_id: str, format: Literal["html", "csv"] | None = None) -> ReportNotes | Response:
        """What the result's figures rest on or, with `format`, the report as a file."""
        found = find(job_id)
        report, body = _report(found), JobRequest(**found.request)
        if format is None:
            return ReportNotes(
                notes=list(map(in_rest_words, report_notes(report))),
                row_numbers=list(map(report.row_number, report.layers)),
                left_out=left_out(report.refusals, body.left_out_lines),
            )
        if format == "csv" and body.consumer:
            content = consumer_csv(report).encode()
        elif format == "csv":  # without a byte order mark, a spreadsheet guesses the encoding
            content = csv_report(report).encode("utf-8-sig")
        else:
            content = html_report(report, body.title or "Tuning report").encode()
        headers = {"Content-Disposition": f'attachment; filename="report.{format}"'}
        return Response(content, media_type=f"text/{format}", headers=headers)

    @router.delete("/v1/jobs/{job_id}")
    def cancel(job_id: str) -> Job:
        """Stop the job and its compilers. Its measurements are kept."""
        queue.cancel(find(job_id).id)
        log.info("Job %s is asked to stop", job_id)
        return find(job_id)

    return router


def _report(job: Job) -> Report:
    if job.result is None:
        raise HTTPException(409, f"the job has no result: its state is {job.state}")
    if "layers" in job.result:
        return Report.from_json(job.result)
    answer = Answer.from_reply(AnswerReply(**job.result))
    return Report((LayerResult(Layer(answer.problem, line=1), answer, None, None),), (), False)
