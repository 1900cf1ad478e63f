"""Jobs, through a server inside the test's process."""

import errno
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import event

from cktune.hip.processes import Processes
from cktune.hip.results import Outcome
from cktune.hip.settings import BuildSettings
from cktune.service.jobs import queue as jobs
from cktune.service.jobs.queue import JobQueue
from cktune.service.jobs.run import JobRun
from cktune.service.schemas import JobRequest
from cktune.service.store.store import Store
from cktune.service.tuning.executors import LocalPool
from cktune.solver import find_target
from fakes import FEW, JOB, STOCK
from samples import DENOISER
from servers import eventually


def submit(service, **changes):
    response = service.post("/v1/jobs", json=JOB | changes)
    assert response.status_code == 202, response.text
    return response.json()


def wait_for(service, job, condition=lambda job: job["state"] not in ("queued", "running")):
    def found():
        now = service.get(f"/v1/jobs/{job['id']}").json()
        return condition(now) and now

    return eventually(found)


def has_done_two(job):
    return job["progress"] and job["progress"]["done"] >= 2


@pytest.mark.each_database
def test_a_job_runs_and_its_winner_is_served(service):
    job = submit(service)
    assert job["state"] == "queued"
    job = wait_for(service, job)
    progress = job["progress"]
    assert (job["state"], progress["done"], progress["trials"]) == ("succeeded", 5, 4)
    assert (progress["stock_ms"], progress["timed_on"]) == (9, "Some GPU")
    assert progress["curve"][0] == [1, 9]
    assert progress["curve"][-1][1] == job["result"]["best"]["time_ms"] < 9
    served = service.get("/v1/best", params={"problem": str(DENOISER), "arch": "gfx1030"})
    assert served.json() == job["result"] | {"match": "exact"}
    metrics = service.get("/metrics").text
    assert 'cktune_jobs{state="succeeded"} 1.0' in metrics
    assert 'cktune_measurements_total{outcome="ok"}' in metrics
    assert 'route="/v1/jobs/{job_id}",status="200"' in metrics and job["id"] not in metrics


@pytest.mark.each_database
def test_a_workload_is_a_job_too_and_resumes_like_one(new_service, use_executor):
    second = replace(DENOISER, N=2)
    text = f"\ufeff{DENOISER}  # first\r\n{second}\r\n{second}\r\nconvfp16 -n x\r\n"
    executor = use_executor()
    executor.stall_after = 2
    with new_service() as service:
        job = submit(service, problem=None, workload=text, pick=1, budget="1h")
        wait_for(service, job, has_done_two)
    executor.stall_after = None
    with new_service() as service:
        result = wait_for(service, job)["result"]
        body = {"problems": [str(DENOISER), str(second)], "arch": "gfx1030"}
        answers = service.post("/v1/best", json=body).json()["answers"]
    assert [(x["names"], x["weight"]) for x in result["layers"]] == [(["first"], 1), ([], 2)]
    assert (len(result["rows"]), result["refusals"][0]["line"]) == (1, 4)
    assert [each["match"] for each in answers] == ["exact", "exact"]
    assert len(executor.measured) == 2 * len(set(executor.measured)) == 2 * (4 + 1)


def test_a_failed_job_says_why(service, use_executor):
    use_executor().outcome_of = lambda instance: Outcome.WRONG
    job = wait_for(service, submit(service))
    assert job["state"] == "failed" and "wrong" in job["error"]


@pytest.mark.each_database
def test_a_cancelled_job_stops_and_the_next_one_runs(service, use_executor):
    use_executor().stall_after = 2
    job, following = submit(service), submit(service, trials=0)
    wait_for(service, job, has_done_two)
    wait_for(service, following, lambda found: found["waiting_for"] == "its turn")
    assert service.delete(f"/v1/jobs/{job['id']}").json()["state"] == "cancelled"
    assert wait_for(service, following)["state"] == "succeeded"
    assert wait_for(service, job)["state"] == "cancelled"


