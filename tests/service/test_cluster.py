"""A server and its workers as real processes around a real Redis. Their executors are fake."""

import json
import subprocess
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest
from redis import Redis

from cktune.codegen import instance_line
from cktune.service.client import Client, JobRequest
from cktune.service.cluster.tasks import Tasks
from cktune.service.store.records import InstanceRecord
from fakes import JOB, STOCK, invented_ms
from samples import DENOISER, SMALL
from servers import PASSWORD, eventually, free_port, living, program, running_redis


@pytest.fixture
def join(launch, broker):
    return lambda *options, **variables: launch("worker", "--broker", broker, *options, **variables)


@pytest.fixture
def server(broker, launch, database_url):
    return launch("serve", "--port=0", "--db", database_url, "--broker", broker)


def test_a_job_finishes_though_a_worker_is_killed_in_mid_task(server, join, ledger):
    workers = {each.home.name: each for each in (join(CKTUNE_JOBS="2"), join(CKTUNE_JOBS="2"))}
    client = Client(server.url)
    eventually(lambda: len(client.workers()) == 2)
    ledger.hold("measure", after=2)
    job = client.submit(JobRequest(**JOB | {"trials": 9}))
    victim = workers[eventually(lambda: ledger.read("held"))[0]["home"]]
    eventually(victim.held_children)
    victim.kill()
    ledger.release()

    job = client.wait(job.id)
    assert (job.state, job.progress.done, job.result["stock"]["time_ms"]) == ("succeeded", 10, 9)
    measured = ledger.read("measure")
    assert len(measured) == len({entry["row"] for entry in measured}) == 10
    best = client.best(JOB["problem"], arch="gfx1030").best
    assert (best.time_ms, best.device) == (invented_ms(best.to_instance()), "Some GPU")
    assert "A measure task was lost" in server.log and len(client.workers()) == 1
    for home in workers:  # one at a time on each GPU
        own = [entry for entry in measured if entry["home"] == home]
        assert all(first["ended"] <= second["started"] for first, second in pairwise(own))
    assert PASSWORD not in server.log + "".join(each.log for each in workers.values())


def test_a_workload_runs_on_the_cluster_from_the_command_line(
    server, join, ledger, cktune, tmp_path
):
    join("--only=build"), join("--only=measure")
    lines = [str(replace(DENOISER, N=batch)) for batch in (1, 2, 2)]
    (tmp_path / "net.txt").write_text("\n".join([*lines, "convfp16 -n x"]))
    (tmp_path / "mine.txt").write_text(instance_line(SMALL))
    result = cktune(
        *("tune", "--workload=net.txt", "--baseline=mine.txt", "--header=tuned.hpp", "--json"),
        *("--arch=gfx1030", "--family=dl", "--set=BlockSize=256", "--set=NPerBlock=64"),
        *("--trials=2", "--pick=1", "--server", server.url),
    )
    layers = [each for each in map(json.loads, result.stdout.splitlines()) if "weight" in each]
    assert [(x["weight"], x["baseline"]["row"]) for x in layers] == [(1, SMALL.row), (2, SMALL.row)]
    assert (result.returncode, "Not tuned: line 4" in result.stderr) == (1, True)
    assert SMALL.family.device_op in (tmp_path / "tuned.hpp").read_text()
    assert (len(ledger.read("build")), len(ledger.read("measure"))) == (4, 8)


def test_a_job_says_what_it_waits_for_and_holds_up_no_other(server, join, ledger):
    measurer, client = join("--only=measure", "--arch=gfx1030"), Client(server.url)

    def waits_for(job, words):
        return eventually(lambda: words in (client.job(job.id).waiting_for or ""))

    elsewhere = client.submit(JobRequest(**JOB | {"arch": "gfx1031"}))
    amd = client.submit(JobRequest(**JOB | {"backend": "rocm"}))
    here = client.submit(JobRequest(**JOB))
    waits_for(elsewhere, "a worker for gfx1031; the cluster has Some GPU (100 compute units)")
    waits_for(amd, "a worker for gfx1030 on the rocm back end")
    waits_for(here, "a worker that builds")

    join("--only=build", FAKE_COMPILER="another clang").ready()
    builder = join("--only=build")
    assert client.wait(here.id).state == "succeeded"
    assert {entry["home"] for entry in ledger.read("build")} == {builder.home.name}
    assert {entry["home"] for entry in ledger.read("measure")} == {measurer.home.name}
    assert client.job(elsewhere.id).state == "queued"


def test_cancelling_stops_a_workers_compilers_and_messages_are_json(server, join, ledger, broker):
    ledger.hold("build")
    worker, client, redis = join(), Client(server.url), Redis.from_url(broker)
    job = client.submit(JobRequest(**JOB))
    compilers = eventually(worker.held_children)
    (queue,) = eventually(lambda: redis.keys("cktune.build.*"))  # the next build waits there
    assert json.loads(redis.lindex(queue, 0))["content-type"] == "application/json"
    client.cancel(job.id)
    eventually(lambda: not living(compilers))
    eventually(lambda: not redis.exists(queue))
    assert ledger.read("build") == []

    children = worker.children()
    worker.stop()
    assert (worker.popen.returncode, living(children), client.workers()) == (0, [], [])


