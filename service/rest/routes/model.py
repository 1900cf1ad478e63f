"""All that a form needs to offer. The page knows no op, family, type or format by name."""

from functools import cache
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from cktune.codegen.formats import FORMATS
from cktune.service.replies import State
from cktune.service.schemas import Asker, JobRequest, Reading, SolveRequest
from cktune.solver import Family
from cktune.solver.consumers import CONSUMERS
from cktune.solver.hardware.targets import TARGETS
from cktune.solver.model.parameter import show
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops import FAMILIES, OPS
from cktune.solver.ops.gemm.problem import SCALES
from cktune.solver.readers import EXAMPLE

_BODIES: dict[str, type[BaseModel]] = {
    "solve": SolveRequest,
    "best": Asker,
    "job": JobRequest,
    "problems": Reading,
}
# These keys take any name, so that a wrong one gets a refusal with the nearest right one.
_CHOICES = {"dtype": list(DTYPE_BYTES), "epilogue": list(EPILOGUES), "scale": list(SCALES)}


def model_routes() -> APIRouter:
    router = APIRouter()

    @router.get("/v1/model")
    def model() -> dict[str, Any]:
        """The targets, the families with their parameters, the formats, and the options."""
        return _model_json()

    return router


@cache
def _model_json() -> dict[str, Any]:
    return {
        "targets": [{"name": x.name, "products": x.products} for x in TARGETS.values()],
        "arch": "gfx1030",  # the target that the page starts with
        "states": list(State),
        "ops": list(OPS),
        "dtypes": _CHOICES["dtype"],
        "epilogues": _CHOICES["epilogue"],
        "example": EXAMPLE,
        "families": list(map(_family_json, FAMILIES)),
        "formats": [
            _fields(each, "name", "summary", "suffix", "takes_workloads", "consumer")
            for each in FORMATS.values()
        ],
        "consumers": list(CONSUMERS),
        "options": {name: _options_json(body) for name, body in _BODIES.items()},
    }


def _fields(value: object, *names: str) -> dict[str, Any]:
    return {name: getattr(value, name) for name in names}


def _family_json(family: Family) -> dict[str, Any]:
    parameters = [
        _fields(each, "name", "meaning", "cuda", "is_runtime")
        | {"usual": list(map(show, each.usual[:20]))}
        for each in family.parameters
    ]
    return _fields(family, "name", "op", "device_op", "summary") | {"parameters": parameters}


def _options_json(body: type[BaseModel]) -> list[dict[str, Any]]:
    """The keys of a body that take one number or one word."""
    options = []
    for name, schema in body.model_json_schema(by_alias=True)["properties"].items():
        kinds = schema.get("anyOf", [schema])
        types = {each.get("type") for each in kinds} - {"null"}
        if types <= {"string", "integer", "number", "boolean"}:
            words = [each.get("enum", [each["const"]] if "const" in each else []) for each in kinds]
            words += [["true"]] * ("boolean" in types)
            texts = (each["description"] for each in (schema, *kinds) if "description" in each)
            options.append(
                {
                    "name": name,
                    "meaning": next(texts, ""),
                    "choices": _CHOICES.get(name) or [word for own in words for word in own],
                    "is_number": bool(types & {"integer", "number"}),
                }
            )
    return options
