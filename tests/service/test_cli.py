"""The command, as a real process."""

import json
import re
import signal

import httpx
import psutil
import pytest

from cktune.codegen import instance_line, read_instance
from samples import A_LOAD, DENOISER_LINE, GARBAGE, HALF_COPY, SMALL

ARCH = ("--arch", "gfx1030")
SMALL_TILE = [f"--set={name}={SMALL.params[name]}" for name in SMALL.family.tile]
TUNE = ("tune", DENOISER_LINE, *ARCH, "--backend=cpu", "--stock=0", "--json", *SMALL_TILE)


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_solve_answers_the_n_per_block_question(cktune):
    question = (
        "solve",
        "--op=conv-fwd",
        "--family=dl",
        "--dtype=fp16",
        *ARCH,
        "--set=NPerBlock=64",
    )
    found = lines(cktune(*question, "--json"))
    assert len({each["row"] for each in found}) == 20
    for each in found:
        assert (each["params"]["NPerBlock"], each["evidence"]) == (64, "model")
        assert read_instance(each["cpp"]).row == each["row"]
    assert f"{found[0]['device_op']}: {found[0]['row']}\n" in cktune(*question).stdout


def test_solve_piped_to_check_checks_the_same_kernel(cktune):
    problem = "conv-fwd fp32 C=12 K=20 input=9x9x9 filter=1 # bias_relu"
    rows = cktune("solve", problem, *ARCH, "--sample=5", "--format=row").stdout
    result = cktune("check", "-", *ARCH, "--problem", problem, stdin=rows)
    assert (result.returncode, result.stdout.count(": legal\n")) == (0, 5)


def test_check_gives_a_verdict_for_each_line_of_a_windows_file(cktune, tmp_path):
    text = f"{instance_line(HALF_COPY)}\r\n\r\n{instance_line(GARBAGE)}\r\n[bold]what\r\n"
    (tmp_path / "rows.txt").write_bytes(text.encode("utf-8-sig"))
    result = cktune("check", "rows.txt", *ARCH, "--json")
    legal, illegal, refused = lines(result)
    assert result.returncode == 1
    unchanged = {"nearest": None, "changes": [], "repaired": None}
    assert legal == {"line": 1, "valid": True, "violations": []} | unchanged
    assert (illegal["line"], illegal["violations"][0]["rule"]) == (3, "a-load-contiguous")
    assert illegal["nearest"]["row"] == GARBAGE.with_params(**{A_LOAD: (1, 1, 1, 1)}).row
    assert (refused["valid"], refused["error"][:16]) == (False, "line 4, column 1")
    assert f"{A_LOAD}: S<2,1,1,1> → S<1,1,1,1>" in cktune("check", "rows.txt", *ARCH).stdout


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "cause"),
    [
        (["solve", *ARCH, "--set=BlockSize=384"], {}, 1, "launch-bound"),
        (["solve", *ARCH, "--set=NPerBlok=64"], {}, 2, "did you mean NPerBlock?"),
        (["solve", "--arch=gfx1003"], {}, 2, "unknown arch 'gfx1003'"),
        (["solve", "[red]conv", *ARCH], {}, 2, "'[red]conv'"),
        (["check", "absent.txt", *ARCH], {}, 2, "cannot read absent.txt"),
        (["check", "-", *ARCH], {}, 2, "no instance"),
        (["best", DENOISER_LINE, *ARCH], {}, 1, "no winner"),
        (["best", DENOISER_LINE, *ARCH, "--db=."], {}, 2, "cannot use the database"),
        (["tune", DENOISER_LINE, "--backend=cpu"], {}, 2, "give --arch"),
        (["tune", DENOISER_LINE, *ARCH], {"CKTUNE_CLANG": "no-clang"}, 2, "is not a program"),
        (["tune", DENOISER_LINE, *ARCH], {"CKTUNE_JOBS": "many"}, 2, "CKTUNE_JOBS"),
        (["serve", "--host=0.0.0.0"], {}, 2, "set CKTUNE_TOKEN"),
    ],
)
def test_a_mistake_gets_one_message(cktune, arguments, variables, status, cause):
    result = cktune(*arguments, **variables)
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.startswith("cktune: ") and cause in result.stderr


def test_doctor_says_what_is_missing_and_downloads_nothing(cktune, tmp_path):
    result = cktune("doctor", CKTUNE_CACHE=str(tmp_path / "empty"), CKTUNE_CK="")
    assert result.returncode == 1
    assert "will set up Composable Kernel" in result.stdout
    assert not (tmp_path / "empty").exists()


@pytest.mark.compiles
def test_tune_store_and_serve_for_real(cktune, start):
    report = cktune("doctor", "--test", "--backend=cpu", *ARCH)
    assert "cpu back end      verifies" in report.stdout
    assert (report.returncode, report.stdout.split()[-6:-2]) == (0, ["passed", "on", "the", "cpu"])
    server = start("serve", "--port=0", "--backend=cpu")
    address = re.search(r"http://\S+", server.stderr.readline())[0]

    tuned = cktune(*TUNE, "--trials=1")
    (answer,) = lines(tuned)
    assert "ranking by the cost estimate" in tuned.stderr
    assert (answer["best"]["evidence"], answer["best"]["time_ms"]) == ("verified", None)
    assert lines(cktune("best", DENOISER_LINE, *ARCH, "--json")) == [answer]
    assert "Not timed" in cktune("best", DENOISER_LINE, *ARCH).stdout
    query = {"problem": DENOISER_LINE, "arch": "gfx1030"}
    served = httpx.get(f"{address}/v1/best", params=query, timeout=60, trust_env=False)
    assert served.json() == answer | {"match": "exact"}

    header = cktune("best", DENOISER_LINE, *ARCH, "--format=header").stdout
    (verdict,) = lines(
        cktune("check", "-", *ARCH, "--run", "--backend=cpu", "--json", stdin=header)
    )
    assert (verdict["verified"], verdict["backend"]) == (True, "cpu")


@pytest.mark.compiles
def test_ctrl_c_stops_the_compilers_and_keeps_the_best_so_far(cktune, start):
    job = start(*TUNE, "--trials=9", "--budget=1h", CKTUNE_JOBS="1")
    assert any(line.startswith("1/9") for line in job.stderr)
    while not (children := psutil.Process(job.pid).children(recursive=True)):
        assert job.poll() is None
    job.send_signal(signal.SIGINT)
    stdout, stderr = job.communicate(timeout=60)
    assert (job.returncode, "Interrupted" in stderr) == (130, True)
    assert not psutil.wait_procs(children, timeout=5)[1]
    assert cktune("best", DENOISER_LINE, *ARCH, "--json").stdout == stdout != ""
