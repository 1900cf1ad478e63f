"""Who is let in, the limits, and that no request gets a 500."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import anyio
import pytest

from cktune.service.client import Client
from cktune.service.jobs import queue
from cktune.service.rest import solver_pool
from cktune.service.schemas import LARGEST_BODY, MOST_PROBLEMS
from fakes import JOB


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://site.test"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Host": "site.test:8000"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_foreign_web_page_is_refused(new_service, headers):
    service = new_service()
    assert service.post("/v1/jobs", json=JOB, headers=headers).status_code == 403
    assert service.get("/v1/jobs", headers=headers).status_code == 403


def test_with_a_token_all_but_health_needs_it(new_service, tuned):
    tuned()
    service = new_service(token="secret")
    assert service.get("/healthz").json() == {"status": "ok"}
    cached = f"/v1/best?arch=gfx1030&problem={JOB['problem']}"
    paths = [cached, "/", "/page/main.js", "/metrics", "/openapi.json", "/v1/jobs"]
    for path in paths:
        assert service.get(path, headers={"Authorization": "Bearer secret"}).status_code == 200
        assert service.get(path, auth=("anyone", "secret")).status_code == 200
    spec = service.app.openapi()["paths"]
    every = [(method, path) for path in spec.keys() - {"/healthz"} for method in spec[path]]
    for method, path in [*every, *(("get", path) for path in paths)]:
        for given in ("", "Bearer wrong", "Bearer", "secret", "Basic secret", "Basic c2VjcmV0"):
            response = service.request(method, path, headers={"Authorization": given})
            assert response.status_code == 401, (method, path, given)


def test_the_limits_refuse_with_their_cause(service, monkeypatch):
    def refusal(path, **content):
        response = service.post(path, **content)
        return response.status_code, response.json()["detail"]

    assert service.get("/v1/jobs/nothing").status_code == 404
    assert refusal("/v1/jobs", json=JOB | {"problem": " " * LARGEST_BODY})[0] == 413
    assert refusal("/v1/jobs", data=JOB)[0] == 415
    assert refusal("/v1/jobs", content=iter([b"{}"]))[0] == 411
    for path, body, cause in [
        ("/v1/best", {"problems": ["x"] * (MOST_PROBLEMS + 1)}, "at most 1000 items"),
        ("/v1/solve", {"limit": 10**6}, "`limit` must be at most 200"),
        ("/v1/solve", {"problem": "conv-fwd fp16 C=9999999999 K=1 input=1 filter=1"}, "C must be"),
        ("/v1/check", {"instances": "x\n" * 2000}, "takes 1 to 1000"),
    ]:
        status, detail = refusal(path, json=body | {"arch": "gfx1030"})
        assert status == 422 and cause in detail

    monkeypatch.setattr(queue, "LONGEST_QUEUE", 0)
    assert refusal("/v1/jobs", json=JOB)[0] == 429


def test_text_that_is_not_unicode_is_no_server_error(service):
    headers = {"Content-Type": "application/json"}
    for path, body in [
        ("/v1/check", r'{"arch": "gfx1030", "instances": "\ud800"}'),
        ("/v1/check", r'{"arch": "gfx1030", "instances": ["\"\ud800\""]}'),
        ("/v1/solve", r'{"arch": "gfx1030", "set": {"K1": "\ud800", "\ud800": 1}}'),
        ("/v1/best", r'{"arch": "gfx1030", "problems": ["\ud800"]}'),
        ("/v1/jobs", r'{"arch": "gfx1030", "problem": "\ud800"}'),
        ("/v1/jobs", json.dumps({"arch": "gfx1030", "workload": JOB["problem"] + " # \ud800"})),
        ("/v1/jobs", "[" * 100_000),
    ]:
        assert service.post(path, content=body, headers=headers).status_code < 500


def test_the_solver_is_stopped_at_its_limit_and_its_queue_is_bounded(monkeypatch):
    monkeypatch.setattr(solver_pool, "SOLVER_SECONDS", 1)
    monkeypatch.setattr(solver_pool, "MOST_WAITING", 1)
    errors = []

    async def ask(pool):
        with pytest.raises((solver_pool.SolverTimeoutError, solver_pool.BusyError)) as raised:
            await pool.ask(time.sleep, 3600)
        errors.append(raised.type)

    async def crowd():
        pool = solver_pool.SolverPool()
        async with anyio.create_task_group() as group:
            for _ in range(4):
                group.start_soon(ask, pool)

    anyio.run(crowd)
    assert errors == [solver_pool.BusyError, *[solver_pool.SolverTimeoutError] * 3]


def test_schemathesis_finds_no_server_error(launch, new_postgres_url, tmp_path):
    server = launch("serve", "--port=0", "--db", new_postgres_url(), CKTUNE_TOKEN="secret")
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
        "--header=Authorization: Bearer secret",
        "--checks=not_a_server_error,response_schema_conformance",
        "--phases=examples,coverage,fuzzing",
        *("--max-examples=15", "--seed=1", "--request-timeout=120", "--suppress-health-check=all"),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Traceback" not in server.log


def test_every_route_refuses_a_query_parameter_that_it_would_ignore(tuned, new_service):
    tuned()
    with new_service() as service:
        for path, methods in service.app.openapi()["paths"].items():
            for method in methods:
                response = service.request(method, path, params={"odd": 1})
                assert (response.status_code, "'odd'" in response.text) == (422, True), path
        cached = f"/v1/best?arch=gfx1030&problem={JOB['problem']}"
        assert service.get(cached).json()["match"] == "exact"
        assert "did you mean epilogue?" in service.get(f"{cached}&epilog=bias").json()["detail"]
        assert "given 2 times" in service.get(f"{cached}&arch=gfx1030").json()["detail"]
        assert service.get("/?from=chat").status_code == 200


def test_only_another_machines_server_is_asked_through_a_proxy(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)  # a proxy is given the whole URL
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"workers": []}')

    paths, resolve = [], socket.getaddrinfo

    def fake_resolve(host, *rest):
        if host == "lab.test":
            raise socket.gaierror
        return resolve("127.0.0.1" if host == "alias.test" else host, *rest)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        port = server.server_port
        monkeypatch.setattr(socket, "getaddrinfo", fake_resolve)
        for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")
        for host in ("127.0.0.1", "localhost", "127.1", "alias.test", "lab.test"):
            with Client(f"{host}:{port}", token="secret") as client:
                client.workers()
        server.shutdown()
    assert paths == [*["/v1/workers"] * 4, f"http://lab.test:{port}/v1/workers"]
