"""Access control: the token, the origin and the size of a request."""

import base64
import ipaddress
import secrets

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cktune.service.schemas import LARGEST_BODY, LARGEST_UPLOAD

# A browser runs only this server's scripts, and lets no other page frame or embed an answer.
_POLICY = [
    (b"content-security-policy", b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
]
_SIGN_IN = """<!doctype html>
<html lang="en"><meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>cktune</title>
<h1>cktune needs its token</h1>
<p><a href="">Try again</a> with any user name: the token is the password.
Whoever started this server gave it the token as <code>CKTUNE_TOKEN</code>.</p></html>
"""


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class AccessMiddleware:
    """ASGI middleware. With no token, only programs on this machine get through."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_POLICY]
            await send(message)

        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, reason = refusal
            is_person = status == 401 and "text/html" in Headers(scope=scope).get("accept", "")
            app = response = (
                HTMLResponse(_SIGN_IN, status)
                if is_person
                else JSONResponse({"detail": reason}, status)
            )
            if status == 401:  # `Basic` makes a browser ask for the token, as the password
                response.headers.append("WWW-Authenticate", "Bearer")
                response.headers.append("WWW-Authenticate", 'Basic realm="cktune"')
        await app(scope, receive, send_with_policy)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        if scope["path"] == "/healthz":
            return None
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        is_link = scope["path"] == "/" and headers.get("sec-fetch-mode") == "navigate"
        if headers.get("origin", f"://{host}").partition("://")[2] != host or (
            headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link
        ):
            return 403, "requests from other web pages are refused"
        if self._token:
            given = _token_in(headers.get("authorization", ""))
            if not secrets.compare_digest(given, self._token.encode()):
                return 401, (
                    "send the header `Authorization: Bearer TOKEN`; "
                    "in a browser, the token is the password"
                )
        # A web page can reach loopback by pointing its own domain there, but not hide that name.
        elif not is_loopback(_host_name(host)):
            return 403, "without a token, the service answers only as localhost"
        if "transfer-encoding" in headers:
            return 411, "a body needs a Content-Length"
        largest = LARGEST_UPLOAD if scope["path"] == "/v1/problems" else LARGEST_BODY
        if int(headers.get("content-length", 0)) > largest:
            return 413, f"the request is larger than the limit of {largest >> 20} MiB"
        return None


def _token_in(authorization: str) -> bytes:
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return given.encode("latin-1")
    try:
        return base64.b64decode(given).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _host_name(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
