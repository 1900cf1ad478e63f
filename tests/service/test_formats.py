"""The output formats, and the shapes of replies: alike on the command line and over REST."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from cktune.codegen import header, instance_line
from cktune.codegen.formats import FORMATS
from cktune.hip.toolchain.find import PINNED_CK
from cktune.service import replies
from cktune.service.cli import app
from cktune.service.jobs.wording import in_rest_words
from cktune.service.outputs import HEADER
from cktune.solver import InputError, find_target, solve
from fakes import JOB
from samples import DENOISER, GARBAGE, GFX1030, HALF_COPY
from servers import eventually

GEMM = "gemm fp16 M=512 N=512 K=4096 layout=rcr"
WORKLOAD = f"{DENOISER}\n{replace(DENOISER, N=2)}\n"


@pytest.fixture
def command(database_url):
    def command(*arguments):
        variables = {"CKTUNE_DB": database_url}
        return CliRunner().invoke(app, list(map(str, arguments)), env=variables)

    return command


def assert_alike(response, result):
    """Both give the same text, or both refuse for the same reason."""
    if isinstance(result.exception, InputError):
        detail = in_rest_words(str(result.exception))
        assert (response.status_code, response.json()["detail"]) == (422, detail)
    else:
        assert (response.status_code, response.text) == (200, result.stdout)
        assert result.stdout and response.headers["content-type"].startswith("text/plain")


def finished(service, body):
    path = service.post("/v1/jobs", json=body).headers["location"]
    eventually(lambda: service.get(path).json()["state"] == "succeeded")
    return path


def test_solve_gives_every_format_on_both(service, command):
    for name in FORMATS:
        body = {"problem": str(DENOISER), "arch": "gfx1030", "format": name}
        result = command("solve", DENOISER, "--arch=gfx1030", f"--format={name}")
        assert_alike(service.post("/v1/solve", json=body), result)
        assert (result.exit_code == 0) == (name not in ("config", "aiter"))


@pytest.mark.parametrize("change", [{}, {"N": 2}, {"C": 63}], ids=["exact", "near", "predicted"])
def test_best_gives_every_format_on_both(tuned, new_service, command, change):
    tuned(backend="rocm")
    problem = replace(DENOISER, **change)
    query = {"problem": str(problem), "arch": "gfx1030"}
    with new_service() as service:
        assert service.get("/v1/best", params=query).json()["best"]  # and now it is cached
        for name in FORMATS:
            result = command("best", problem, "--arch=gfx1030", "--fallback", f"--format={name}")
            assert_alike(service.get("/v1/best", params=query | {"format": name}), result)
        row = service.get("/v1/best", params=query | {"format": "row"}).text
    assert ("Evidence: model" if change else "Evidence: measured") in row


def test_a_finished_job_gives_its_result_in_a_format(service, command):
    path = finished(service, JOB)
    for name in FORMATS:
        result = command("best", JOB["problem"], "--arch=gfx1030", f"--format={name}")
        assert_alike(service.get(path, params={"format": name}), result)


def test_a_workload_is_written_whole_or_refused_with_the_reason(service, command, tmp_path):
    path = finished(service, JOB | {"problem": None, "workload": WORKLOAD})
    result = service.get(path).json()["result"]
    assert service.get(path, params={"format": "header"}).text == result["header"]
    rows = service.get(path, params={"format": "row"}).text.splitlines()
    assert len(rows) == len(result["rows"])

    (tmp_path / "layers.txt").write_text(WORKLOAD)
    for name in ("builder", "config"):
        refused = command("tune", "--workload", tmp_path / "layers.txt", f"--format={name}")
        assert "which instance serves which layer" in str(refused.exception)
        assert_alike(service.get(path, params={"format": name}), refused)


def test_an_unfinished_job_and_an_unknown_format_are_refused(new_service, command):
    service = new_service()  # outside a `with` block, it runs no job
    path = service.post("/v1/jobs", json=JOB).headers["location"]
    early, unknown = (service.get(path, params={"format": name}) for name in ("row", "heder"))
    assert (early.status_code, "queued" in early.json()["detail"]) == (409, True)
    assert (unknown.status_code, "'header'" in unknown.json()["detail"]) == (422, True)
    result = command("solve", "--arch=gfx1030", "--format=heder")
    assert (result.exit_code, "header?" in result.stderr) == (2, True)


def test_a_header_states_the_ck_that_it_was_verified_on(tuned):
    answer = tuned(backend="rocm")

    def stated(digest):
        other = replace(answer, environment=replace(answer.environment, ck=digest))
        return re.search("// CK: (.*)", FORMATS["header"].write(other.selection()).text)[1]

    assert stated(PINNED_CK).startswith("verified on the pinned CK")
    assert re.fullmatch(r"verified on a CK other than .* digest ab\?cd\.", stated("ab\ncd"))
    assert "// CK: verified on none." in header([answer.best.instance], GFX1030)


def test_a_header_with_ck_tile_can_be_replaced(tmp_path):
    instances = solve(GEMM, arch="gfx942", family="tile", limit=1)
    (tmp_path / "tuned.hpp").write_text(header(instances, find_target("gfx942")))
    assert HEADER.describes(tmp_path / "tuned.hpp")


def test_a_formats_warning_reaches_the_user(service, command):
    body = {"problem": GEMM, "arch": "gfx942", "family": "tile", "set": {"KBatch": 2}}
    response = service.post("/v1/solve", json=body | {"format": "config"})
    options = ("--arch=gfx942", "--family=tile", "--set=KBatch=2", "--format=config")
    assert_alike(response, result := command("solve", GEMM, *options))
    assert "-split_k=2" in response.headers["cktune-warning"] == result.stderr.strip()


def test_a_new_format_is_one_entry():
    code = """
from cktune.codegen.formats import FORMATS, Format, Output
FORMATS["count"] = Format("count", "a number", lambda each: Output(f"{len(each.instances)}\\n"))
from cktune.service.schemas import SolveRequest
print(SolveRequest(arch="gfx1030", limit=2, format="count").solve().text, end="")
from cktune.service.cli import app
app(["solve", "--arch=gfx1030", "--limit=3", "--format=count"])
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "2\n3\n"


def test_solve_and_check_send_only_the_keys_that_their_models_declare(service, command):
    solved = service.post("/v1/solve", json={"arch": "gfx1030", "limit": 1}).json()
    (proposal,) = replies.Solution(**solved).instances
    printed = json.loads(command("solve", "--arch=gfx1030", "--limit=1", "--json").stdout)
    assert printed.keys() == type(proposal).model_fields.keys()
    assert proposal.to_json() == printed

    lines = [instance_line(HALF_COPY), instance_line(GARBAGE), "what"]
    checked = service.post("/v1/check", json={"arch": "gfx1030", "instances": lines}).json()
    assert [each.model_extra for each in replies.Verdicts(**checked).verdicts] == [{}] * 3