@pytest.mark.each_database
def test_a_job_outlives_the_server_and_repeats_not_even_a_crash(new_service, use_executor):
    executor = use_executor()
    executor.stall_after = 2
    executor.outcome_of = lambda each: (
        Outcome.CRASHED if len(executor.measured) == 2 else Outcome.OK
    )
    with new_service() as service:
        job = submit(service)
        wait_for(service, job, has_done_two)
    executor.stall_after = None
    with new_service() as service:
        job = wait_for(service, job)
    assert (job["state"], job["progress"]["done"], job["progress"]["total"]) == ("succeeded", 5, 5)
    assert len(executor.measured) == len(set(executor.measured)) == 5


def test_a_job_that_dies_after_each_write_loses_and_repeats_nothing(database, use_executor):
    class Killed(BaseException):
        pass

    executor, queue, retimed = use_executor(), JobQueue(database), []
    executor.final_time_of = lambda instance: retimed.append(instance) or executor.time_of(instance)
    queue.submit(JobRequest(**JOB | {"trials": 2}))
    job = queue.claim(queue.claimable_jobs()[0], "me")
    run = JobRun(job, "me", database, LocalPool(BuildSettings(jobs=1)), None, None, None)
    store = Store(database, job.id)
    for name in ("record", "record_final", "save_winner"):
        original = getattr(Store, name)

        def dying(*arguments, original=original):
            original(*arguments)
            raise Killed

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Store, name, dying)
            for _ in range(3 if name == "record" else 1):
                with pytest.raises(Killed):
                    run.run(Processes())
    result = run.run(Processes())
    stored = [each.instance for each in store.of_job(DENOISER, executor.environment).values()]
    assert executor.measured == stored and len(set(stored)) == 3
    assert sorted(retimed, key=stored.index) == stored
    assert result["stock"]["row"] == STOCK.row


@pytest.mark.each_database
def test_the_same_request_is_one_job_while_it_is_open(database):
    queue = JobQueue(database)
    respelled = {
        "problem": str(DENOISER),
        "arch": "RX 6900 XT",
        "family": "DL",
        "set": dict(reversed((FEW | {"MPerBlock": "64, 128", "NPerBlock": [64]}).items())),
    }
    bodies = [JobRequest(**JOB), JobRequest(**JOB | respelled)] * 4
    with ThreadPoolExecutor(8) as pool:
        (first,) = {job.id for job in pool.map(queue.submit, bodies)}
    others = ({"trials": 5}, {"epilogue": "bias"}, {"arch": "gfx1031"}, {"backend": "cpu"})
    assert len({first, *(queue.submit(JobRequest(**JOB | each)).id for each in others)}) == 5
    queue.cancel(first)
    assert queue.submit(bodies[0]).id != first


@pytest.mark.each_database
def test_one_claimant_gets_a_job_until_it_is_silent(database, monkeypatch):
    queue = JobQueue(database)
    job = queue.submit(JobRequest(**JOB))
    (claimable,) = queue.claimable_jobs()
    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(lambda me: queue.claim(claimable, me) and me, "abcdefgh"))
    assert queue.claimable_jobs() == []
    monkeypatch.setattr(jobs, "LEASE_SECONDS", -1)
    assert queue.claim(queue.claimable_jobs()[0], "late").id == job.id
    assert (queue.report(job.id, winner), queue.report(job.id, "late")) == (False, True)


@pytest.mark.each_database
def test_jobs_are_listed_in_pages(database, new_service):
    queue = JobQueue(database)
    ids = [queue.submit(JobRequest(**JOB | {"trials": n})).id for n in range(5)][::-1]
    queue.cancel(ids[1])
    service, pages, query = new_service(), [], {"limit": 2}
    while not pages or query["before"]:
        page = service.get("/v1/jobs", params=query).json()
        pages.append([job["id"] for job in page["jobs"]])
        query["before"] = page["next"]
        queue.submit(JobRequest(**JOB | {"trials": 10 + len(pages)}))  # which shifts no page
    assert pages == [ids[:2], ids[2:4], ids[4:]]
    (cancelled,) = service.get("/v1/jobs?state=cancelled").json()["jobs"]
    assert cancelled["id"] == ids[1]
    assert service.get("/v1/jobs", params={"before": "0" * 32}).status_code == 422


