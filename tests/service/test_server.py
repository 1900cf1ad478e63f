"""`cktune serve` as a real process, with the client and `--server`."""

import json
import socket
from dataclasses import replace

import pytest

from cktune.codegen import instance_line, read_instance
from cktune.service.client import Client, JobRequest, ServiceError, State
from cktune.solver import check
from fakes import ENVIRONMENT, FEW, JOB
from samples import DENOISER, DENOISER_LINE, GARBAGE
from servers import PASSWORD, eventually, living


@pytest.mark.each_database
def test_after_kill_9_a_restart_resumes_and_no_child_is_left(launch, ledger, database_url, store):
    ledger.hold("build", after=2)
    server = launch("serve", "--port=0", "--db", database_url)
    client = Client(server.url)
    job = client.submit(JobRequest(**JOB))
    eventually(server.held_children)
    eventually(lambda: 2 <= len(store.latest(DENOISER, ENVIRONMENT)) == len(ledger.read("measure")))
    server.kill()

    ledger.release()
    server = launch("serve", "--port=0", "--db", database_url)
    job = Client(server.url).wait(job.id)
    rows = [entry["row"] for entry in ledger.read("measure")]
    assert (job.state, job.progress.done, len(rows), len(set(rows))) == ("succeeded", 5, 5, 5)
    assert {each.instance.row for each in store.latest(DENOISER, ENVIRONMENT).values()} == set(rows)
    assert f"Job {job.id} resumes" in server.log and PASSWORD not in server.log


def test_cancelling_stops_the_compilers(launch, ledger, database_url):
    ledger.hold("build")
    server = launch("serve", "--port=0", "--db", database_url)
    client = Client(server.url)
    job = client.submit(JobRequest(**JOB))
    compilers = eventually(server.held_children)
    assert client.cancel(job.id).state is State.CANCELLED
    eventually(lambda: not living(compilers))


def test_two_servers_on_one_database_never_run_a_job_twice(launch, ledger, new_postgres_url):
    url = new_postgres_url()
    ledger.hold("measure")
    servers = [launch("serve", "--port=0", "--db", url) for _ in range(2)]  # both migrate it
    clients = [Client(server.url) for server in servers]
    ids = set()
    for batch in range(1, 5):
        request = JobRequest(**JOB | {"problem": str(replace(DENOISER, N=batch)), "trials": 1})
        ids |= {client.submit(request).id for client in clients}
    eventually(lambda: len({entry["home"] for entry in ledger.read("held")}) == 2)
    ledger.release()
    assert [clients[0].wait(each).state for each in ids] == ["succeeded"] * 4
    measured = [(entry["problem"], entry["row"]) for entry in ledger.read("measure")]
    assert len(measured) == len(set(measured)) == 8
    logs = servers[0].log + servers[1].log
    assert [logs.count(f"Job {each} starts") for each in ids] == [1] * 4


def test_the_client_and_the_commands_use_a_server(launch, cktune, database_url):
    url = launch("serve", "--port=0", "--db", database_url, CKTUNE_TOKEN="secret").url
    remote = ("--arch=gfx1030", "--server", url)

    def run(*arguments):
        return cktune(*arguments, *remote, CKTUNE_TOKEN="secret", CKTUNE_DB="unused.db")

    assert "CKTUNE_TOKEN" in cktune("best", DENOISER_LINE, *remote).stderr
    assert run("best", DENOISER_LINE).returncode == 1
    pins = ("--family=dl", "--set=BlockSize=256", "--set=NPerBlock=64", "--set=MPerBlock=64,128")
    tuned = run("tune", DENOISER_LINE, *pins, "--trials=2", "--budget=1h", "--json")
    answer = json.loads(tuned.stdout)
    assert json.loads(run("best", DENOISER_LINE, "--json").stdout) == answer
    assert (
        run("best", DENOISER_LINE).stdout == cktune("best", DENOISER_LINE, remote[0]).stdout != ""
    )
    guess = run("best", str(replace(DENOISER, N=2)), "--fallback")
    assert (
        read_instance(guess.stdout).row == answer["best"]["row"] and "has not run" in guess.stderr
    )
    assert "no compiler flags" in run("tune", DENOISER_LINE, "--flag=-O2").stderr

    with Client(url, token="secret") as client:
        (job,) = client.jobs()
        assert (job.state, job.request["trials"]) == (State.SUCCEEDED, 2)
        exact, unread = client.best_of_each([DENOISER, "hello"], arch="gfx1030")
        assert (exact.match, exact.speedup, unread.problem) == ("exact", answer["speedup"], "hello")
        (first,) = client.solve(DENOISER, arch="gfx1030", family="dl", pins=FEW, limit=1)
        assert check(first.to_instance(), arch="gfx1030", problem=DENOISER).valid
        assert not client.check(instance_line(GARBAGE), arch="gfx1030")[0].valid
        with pytest.raises(ServiceError) as raised:
            client.solve(arch="gfx1030", family="dl", pins={"BlockSize": 384})
        assert (raised.value.status, raised.value.violations[0].rule) == (422, "launch-bound")


def test_a_server_that_is_down_is_named_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ServiceError, match=f"cannot reach http://{address}:"):
            Client(f"http://me:{PASSWORD}@{address}").workers()
