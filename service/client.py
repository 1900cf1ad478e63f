"""A typed client of the REST service."""

import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from ipaddress import ip_address
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from cktune.service import replies
from cktune.service.replies import Job, State
from cktune.service.schemas import JobRequest
from cktune.solver import CktuneError, InputError, Problem, Violation
from cktune.solver.engine.pins import Pins

__all__ = ["Client", "Job", "JobRequest", "ServiceError", "State"]

R = TypeVar("R", bound=BaseModel)

_PATIENCE_SECONDS = 120  # with a server that is down, while waiting for a job


class ServiceError(CktuneError):
    """`status` is the HTTP status, or None if no answer came."""

    def __init__(
        self, message: str, status: int | None = None, violations: Sequence[Violation] = ()
    ) -> None:
        super().__init__(message)
        self.status, self.violations = status, list(violations)


class Client:
    """`token` defaults to the variable `CKTUNE_TOKEN`."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", *, token: str | None = None, timeout: float = 120
    ) -> None:
        token = (token or os.environ.get("CKTUNE_TOKEN", "")).strip()
        if not token.isprintable():
            raise InputError("the token holds a control character")
        try:
            address = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:  # httpx's message may repeat a password
            raise InputError("the server's URL is like http://host:8000") from None
        self.url = str(address.copy_with(userinfo=b"", query=None)).rstrip("/")
        headers = {b"Authorization": f"Bearer {token}".encode()} if token else {}
        # With a transport of its own, httpx takes no proxy from the environment.
        direct = httpx.HTTPTransport() if _is_this_machine(address.host) else None
        self._http = httpx.Client(
            base_url=address, headers=headers, timeout=timeout, transport=direct
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def best(
        self,
        problem: Problem | str,
        *,
        arch: str,
        epilogue: str | None = None,
        compute_units: int | None = None,
        compiler: str | None = None,
        ck: str | None = None,
        backend: str | None = None,
        max_error: float | None = None,
        consumer: str | None = None,
    ) -> replies.Best:
        query = _given(problem=str(problem), arch=arch, epilogue=epilogue, max_error=max_error)
        query |= _given(compute_units=compute_units, compiler=compiler, ck=ck, backend=backend)
        query |= _for(consumer)
        return self._ask(replies.Best, "GET", "/v1/best", params=query)

    def best_of_each(
        self,
        problems: Sequence[Problem | str],
        *,
        arch: str,
        compute_units: int | None = None,
        compiler: str | None = None,
        ck: str | None = None,
        backend: str | None = None,
        max_error: float | None = None,
        consumer: str | None = None,
    ) -> list[replies.Best | replies.Unanswered]:
        body = _given(problems=list(map(str, problems)), arch=arch, max_error=max_error)
        body |= _given(compute_units=compute_units, compiler=compiler, ck=ck, backend=backend)
        return self._ask(replies.Batch, "POST", "/v1/best", json=body | _for(consumer)).answers

    def forget(
        self,
        problem: Problem | str,
        *,
        arch: str,
        epilogue: str | None = None,
        instance: str | None = None,
        compute_units: int | None = None,
        compiler: str | None = None,
        ck: str | None = None,
        backend: str | None = None,
        dry_run: bool = False,
    ) -> replies.Forgotten:
        """Withdraws the problem's results. Each keyword narrows what is withdrawn."""
        body = _given(problem=str(problem), arch=arch, epilogue=epilogue, instance=instance)
        body |= _given(compute_units=compute_units, compiler=compiler, ck=ck, backend=backend)
        return self._ask(replies.Forgotten, "POST", "/v1/forget", json=body | {"dry_run": dry_run})

    def solve(
        self,
        problem: Problem | str | None = None,
        *,
        arch: str,
        op: str | None = None,
        family: str | None = None,
        dtype: str | None = None,
        layout: str | None = None,
        epilogue: str | None = None,
        pins: Pins | None = None,
        max_error: float | None = None,
        consumer: str | None = None,
        stock: bool = False,
        limit: int = 20,
    ) -> list[replies.Proposal]:
        body = _given(arch=arch, op=op, family=family, dtype=dtype, epilogue=epilogue, limit=limit)
        body |= _given(layout=layout, problem=problem and str(problem), set=pins and dict(pins))
        body |= _given(max_error=max_error, stock=stock or None) | _for(consumer)
        return self._ask(replies.Solution, "POST", "/v1/solve", json=body).instances

    def check(
        self, instances: str, *, arch: str, problem: Problem | str | None = None
    ) -> list[replies.VerdictReply]:
        """`instances` is instance lines, or C++ source."""
        body = _given(instances=instances, arch=arch, problem=problem and str(problem))
        return self._ask(replies.Verdicts, "POST", "/v1/check", json=body).verdicts

    def submit(self, request: JobRequest) -> Job:
        body = request.model_dump(mode="json", exclude_defaults=True, by_alias=True)
        return self._ask(Job, "POST", "/v1/jobs", json=body)

    def job(self, job_id: str) -> Job:
        return self._ask(Job, "GET", f"/v1/jobs/{quote(job_id, safe='')}")

    def cancel(self, job_id: str) -> Job:
        return self._ask(Job, "DELETE", f"/v1/jobs/{quote(job_id, safe='')}")

    def jobs(self, state: State | None = None) -> Iterator[replies.JobSummary]:
        """Every job, the newest first."""
        query = _given(state=state)
        while True:
            page = self._ask(replies.JobPage, "GET", "/v1/jobs", params=query)
            yield from page.jobs
            if page.next is None:
                return
            query["before"] = page.next

    def wait(self, job_id: str, watcher: Callable[[Job], object] = lambda _: None) -> Job:
        """The job, once it has ended in any way. The wait outlasts a restart of the server."""
        heard_at = time.monotonic()
        while True:
            try:
                job = self.job(job_id)
            except ServiceError as error:
                is_down = error.status is None or error.status > 500
                if not is_down or time.monotonic() > heard_at + _PATIENCE_SECONDS:
                    raise
            else:
                heard_at = time.monotonic()
                watcher(job)
                if not job.state.is_open:
                    return job
            time.sleep(0.5)

    def workers(self) -> list[replies.Worker]:
        return self._ask(replies.Workers, "GET", "/v1/workers").workers

    def _ask(self, reply: type[R], method: str, path: str, **content: Any) -> R:
        try:
            response = self._http.request(method, path, **content)
        except httpx.HTTPError as error:
            raise ServiceError(f"cannot reach {self.url}: {error}") from None
        status = response.status_code
        try:
            if response.is_success:
                return reply.model_validate_json(response.content)
            refusal = replies.Refusal.model_validate_json(response.content)
        except ValidationError:
            message = f"{self.url} answered {status}, not as cktune would"
            raise ServiceError(message, status) from None
        hint = "; CKTUNE_TOKEN holds the token" if status == 401 else ""
        raise ServiceError(refusal.detail + hint, status, refusal.violations)


def _is_this_machine(host: str) -> bool:
    """A proxy could not reach such a server, and would see the token."""
    if f".{host}".rstrip(".").endswith(".localhost"):
        return True
    try:
        found = [ip_address(each[4][0]) for each in socket.getaddrinfo(host, None)]
    except (OSError, ValueError):  # perhaps only the proxy knows the name
        return False
    addresses = (getattr(each, "ipv4_mapped", None) or each for each in found)
    return any(each.is_loopback or each.is_unspecified for each in addresses)


def _for(consumer: str | None) -> dict[str, Any]:
    return _given(**{"for": consumer})


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
