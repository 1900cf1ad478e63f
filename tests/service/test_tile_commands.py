"""`--space`, `--format config` and `profile benchmark_gemm`."""

import csv
import json
from dataclasses import replace

import pytest
from network_executor import NetworkExecutor
from typer.testing import CliRunner

from cktune.codegen import tile_config
from cktune.service.cli import app
from cktune.service.tuning import executors
from cktune.solver import InputError, find_target
from samples import TILE

PROFILE = "profile benchmark_gemm_bf16_rrr -m=512 -n=1024 -k=256 -stride_c=2048 --space c.json"


@pytest.fixture
def executor(monkeypatch):
    executor = NetworkExecutor(backend="rocm", arch="gfx942")
    executor.device = replace(executor.device, target=find_target("gfx942"))
    monkeypatch.setattr(executors, "LocalExecutor", executor)
    return executor


@pytest.fixture
def run(executor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CKTUNE_DB", "results.db")
    config = json.loads(tile_config(TILE))
    config["tile_config"]["tile_m"] = {"min": 64, "max": 128, "step": 32}
    (tmp_path / "c.json").write_text(json.dumps(config), encoding="utf-8-sig")
    return lambda line, *more: CliRunner().invoke(
        app, [*line.split(), *more], catch_exceptions=False
    )


def test_solve_says_what_each_rule_removed(run):
    result = run("solve --space c.json --arch MI300X --set scheduler=intrawave,interwave --json")
    assert [json.loads(line)["params"]["tile_m"] for line in result.stdout.splitlines()] == [
        128,
        64,
    ]
    assert [" ".join(line.split()) for line in result.stderr.splitlines()] == [
        "Of 6 combinations, 2 are legal.",
        "2 removed by scheduler",
        "2 removed by tile-m",
    ]


def test_a_config_is_tuned_and_its_winner_exports_as_one(run, executor):
    problem = "gemm fp16 M=4096 N=4096 K=256 layout=rcr"
    config = tile_config(TILE, "measured on the rocm back end")
    assert run("tune --space c.json --format config", problem).stdout == config
    assert run("best --arch gfx942 --format config", problem).stdout == config
    before = len(executor.pairs)
    run("tune --space c.json --set tile_m=64,128,256", problem)
    new = sorted((instance.tile.m, instance.split) for instance, _ in executor.pairs[before:])
    assert new == [(256, 1), (256, 2), (256, 4)]


def test_benchmark_gemm_reports_as_tile_engine_does(run, executor, tmp_path):
    flags = "-pipeline=mem -scheduler=interwave -pad_n=true -v=1 -init=1 -warmup=2 -repeat=7"
    printed = run(f"{PROFILE} {flags} -metric=1 -csv_filename=out").stdout
    assert "According to given metrics: tflops" in printed
    assert printed.splitlines()[-1].startswith("Best Perf: 2 ms")
    result = json.loads(run(f"{PROFILE} -split_k=2 -json_output=true -csv_filename=out").stdout)
    assert (result["problem"]["split_k"], result["perf_result"]["latency(ms)"]) == (2, 2)
    assert executor.repeats == [("integers", 2, 7), ("random", 50, 100)]
    first, second = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    name = "gemm_bf16_rrr_mem_cshuffle_interwave_False_True_False_False_128x128x64_2x2x1_32x32x16"
    assert (first["name"], first["stride_c"], first["device_name"]) == (name, "2048", "gfx942")
    assert second["name"] == result["name"]


def test_benchmark_gemm_passes_nothing_off_as_an_amd_time(run, executor, tmp_path):
    executor.environment = replace(executor.environment, backend="cuda")
    assert "not an AMD time" in run(f"{PROFILE} -json_output=true -csv_filename=out").stdout
    assert "not an AMD time" in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("-structured_sparsity=true", "-structured_sparsity=true"),
        ("-pipline=mem", "did you mean pipeline"),
        ("-pipeline=v9", "one of compv3"),
        ("-init=3", "0, 1 or 2"),
        ("-csv_filename=missing/out", "cannot write"),
        ("512", "flags such as"),
    ],
)
def test_a_bad_flag_is_refused_before_any_build(run, executor, flag, cause):
    with pytest.raises(InputError, match=cause):
        run(f"{PROFILE} --arch gfx942 {flag}")
    assert not executor.built
