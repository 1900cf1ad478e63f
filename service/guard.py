"""Who may talk to the service, and how much they may say."""

import ipaddress
import secrets
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse

LARGEST_BODY = 64 * 1024


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """HTTP middleware. With no token, only programs on this machine get through."""

    def __init__(self, token: str | None) -> None:
        self._token = token

    async def __call__(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        if refusal := self._refusal(request):
            status, reason = refusal
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            return JSONResponse({"detail": reason}, status, headers)
        return await call_next(request)

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers = request.headers
        host = headers.get("host", "")
        if request.scope["path"] == "/healthz":
            return None
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = secrets.compare_digest(given.encode("latin-1"), self._token.encode())
            if not (scheme.lower() == "bearer" and matches):
                return 401, "send the header `Authorization: Bearer TOKEN`"
        # A web page can reach loopback by pointing its own domain there, but not hide that name.
        elif not is_loopback(_host_name(host)):
            return 403, "without a token, the service answers only as localhost"
        if "origin" in headers and headers["origin"].partition("://")[2] != host:
            return 403, "requests from other web pages are refused"
        if "transfer-encoding" in headers:
            return 411, "a body needs a Content-Length"
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            return 413, f"a body is at most {LARGEST_BODY} bytes"
        return None


def _host_name(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
