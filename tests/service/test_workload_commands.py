"""`problems`, `tune --workload` and `profile`."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from network_executor import NetworkExecutor
from programs import run_program
from typer.testing import CliRunner

from cktune.codegen import instance_line
from cktune.hip.executor import LocalExecutor
from cktune.service.cli import app
from cktune.service.schemas import JobRequest
from cktune.service.tuning import executors
from cktune.solver import InputError, find_target
from samples import DENOISER_LINE, GFX1030, SMALL

EXAMPLE = Path(__file__).parents[2] / "examples/network"
SEARCH = "--arch gfx1030 --family dl --trials 2 --set BlockSize=32 --set MPerBlock=32 --set K1=2"
GEMM = "gemm 1 1 {} 3840 4096 4096 -1 4096 4096"
CONV = "conv2d_fwd 1 1 1 1 {} 128 256 192 3 3 71 71 2 2 1 1 1 1 1 1"


@pytest.fixture
def executor(monkeypatch):
    executor = NetworkExecutor(backend="rocm")
    monkeypatch.setattr(executors, "LocalExecutor", executor)
    return executor


@pytest.fixture
def run(executor, tmp_path, monkeypatch):
    """A command in this process, where the executor is the fake one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CKTUNE_DB", "results.db")
    (tmp_path / "layers.txt").write_text((EXAMPLE / "layers.txt").read_text())
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_problems_lists_every_call_or_else_the_weights(cktune):
    log = "\ufeffconvfp16 -F 1 # first\r\nnoise\r\nconvfp16 -F 1\r\nconvfp16 -n\r\n"
    log += "hipblaslt-bench -m 8 --beta 1\r\n"
    result = cktune("problems", "-", "--json", stdin=log)
    first, second, refused, beyond = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 1
    assert (first["output"], first["direction"], first["op"]) == ([30, 30], "fwd", "conv")
    assert second == first | {"line": 3, "name": None}
    assert refused == {"line": 4, "error": "-n has no value"}
    assert (beyond["N"], beyond["beta"], beyond["text"]) == (8, 1, None)
    assert re.search(r"\n1 +2 +conv-fwd .* first\n", cktune("problems", "-", stdin=log).stdout)
    assert "no line holds a problem" in cktune("problems", "-", stdin="M,N,K\n").stderr


def test_tune_prints_and_writes_its_reports(run, tmp_path):
    (tmp_path / "mine.txt").write_text(instance_line(SMALL))
    files = "--baseline mine.txt --csv r.csv --html r.html --header r.hpp"
    result = run(f"tune --workload layers.txt --pick 2 {SEARCH} {files}")
    head, encode, *_ = result.stdout.splitlines()
    assert result.exit_code == 0
    assert re.fullmatch(r"layer +calls +yours +ours +row +yours ms +ours ms .* GB/s +problem", head)
    assert encode.startswith("encode ")
    assert run(f"tune --workload layers.txt {SEARCH} --trials 0 {files}").exit_code == 0
    assert "INCOMPLETE" not in (tmp_path / "r.hpp").read_text()
    assert all("encode" in (tmp_path / f"r.{x}").read_text("utf-8") for x in ("csv", "html", "hpp"))

    with (tmp_path / "layers.txt").open("a") as file:
        file.write(f"convfp16 -F 4 # grad\n{DENOISER_LINE}\nconvfp16 -n\n")
    result = run(f"tune --workload layers.txt {SEARCH} --json --header r.hpp")
    comment = (tmp_path / "r.hpp").read_text().partition("#pragma once")[0]
    assert re.search(
        r'INCOMPLETE.*\n// +"grad: conv-bwd-weight fp16 .*"\n.*line 4: .*\n.*line 6: ', comment
    )
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.exit_code, [each["line"] for each in answers]) == (1, [1, 2, 3, 5])
    assert answers[3]["speedup"] == answers[3]["stock"]["time_ms"] / answers[3]["best"]["time_ms"]
    assert "Not tuned: line 4: " in result.stderr


