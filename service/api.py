"""The REST service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from cktune.hip.settings import BuildSettings
from cktune.service.database import Database, DatabaseError
from cktune.service.guard import Guard
from cktune.service.jobs import Job, JobQueue, QueueFullError
from cktune.service.lookup import best_json
from cktune.service.runner import JobRunner
from cktune.service.schemas import JobRequest
from cktune.service.store import Store
from cktune.solver import CktuneError, ConflictError, find_target, read_problem


def create_app(
    database: Database,
    *,
    settings: BuildSettings | None = None,
    backend: str | None = None,
    token: str | None = None,
) -> FastAPI:
    store, queue = Store(database), JobQueue(database)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with JobRunner(queue, store, settings or BuildSettings(), backend):
            yield

    # FastAPI's documentation pages load scripts from the internet; /openapi.json stays.
    app = FastAPI(
        title="cktune", version=version("cktune"), lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.middleware("http")(Guard(token))
    app.exception_handler(CktuneError)(_refuse)
    app.exception_handler(RequestValidationError)(_refuse_malformed)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/v1/best")
    def best(problem: str, arch: str, epilogue: str | None = None) -> dict[str, Any]:
        """The problem's winner; else a near shape's, if it is legal here; else the model's best."""
        return best_json(store, read_problem(problem, epilogue=epilogue), find_target(arch))

    @app.post("/v1/jobs", status_code=202)
    def submit(body: JobRequest, response: Response) -> Job:
        """Queue a tuning job. One that could not start is refused here."""
        body.to_request().space(find_target(body.arch))
        job = queue.submit(body.model_dump(exclude_defaults=True))
        response.headers["Location"] = f"/v1/jobs/{job.id}"
        return job

    @app.get("/v1/jobs/{job_id}")
    def job(job_id: str) -> Job:
        if job_id.isalnum() and (found := queue.get(job_id)):
            return found
        raise HTTPException(404, "there is no such job")

    @app.delete("/v1/jobs/{job_id}")
    def cancel(job_id: str) -> Job:
        """Stop the job and its compilers. What it has measured is kept."""
        queue.cancel(job(job_id).id)
        return job(job_id)

    return app


def _refuse(_: Request, error: CktuneError) -> JSONResponse:
    body: dict[str, Any] = {"detail": str(error)}
    if isinstance(error, ConflictError):
        body["violations"] = [asdict(violation) for violation in error.violations]
    return JSONResponse(body, {QueueFullError: 429, DatabaseError: 503}.get(type(error), 422))


def _refuse_malformed(_: Request, error: RequestValidationError) -> JSONResponse:
    if isinstance(error.body, bytes):  # FastAPI parses no other type of content
        return JSONResponse({"detail": "send the header `Content-Type: application/json`"}, 415)
    causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return JSONResponse({"detail": "; ".join(causes).encode(errors="replace").decode()}, 422)