def test_a_killed_servers_compilers_stop_when_their_lease_ends(server, join, ledger, broker):
    ledger.hold("build")
    worker, redis = join(), Redis.from_url(broker)
    Client(server.url).submit(JobRequest(**JOB))
    compilers = eventually(worker.held_children)
    server.kill()
    assert {redis.ttl(lease) in range(1, 16) for lease in redis.keys("cktune:lease:*")} == {True}
    redis.delete(*redis.keys("cktune:lease:*"))  # as those 15 s would
    eventually(lambda: not living(compilers))
    assert ledger.read("build") == []


def test_a_task_that_three_workers_die_with_fails_its_job(server, join, ledger):
    ledger.hold("measure")
    join("--only=build")
    workers = {x.home.name: x for x in [join("--only=measure") for _ in range(4)]}
    client, names = Client(server.url), []
    eventually(lambda: len(client.workers()) == 5)
    job = client.submit(JobRequest(**JOB | {"trials": 0}))
    for deaths in range(3):
        victim = workers[eventually(lambda n=deaths: ledger.read("held")[n:])[0]["home"]]
        names.append(victim.ready()[2])
        victim.stop()
    job = client.wait(job.id)
    assert job.state == "failed" and job.error.endswith(f"measure task: {', '.join(names)}")


def test_a_job_outlasts_its_last_worker_and_fails_on_a_full_disk(server, join, ledger):
    ledger.hold("measure", after=2)
    first, client = join(), Client(server.url)
    job = client.submit(JobRequest(**JOB))
    eventually(first.held_children)
    first.stop()
    eventually(lambda: "a worker" in (client.job(job.id).waiting_for or ""))
    assert (client.job(job.id).state, client.job(job.id).progress.done) == ("queued", 2)
    ledger.release()
    name = join(FAKE_FULL_DISK="1").ready()[2]
    job = client.wait(job.id)
    assert job.state == "failed" and f"on the worker {name}: [Errno 28] No space" in job.error


def test_a_job_outlasts_a_restart_of_redis(launch, ledger, database_url, tmp_path):
    port = free_port()
    ledger.hold("build", after=2)
    with running_redis(tmp_path, port) as broker:
        server = launch("serve", "--port=0", "--db", database_url, "--broker", broker)
        worker, client = launch("worker", "--broker", broker), Client(server.url)
        job = client.submit(JobRequest(**JOB))
        eventually(worker.held_children)
    eventually(lambda: "the broker" in (client.job(job.id).waiting_for or ""))
    assert client.best(JOB["problem"], arch="gfx1030").best.row
    ledger.release()
    with running_redis(tmp_path, port):
        job = client.wait(job.id)
    assert (job.state, job.progress.done) == ("succeeded", 5)
    assert PASSWORD not in server.log + worker.log + str(job)


def test_a_worker_builds_for_itself_what_was_damaged_on_the_way(server, join, ledger, broker):
    ledger.hold("measure")
    measurer, redis = join("--only=measure"), Redis.from_url(broker)
    join("--only=build")
    client = Client(server.url)
    job = client.submit(JobRequest(**JOB))
    eventually(lambda: ledger.read("held") and len(redis.keys("cktune:archive:*")) == 2)
    for archive in redis.keys("cktune:archive:*"):
        redis.set(archive, redis.get(archive)[:-30])
    ledger.release()
    assert client.wait(job.id).state == "succeeded"
    assert [entry["home"] for entry in ledger.read("build")].count(measurer.home.name) == 1


def test_a_task_carries_no_text_for_a_compiler_or_a_path():
    record, built = InstanceRecord.of(STOCK).model_dump(), []
    tasks = Tasks(
        None, SimpleNamespace(build=lambda instances, draft: built.extend(instances) or [])
    )
    for name, change in (("params", {"K1": "2>; int x"}), ("signature", {"layout": "A>; int x"})):
        with pytest.raises(ValueError, match=r"K1|layout"):
            tasks.build([record | {name: record[name] | change}], True)
    tasks.build([record], True)
    assert built == [STOCK]
    ref = {"instance": record, "archive": "../up", "entry_point": "entry", "is_draft": True}
    with pytest.raises(ValueError, match="archive"):
        tasks.measure(ref, str(DENOISER), None)


def test_tasks_and_results_go_over_tls_to_a_trusted_redis_only(launch, cktune, ledger, tmp_path):
    make = "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=redis"
    address = ("-addext", "subjectAltName=IP:127.0.0.1")
    subprocess.run([program("openssl"), *make.split(), *address], cwd=tmp_path, check=True)
    port, trust = free_port(), {"SSL_CERT_FILE": str(tmp_path / "certificate")}
    tls = f"--tls-port {port} --tls-cert-file certificate --tls-key-file key --tls-auth-clients no"
    with running_redis(tmp_path, 0, ["redis-server", "--save", "", *tls.split()]):
        broker = f"--broker=rediss://127.0.0.1:{port}/0"
        launch("worker", broker, **trust)
        client = Client(launch("serve", "--port=0", "--db=results.db", broker, **trust).url)
        assert client.wait(client.submit(JobRequest(**JOB)).id).state == "succeeded"
        assert "certificate verify failed" in cktune("worker", broker).stderr


def test_a_bad_broker_is_refused_without_its_password(cktune, broker):
    for url, cause in [
        (broker.replace(PASSWORD, "hunter3"), "cannot use the broker redis://127.0.0.1"),
        (broker.replace("redis:", "amqp:"), "the broker's URL is like"),
        (broker.replace(PASSWORD, "hunter/2"), "percent-encoded"),
    ]:
        result = cktune("worker", "--broker", url)
        assert result.returncode == 2 and cause in result.stderr and "hunter" not in result.stderr
