"""The routes that ask the solver, and need no store."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from cktune.codegen.formats import Output
from cktune.service.replies import Solution, Verdicts
from cktune.service.rest.routes import OR_TEXT, text_response
from cktune.service.rest.solver_pool import SolverPool
from cktune.service.schemas import CheckRequest, SolveRequest
from cktune.solver import Family
from cktune.solver.hardware.targets import TARGETS
from cktune.solver.model.parameter import show
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops import FAMILIES
from cktune.solver.readers import EXAMPLE


def solver_routes(solvers: SolverPool) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/model")
    def model() -> dict[str, Any]:
        """All that a form needs to offer: the targets, and the families with their parameters."""
        return {
            "targets": [{"name": x.name, "products": x.products} for x in TARGETS.values()],
            "dtypes": list(DTYPE_BYTES),
            "epilogues": list(EPILOGUES),
            "example": EXAMPLE,
            "families": list(map(_family_json, FAMILIES)),
        }

    @router.post("/v1/solve", response_model=Solution, responses=OR_TEXT)
    async def solve(body: SolveRequest) -> Response:
        """Legal instances, best first. If there is none, the refusal names the rules."""
        found = await solvers.ask(body.solve)
        return text_response(found) if isinstance(found, Output) else JSONResponse(found)

    @router.post("/v1/check", response_model=Verdicts)
    async def check(body: CheckRequest) -> Response:
        """For each instance, the rules that it breaks and the nearest legal instance."""
        return JSONResponse(await solvers.ask(body.check))

    return router


def _family_json(family: Family) -> dict[str, Any]:
    own = {key: getattr(family, key) for key in ("name", "op", "device_op", "summary")}
    parameters = [
        {key: getattr(each, key) for key in ("name", "meaning", "is_runtime")}
        | {"usual": list(map(show, each.usual[:20]))}
        for each in family.parameters
    ]
    return own | {"parameters": parameters}
