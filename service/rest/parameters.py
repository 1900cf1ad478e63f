"""Refusing the query parameters that a route would ignore."""

from collections import Counter

from fastapi import Request

from cktune.solver.errors import InputError, quoted, unknown


async def check_query(request: Request) -> None:
    """A dependency of every route. It reads the route's parameters from the OpenAPI spec, so a web
    page, which is not in the spec, takes any link."""
    given = Counter(name for name, _ in request.query_params.multi_items())
    paths = request.app.openapi()["paths"] if given else {}
    if not (operation := paths.get(request.scope["route"].path, {}).get(request.method.lower())):
        return
    known = {x["name"]: x["schema"] for x in operation.get("parameters", ()) if x["in"] == "query"}
    for name, count in given.items():
        if not known:
            raise InputError(f"this request takes no query parameter, but has {quoted(name)}")
        if name not in known:
            raise unknown("query parameter", name, known)
        if count > 1 and known[name].get("type") != "array":
            raise InputError(f"the query parameter {name} is given {count} times")