def test_a_line_for_all_directions_tunes_all_three(run, executor):
    executor.device = replace(executor.device, target=find_target("gfx942"))
    line = DENOISER_LINE.replace("-F 1", "-F 0 -b 1")
    options = "--trials 3 --stock 0 --set MPerBlock=64 --set NPerBlock=64 --json"
    result = CliRunner().invoke(app, ["tune", line, *options.split()], catch_exceptions=False)
    problems = [json.loads(each)["problem"] for each in result.stdout.splitlines()]
    assert (result.exit_code, {each["direction"]: each["epilogue"] for each in problems}) == (
        0,
        {"fwd": "bias", "bwd_data": "none", "bwd_weight": "none"},
    )
    layers = JobRequest(problem=line, arch="gfx942").to_request().workload.layers
    assert [str(layer.problem) for layer in layers] == [each["text"] for each in problems]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "either a PROBLEM or --workload"),
        ("--workload layers.txt --csv layers.txt", "would be overwritten"),
        ("--workload layers.txt --db sqlite:///n.db --csv n.db", "would be overwritten"),
        ("--workload layers.txt --csv r --html ./r", "would be overwritten"),
        (f"--workload {EXAMPLE}/layers.txt --header layers.txt", "not a header from cktune"),
        ("--workload layers.txt --html missing/r.html", "cannot write"),
        ("--workload layers.txt --baseline layers.txt", "the baseline, line 1"),
    ],
)
def test_bad_options_are_refused_before_any_build(run, executor, options, cause):
    with pytest.raises(InputError, match=cause):
        run(f"tune {SEARCH} {options}")
    assert not executor.built


def test_profile_ends_as_ckprofiler_does(run, executor):
    *_, own, last = run(f"profile {GEMM.format('1 1 0 5')} {SEARCH}").stdout.splitlines()
    assert last == "Best Perf: 2 ms, 64.4245 TFlops, 48.2345 GB/s"
    words = own.split()  # CK's process_perf_data.py reads these places
    assert [words[i] for i in (5, 11, 14, 23, 33)] == [
        "f16",
        "ColumnMajor",
        "3840",
        "4096",
        "64.4245",
    ]

    lines = run(f"profile {CONV.format('1 2 0 1')} {SEARCH}").stdout.splitlines()
    assert (lines[-3], lines[-1][:31]) == ("tflops: 73.3835", "Best Perf: 2 ms, 73.3835 TFlops")
    run(f"profile {GEMM.format('0 0 0 1')} 3 40 {SEARCH}")
    assert executor.repeats == [("integers", 1, 5), ("random", 1, 10), ("zeros", 3, 40)]


def test_profile_counts_both_gemms_of_a_fused_op(run, executor):
    executor.device = replace(executor.device, target=find_target("gfx942"))
    result = run("profile batched_gemm_add_relu_gemm_add 1 0 1 1 0 1 --trials 1 --stock 0")
    own = result.stdout.splitlines()[-2]
    assert own.startswith("Best Perf: 2 ms, 0.805306 TFlops, 6.29146 GB/s, ") and "AddRelu" in own


def test_profile_keeps_to_the_split_of_k_that_it_is_given(run, executor):
    line = "profile gemm_universal 1 1 1 1 0 1 512 512 4096 -1 -1 -1"
    assert " KBatch = 1 : " in run(f"{line} 1 {SEARCH}").stdout
    executor.device = replace(executor.device, target=find_target("gfx942"))
    tile = "--set BlockSize=256 --set MPerBlock=128 --set NPerBlock=128 --set KPerBlock=64"
    assert " KBatch = 3 : " in run(f"{line} 3 --trials 1 {tile}").stdout


@pytest.mark.parametrize("verify", [0, 1])
def test_profile_fails_on_a_wrong_instance_if_it_is_to_verify(run, executor, verify):
    executor.fails = lambda instance, problem: len(executor.pairs) == 1
    result = run(f"profile {CONV.format(f'{verify} 1 0 1')} {SEARCH}")
    assert (result.exit_code, "1 other instances were wrong" in result.stdout) == (verify, verify)


@pytest.mark.parametrize(
    ("backend", "ending"),
    [
        ("cpu", "no AMD GPU to time on here, so there is no time to report.\n"),
        ("cuda", "AMD time\n"),
    ],
)
def test_profile_passes_nothing_off_as_an_amd_time(run, monkeypatch, backend, ending):
    monkeypatch.setattr(executors, "LocalExecutor", NetworkExecutor(backend=backend))
    output = run(f"profile {CONV.format('1 1 0 5')} {SEARCH}").stdout
    assert output.endswith(ending)
    assert ("Best Perf" in output) == (backend == "cuda")


@pytest.mark.compiles
def test_the_example_builds_with_its_header_and_runs_right(
    run, tmp_path, build_settings, monkeypatch
):
    small = "--stock 0 --set NPerBlock=16 --set K0PerBlock=4"
    result = run(f"tune --workload layers.txt --pick 2 --header network.hpp {SEARCH} {small}")
    assert result.exit_code == 0
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLE.parents[1] / "tests"))
    with LocalExecutor.open(GFX1030, "cpu", settings=build_settings) as executor:
        status, output = run_program(executor, (EXAMPLE / "main.cpp").read_text(), tmp_path)
    assert (status, output.splitlines()) == (
        0,
        [
            "encode: instance 0 is right",
            "merge: instance 0 is right",
            "head: instance 1 is right",
            "encode at 13x37: instance 0 is right",
            "encode with 9 channels: instance -1",
        ],
    )
