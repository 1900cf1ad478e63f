"""The error replies, in words that suit both a REST body and the page's forms."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from cktune.service.jobs.queue import QueueFullError
from cktune.service.jobs.wording import in_rest_words
from cktune.service.rest.solver_pool import BusyError
from cktune.service.store.database import DatabaseError
from cktune.service.tuning.executors import UnavailableError
from cktune.solver import CktuneError, ConflictError

_STATUS = {QueueFullError: 429, BusyError: 429, DatabaseError: 503}
# By the type of pydantic's error. The other types keep pydantic's own words.
_DEMANDS = {
    "missing": "is required",
    "extra_forbidden": "is not known here",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
    "float_parsing": "must be a number",
    "greater_than_equal": "must be at least {ge:,.0f}",
    "less_than_equal": "must be at most {le:,.0f}",
    "literal_error": "must be {expected}",
    "string_too_long": "must have at most {max_length:,} characters",
}


def handle_errors(app: FastAPI) -> None:
    app.exception_handler(CktuneError)(_refuse)
    app.exception_handler(UnavailableError)(_refuse_unavailable)
    app.exception_handler(ClientDisconnect)(_refuse_cut_off)
    app.exception_handler(RequestValidationError)(_refuse_malformed)


def _refuse(_: Request, error: CktuneError) -> JSONResponse:
    body: dict[str, Any] = {"detail": _printable(in_rest_words(str(error)))}
    if isinstance(error, ConflictError):
        body["violations"] = [asdict(violation) for violation in error.violations]
        body["nearest_pins"] = error.nearest_pins
    return JSONResponse(body, _STATUS.get(type(error), 422))


def _refuse_unavailable(_: Request, error: UnavailableError) -> JSONResponse:
    return JSONResponse({"detail": f"waiting for {error}"}, 503)


def _refuse_cut_off(_: Request, __: ClientDisconnect) -> JSONResponse:
    return JSONResponse({"detail": "the upload was cut off"}, 400)


def _refuse_malformed(_: Request, error: RequestValidationError) -> JSONResponse:
    if isinstance(error.body, bytes):  # FastAPI parses no other type of content
        return JSONResponse({"detail": "send the header `Content-Type: application/json`"}, 415)
    return JSONResponse({"detail": _printable("; ".join(_causes(error.errors()[:10])))}, 422)


def _causes(errors: Sequence[Any]) -> Iterator[str]:
    """One for each key. A key that takes several types has an error for each type."""
    demands: dict[str, dict[str, None]] = {}
    for error in errors:
        place, *path = error["loc"]
        # After the key come indices, inner keys, and pydantic's names for a union's types.
        inner = (x for x in map(str, path[1:]) if x.isalnum() and x not in ("int", "str"))
        is_keyed = path and isinstance(path[0], str)
        subject = f"`{'.'.join([path[0], *inner])}`" if is_keyed else f"the {place}"
        if demand := _DEMANDS.get(error["type"]):
            demand = demand.format(**error.get("ctx", {}))
        demands.setdefault(subject, {})[demand or f"is not right: {error['msg']}"] = None
    return (f"{subject} {', or '.join(own)}" for subject, own in demands.items())


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
