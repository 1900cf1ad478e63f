"""The routes that ask the solver, and need no store."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from cktune.codegen.formats import Output
from cktune.service.jobs.preview import read_problems
from cktune.service.replies import Problems, Solution, Verdicts
from cktune.service.rest.routes import OR_TEXT, text_response
from cktune.service.rest.solver_pool import SolverPool
from cktune.service.schemas import CheckRequest, ProblemsQuery, SolveRequest

_FILE = {"requestBody": {"content": {"text/plain": {"schema": {"type": "string"}}}}}


def solver_routes(solvers: SolverPool) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/solve", response_model=Solution, responses=OR_TEXT)
    async def solve(body: SolveRequest) -> Response:
        """Legal instances, best first. If there is none, the refusal names the rules."""
        found = await solvers.ask(body.solve)
        return text_response(found) if isinstance(found, Output) else JSONResponse(found)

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
