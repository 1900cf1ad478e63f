import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from cktune.hip.results import Measurement, Outcome
from cktune.hip.toolchain import stock
from cktune.hip.versions import emulation_version
from cktune.service import queries
from cktune.service.answer import Answer
from cktune.service.cli import app, own_results
from cktune.service.reports.terminal import answer_text
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.solver import NotFoundError, find_target, read_problem, solve
from fakes import ENVIRONMENT, RESOURCES

MI300X = replace(ENVIRONMENT, arch="gfx942", device="AMD Instinct MI300X", compute_units=304)
PINS = {"BlockSize": 256, "MPerBlock": 128, "NPerBlock": 128}
ASKED = "gemm fp16 M=3072 N=4096 K=2048 layout=rcr"
BODY = {"problem": ASKED, "arch": "gfx942", "family": "xdl-v3", "set": PINS, "limit": 2}
SOLVE = ["solve", ASKED, "--arch=gfx942", "--family=xdl-v3", "--set=MPerBlock=128", "--limit=2"]


def save(store, m, slower=2, environment=MI300X):
    """A winner that took `slower` times its estimate."""
    problem = read_problem(ASKED.replace("3072", str(m)))
    (instance,) = solve(problem, arch="gfx942", family="xdl-v3", pins=PINS, limit=1)
    ms = instance.estimate(problem, find_target("gfx942")).us * slower / 1000
    result = Measurement(instance, Outcome.OK, "", (ms,) if ms else (), RESOURCES)
    answer = Answer(problem, environment, result, None, 0, 0, 0)
    store.save_winner(answer, store.record(problem, environment, result), None)
    return answer


def run(*arguments):
    result = CliRunner().invoke(app, [*SOLVE, *arguments])
    assert result.exit_code == 0, result.output
    return result


def first(service):
    return service.post("/v1/solve", json=BODY).json()["instances"][0]


@pytest.fixture(autouse=True)
def usual_store(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.delenv("CKTUNE_DB", raising=False)
    return tmp_path / "cktune" / "cktune.db"


def test_solve_marks_its_times_as_estimates():
    best, second = map(json.loads, run("--json").stdout.splitlines())
    assert second["estimate_us"] / best["estimate_us"] == pytest.approx(second["cost"], rel=0.002)
    assert (best["cost"], best["evidence"], best["estimate_results"]) == (1, "model", 0)
    assert "time_ms" not in best
    shown = run()
    assert f"~{best['estimate_us']:.0f}" in shown.stdout
    assert f"not a measurement. It is typically {best['estimate_error']:.0%} off" in shown.stderr


@pytest.mark.parametrize("change", [{"arch": "gfx90a"}, {"problem": None, "op": "gemm"}])
def test_there_is_no_time_without_a_calibration_or_a_problem(service, change):
    found = service.post("/v1/solve", json=BODY | change).json()["instances"][0]
    assert (found["cost"], found["estimate_us"], found["estimate_error"]) == (1, None, None)


def test_own_results_correct_other_shapes_until_they_are_withdrawn(service, store):
    before = first(service)
    for m in (1024, 2048, 8192):
        save(store, m)
    after = first(service)
    assert after["estimate_us"] / before["estimate_us"] == pytest.approx(2, rel=0.05)
    assert (after["estimate_results"], after["cost"]) == (3, 1)
    for problem, match in ((ASKED, "nearest"), ("gemm bf16 M=64 N=64 K=64", "predicted")):
        found = service.get("/v1/best", params={"problem": problem, "arch": "gfx942"}).json()
        assert (found["match"], found["best"]["time_ms"]) == (match, None)
        assert found["best"]["estimate_results"] == (3 if found["best"]["estimate_us"] else 0)
    for m in (1024, 2048, 8192):
        forgotten = {"problem": ASKED.replace("3072", str(m)), "arch": "gfx942"}
        service.post("/v1/forget", json=forgotten).raise_for_status()
    assert first(service) == before


@pytest.mark.parametrize(
    "other",
    [
        {"backend": "cuda", "runtime": emulation_version()},
        {"backend": "emulator"},
        {"device": "AMD Instinct MI308X", "compute_units": 80},
        {"device": "AMD Instinct MI325X"},
    ],
)
def test_no_other_gpus_time_corrects_an_estimate(service, store, other):
    before = first(service)
    save(store, 2048, environment=replace(MI300X, **other))
    assert first(service) == before


def test_a_cached_untimed_answer_takes_up_a_new_correction(service, store):
    untimed = save(store, 3072, 0, replace(MI300X, backend="cpu", runtime=emulation_version()))
    assert "estimate_us is an estimate" in answer_text(untimed)

    def best(arch="gfx942"):
        service.post("/v1/best", json={"problems": [], "arch": arch})  # which refreshes the cache
        return service.get("/v1/best", params={"problem": ASKED, "arch": arch}).json()["best"]

    before = best()
    assert best("MI308X")["estimate_us"] > 2 * before["estimate_us"]
    assert "estimate" not in answer_text(save(store, 2048))
    assert best()["estimate_us"] > 1.7 * before["estimate_us"]


def test_the_command_reads_the_usual_store_only_if_it_has_amd_times(usual_store):
    assert not own_results._usual_store_has_times(find_target("gfx942"))
    missing = run(f"--db={usual_store}")
    assert "no stored result corrects" in missing.stderr
    assert not usual_store.exists()
    database = Database(None)
    save(Store(database), 2048)
    database.close()
    assert "corrected by 1 stored result," in run().stderr


def test_stock_ranks_only_the_stock_instances_that_support_the_problem(tmp_path, monkeypatch):
    own = solve(ASKED, arch="gfx942", family="xdl-v3", pins={"MPerBlock": [64, 128]}, limit=6)
    rows = (own[0].with_params(MPerBlock=100), *reversed(own))
    (tmp_path / "library").mkdir()
    monkeypatch.setattr(stock, "load_settings", lambda: SimpleNamespace(ck=tmp_path))
    monkeypatch.setattr(stock, "_rows", lambda _, family: rows * (family is own[0].family))
    found = queries.solve(ASKED, arch="gfx942", stock=True, limit=100)
    assert {each for each in found.selection.instances if each.split == 1} == set(own)
    costs = [each["cost"] for each in found.to_json()]
    assert costs == sorted(costs)
    listed = map(json.loads, run("--stock", "--json").stdout.splitlines())
    assert {each["row"] for each in listed} <= {x.row for x in own if x.tile.m == 128}
    with pytest.raises(NotFoundError, match="no stock instance"):
        queries.solve(ASKED, arch="gfx942", stock=True, pins={"MPerBlock": 32})


def test_max_error_limits_no_split_of_a_stock_instance_that_sums_in_fp32(monkeypatch, tmp_path):
    problem = "conv-bwd-weight fp16 N=32 C=128 K=128 input=28x28 filter=3 pad=1"
    own = [solve(problem, arch="gfx942", family=x, limit=1)[0] for x in ("xdl", "xdl-two-stage")]
    (tmp_path / "library").mkdir()
    monkeypatch.setattr(stock, "load_settings", lambda: SimpleNamespace(ck=tmp_path))
    monkeypatch.setattr(stock, "_rows", lambda _, family: [x for x in own if x.family is family])
    found = queries.solve(problem, arch="gfx942", stock=True, limit=100).selection.instances
    rounding, exact = (max(x.split for x in found if x.family is y.family) for y in own)
    assert rounding < 16 <= exact
