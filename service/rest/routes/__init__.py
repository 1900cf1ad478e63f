"""The routes of the REST service, in one module for each resource."""

from typing import Any

from fastapi.responses import PlainTextResponse

from cktune.codegen.formats import Output

Responses = dict[int | str, dict[str, Any]]
# For the OpenAPI spec of a route that takes `format`.
OR_TEXT: Responses = {200: {"content": {"text/plain": {}}}}


def text_response(output: Output) -> PlainTextResponse:
    headers = {"Cktune-Warning": output.warning} if output.warning else None
    return PlainTextResponse(output.text, headers=headers)
