"""The compose file, as Compose reads it, and its commands as plain processes."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cktune.service.client import Client, JobRequest
from samples import DENOISER, SMALL
from servers import PASSWORD, free_port, program, running_redis

DOCKER = Path(__file__).parents[2] / "docker"
SETTINGS = {
    "CKTUNE_TOKEN": "secret",
    "POSTGRES_PASSWORD": PASSWORD,
    "REDIS_PASSWORD": PASSWORD,
    "GPU_GROUP": "992",
}


def config(**settings):
    plugin = ["docker", "compose"]
    has_plugin = shutil.which("docker") and not run([*plugin, "version"]).returncode
    compose = plugin if has_plugin else [program("docker-compose")]
    options = ["--file", DOCKER / "compose.yaml", "--env-file", os.devnull]
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return run([*compose, *options, "config", "--format=json"], env=inherited | settings)


def run(command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def services(**settings):
    result = config(**SETTINGS | settings)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def test_the_file_is_valid_and_safe_by_default():
    found = services()
    assert {port["host_ip"] for each in found.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }
    assert all(path in str(found["worker"]["devices"]) for path in ("/dev/kfd", "/dev/dri"))
    for name in ("server", "worker"):
        build = found[name]["build"]
        recipe = Path(build["context"], build["dockerfile"]).read_text()
        assert int(re.findall(r"^USER (\d+)$", recipe, re.MULTILINE)[-1]) > 0
        assert 'ENTRYPOINT ["cktune"]' in recipe
    for name in SETTINGS:
        result = config(**SETTINGS | {name: ""})
        assert result.returncode and name in result.stderr


@pytest.mark.compiles
def test_its_commands_tune_a_real_kernel(launch, new_postgres_url, tmp_path):
    """The worker is split in two, with a cache each, so that the build has to travel."""
    found, redis_port = services(CKTUNE_BACKEND="cpu"), free_port()
    here = {
        "postgres:5432/cktune": new_postgres_url().partition("@")[2],
        "redis:6379": f"127.0.0.1:{redis_port}",
        "0.0.0.0": "127.0.0.1",
        "--port=8000": "--port=0",
    }

    def start(name, *more):
        text = re.sub("|".join(here), lambda match: here[match[0]], json.dumps(found[name]))
        service = json.loads(text)
        return launch(*service["command"], *more, real=True, **service["environment"])

    with running_redis(tmp_path, redis_port, found["redis"]["command"]):
        server, measurer = start("server"), start("worker", "--only=measure")
        measurer.ready()
        builder = start("worker", "--only=build")
        builder.ready()
        client = Client(server.url, token="secret")
        pins = json.loads(json.dumps(SMALL.params))
        request = JobRequest(problem=str(DENOISER), arch="gfx1030", family="dl", set=pins, stock=0)
        job = client.wait(client.submit(request).id)
    assert job.state == "succeeded", job.error
    best = client.best(DENOISER, arch="gfx1030").best
    assert (best.to_instance(), best.verified_on, best.time_ms) == (SMALL, "cpu", None)
    assert best.resources.vgprs > 0 and job.result["stock_shipped"] > 0
    assert "build for gfx1030" in builder.log and "building here" not in measurer.log
    assert PASSWORD not in server.log + builder.log + measurer.log
