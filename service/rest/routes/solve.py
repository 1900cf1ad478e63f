"""The routes that ask the solver."""

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from cktune.codegen.formats import Output
from cktune.service.jobs.preview import read_problems
from cktune.service.replies import Problems, Solution, Verdicts
from cktune.service.rest.routes import OR_TEXT, text_response
from cktune.service.rest.solver_pool import SolverPool
from cktune.service.schemas import CheckRequest, ProblemsQuery, SolveRequest
from cktune.service.store.corrections import correction
from cktune.service.store.database import DatabaseError
from cktune.service.store.store import Store
from cktune.solver import find_target, read_problem

_FILE = {"requestBody": {"content": {"text/plain": {"schema": {"type": "string"}}}}}


def solver_routes(store: Store, solvers: SolverPool) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/solve", response_model=Solution, responses=OR_TEXT)
    async def solve(body: SolveRequest) -> Response:
        """Legal instances, best first. If there is none, the refusal names the rules."""
        found = await solvers.ask(body.solve)
        if isinstance(found, Output):
            return text_response(found)
        if any(each["estimate_us"] for each in found["instances"]):
            asked = read_problem(found["problem"]), find_target(body.arch)
            with suppress(DatabaseError):  # the solver can answer with no database
                own = await run_in_threadpool(correction, store, *asked)
                found["instances"] = list(map(own.applied, found["instances"]))
        return JSONResponse(found)

    @router.post("/v1/check", response_model=Verdicts)
    async def check(body: CheckRequest) -> Response:
        """For each instance, the rules that it breaks and the nearest legal instance."""
        return JSONResponse(await solvers.ask(body.check))

    @router.post("/v1/problems", openapi_extra=_FILE)
    async def problems(request: Request, query: Annotated[ProblemsQuery, Query()]) -> Problems:
        """The problems of the file that is the body, ready for a job, and the lines left out."""
        given = query.given(query.file_name)
        with TemporaryDirectory() as folder:
            async with await anyio.open_file(path := Path(folder, "upload"), "wb") as file:
                async for piece in request.stream():
                    await file.write(piece)
            return await solvers.ask(read_problems, path, given)

    return router