def test_a_full_cache_disk_fails_the_job_with_its_cause(service, use_executor):
    def build(instances, **_):
        with open("/dev/full", "w") as file:  # noqa: PTH123
            file.write("code")

    use_executor().build = build
    job = wait_for(service, submit(service))
    assert job["state"] == "failed" and f"[Errno {errno.ENOSPC}] No space left" in job["error"]


def test_a_job_waits_out_a_full_database_and_says_so(service, use_executor, database):
    executor, pages = use_executor(), []
    executor.stall_after = 2
    job = submit(service)
    wait_for(service, job, has_done_two)

    @event.listens_for(database._engine, "checkout")
    def limit(connection, *_):  # SQLite then fails just as it does on a full disk
        connection.execute(f"pragma max_page_count = {pages[-1] if pages else 2**30}")

    pages.append(1)
    measure = executor.measure
    executor.measure = lambda *given: replace(measure(*given), samples_ms=(1.5,) * 5000)
    executor.stall_after = None
    waiting = wait_for(service, job, lambda found: "full" in (found["waiting_for"] or ""))
    assert "database or disk is full" in waiting["waiting_for"]
    pages.clear()
    assert wait_for(service, job)["state"] == "succeeded"


def test_a_bad_job_is_refused_with_its_cause(service):
    for change, cause in [
        ({"problem": "hello"}, "cannot read the problem"),
        ({"problem": None}, "either `problem` or `workload`"),
        ({"problem": None, "workload": [{"problem": "hello"}]}, "layer 1: cannot read"),
        ({"problem": None, "workload": []}, "no problem can be tuned"),
        ({"problem": None, "workload": JOB["problem"], "baseline": "x"}, "read the baseline"),
        ({"arch": "gfx1003"}, "did you mean"),
        ({"set": {"NPerBlok": 64}}, "did you mean NPerBlock"),
        ({"set": {"NPerBlock": "64>; #include <other>"}}, "whole number"),
        ({"set": {"BlockSize": 384}}, "launch-bound"),
        ({"trials": 10**6}, "`trials` must be at most 2,000"),
        ({"trials": -1}, "`trials` must be at least 0"),
        ({"stock": "few"}, "`stock` must be a whole number, or must be 'all'"),
        ({"op": "gemm"}, "the problem is conv-fwd, not gemm"),
        ({"workload": [{"problem": "", "weight": 0}]}, "`workload.0.weight` must be at least 1"),
        ({"budget": "soon"}, "a budget is like"),
        ({"backend": "../cpu"}, "`backend` must be 'rocm'"),
        ({"flags": ["-fplugin=x"]}, "`flags` is not known"),
    ]:
        response = service.post("/v1/jobs", json=JOB | change)
        assert response.status_code == 422 and cause in response.json()["detail"], change
    assert service.get("/v1/jobs").json()["jobs"] == []


def test_a_workload_may_mix_a_fused_op_with_others(service, use_executor):
    executor = use_executor(arch="gfx942")
    executor.device = replace(executor.device, target=find_target("gfx942"))
    executor.time_of = executor.final_time_of = lambda instance: instance.tile.m
    fused = "batched_gemm_add_relu_gemm_add 1 1 1 1 0 1 64 64 32 32 2"
    body = {"workload": f"{fused}\ngemm fp16 M=64 N=64 K=64\n", "arch": "gfx942", "family": "xdl"}
    job = service.post("/v1/jobs", json=body | {"trials": 2, "stock": 0}).json()
    assert wait_for(service, job)["state"] == "succeeded"
    header = service.get(f"/v1/jobs/{job['id']}", params={"format": "header"}).text
    assert "prepare_gemm_gemm<Instance" in header and "prepare_gemm<Instance" in header
    served = service.get("/v1/best", params={"problem": fused, "arch": "gfx942"}).json()
    line = served["best"]["cpp"]
    assert served["match"] == "exact" and "MultipleDGemmMultipleD" in line
