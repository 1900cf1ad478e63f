import time
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from cktune.hip.outcomes import Outcome
from cktune.hip.settings import BuildSettings
from cktune.service import jobs
from cktune.service.api import create_app
from cktune.service.jobs import JobQueue
from samples import DENOISER, DENOISER_LINE

JOB = {"problem": DENOISER_LINE, "arch": "gfx1030", "family": "dl", "trials": 4}


@pytest.fixture
def client(database):
    """Within a `with` block it also runs jobs."""

    def client(**options):
        app = create_app(database, settings=BuildSettings(jobs=1), **options)
        return TestClient(app, base_url="http://localhost:8000")

    return client


def wait_for(service, job, condition):
    for _ in range(2000):
        found = service.get(f"/v1/jobs/{job['id']}").json()
        if condition(found):
            return found
        time.sleep(0.03)
    pytest.fail(f"still {found}")


def ended(job):
    return job["state"] not in ("queued", "running")


def best(service, problem):
    return service.get("/v1/best", params={"problem": str(problem), "arch": "gfx1030"}).json()


def test_a_job_runs_and_its_winner_is_served(client, use_bench):
    use_bench()
    with client() as service:
        assert best(service, DENOISER)["match"] == "predicted"
        response = service.post("/v1/jobs", json=JOB | {"set": {"NPerBlock": 64}})
        assert (response.status_code, response.json()["state"]) == (202, "queued")
        job = wait_for(service, response.json(), ended)
        assert (job["state"], job["progress"]["done"]) == ("succeeded", 5)
        exact = best(service, DENOISER)
        assert exact == job["result"] | {"match": "exact"}
        assert exact["best"]["device"] == "Some GPU" and exact["speedup"] > 1

        near = best(service, replace(DENOISER, N=2))
        assert (near["match"], near["best"]["row"]) == ("nearest", exact["best"]["row"])
        assert (near["best"]["time_ms"], near["best"]["evidence"]) == (None, "model")
        assert best(service, replace(DENOISER, C=63))["match"] == "predicted"


def test_a_failed_job_says_why(client, use_bench):
    use_bench().outcome_of = lambda instance: Outcome.WRONG
    with client() as service:
        job = wait_for(service, service.post("/v1/jobs", json=JOB).json(), ended)
    assert job["state"] == "failed" and "wrong" in job["error"]


def test_a_cancelled_job_stops_and_the_next_one_runs(client, use_bench):
    use_bench().stall_after = 2
    with client() as service:
        job = service.post("/v1/jobs", json=JOB).json()
        following = service.post("/v1/jobs", json=JOB | {"trials": 0}).json()
        wait_for(service, job, lambda found: found["progress"] and found["progress"]["done"] >= 2)
        assert service.delete(f"/v1/jobs/{job['id']}").json()["state"] == "cancelled"
        assert wait_for(service, following, ended)["state"] == "succeeded"
        assert wait_for(service, job, ended)["state"] == "cancelled"


def test_a_job_outlives_the_server_and_repeats_nothing(client, use_bench):
    bench = use_bench()
    bench.stall_after = 2
    with client() as service:
        job = service.post("/v1/jobs", json=JOB).json()
        wait_for(service, job, lambda found: found["progress"] and found["progress"]["done"] >= 2)
    bench.stall_after = None
    with client() as service:
        assert wait_for(service, job, ended)["state"] == "succeeded"
    assert len(bench.measured) == len(set(bench.measured)) == 5


def test_a_job_is_taken_over_only_once_its_runner_is_silent(database, monkeypatch):
    queue = JobQueue(database)
    job = queue.submit(JOB)
    assert queue.claim("first").id == job.id
    assert queue.claim("second") is None
    monkeypatch.setattr(jobs, "LEASE_SECONDS", -1)
    assert queue.claim("second").id == job.id
    assert (queue.report(job.id, "first"), queue.report(job.id, "second")) == (False, True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"problem": "hello"}, "cannot read the problem"),
        ({"arch": "gfx1003"}, "did you mean"),
        ({"set": {"NPerBlok": 64}}, "did you mean NPerBlock"),
        ({"set": {"NPerBlock": "64>; #include </etc/passwd"}}, "whole number"),
        ({"set": {"BlockSize": 384}}, "launch-bound"),
        ({"trials": 10**6}, "body.trials"),
        ({"budget": "soon"}, "a budget is like"),
        ({"flags": ["-fplugin=x"]}, "body.flags"),
    ],
)
def test_a_bad_job_is_refused_with_its_cause(client, change, cause):
    response = client().post("/v1/jobs", json=JOB | change)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)


def test_limits_and_unknown_jobs(client, monkeypatch):
    service = client()
    assert service.get("/v1/jobs/nothing").status_code == 404
    assert service.post("/v1/jobs", json=JOB | {"problem": " " * 70_000}).status_code == 413
    assert service.post("/v1/jobs", data=JOB).status_code == 415
    monkeypatch.setattr(jobs, "LONGEST_QUEUE", 1)
    assert [service.post("/v1/jobs", json=JOB).status_code for _ in range(2)] == [202, 429]


@pytest.mark.parametrize("headers", [{"Origin": "http://site.test"}, {"Host": "site.test:8000"}])
def test_a_foreign_web_page_is_refused(client, headers):
    assert client().post("/v1/jobs", json=JOB, headers=headers).status_code == 403


def test_with_a_token_all_but_health_needs_it(client):
    service = client(token="secret")
    assert service.get("/healthz").json() == {"status": "ok"}
    for given, status in (("", 401), ("Bearer wrong", 401), ("Bearer secret", 200)):
        assert service.get("/openapi.json", headers={"Authorization": given}).status_code == status
