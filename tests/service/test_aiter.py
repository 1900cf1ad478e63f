"""The way into AITER: `--for aiter`, its table's lines, and its tuned CSV."""

import ast
import csv
import json
import random
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cktune.codegen.aiter.lines import Line, lines_named
from cktune.codegen.aiter.tuned import read_tuned
from cktune.hip.results import Measurement, Outcome
from cktune.hip.toolchain.stock import aiter_table, stock_instances
from cktune.service.cli import app
from cktune.service.request import Request
from cktune.service.schemas import JobRequest
from cktune.service.tuning import executors
from cktune.solver import ConflictError, InputError, Space, check, find_target, read_problem, solve
from cktune.solver.consumers.aiter import MODULES, module_for
from cktune.solver.model.estimate import cost
from fakes import FakeExecutor
from servers import eventually

GFX942 = find_target("gfx942")
KINDS = [
    "fp8 {} scale=block",
    "fp8 {} scale=block preshuffle=1",
    "fp8 {} scale=rowwise preshuffle=1",
    "int8 {} scale=rowwise",
    "int8 {} scale=rowwise batch=4",
    "bf16 {} batch=4",
]
BLOCK, LOAD = MODULES[0], "ABlockTransferSrcScalarPerVector"
# Two tiles that differ only in how the waves share them, and so have one name.
WIDE = '64, 1, 128, 128, 32, 32, 128, 16, 16, 16, 16, 2, 2, [8, 8, 1], [8, 8, 1], 1, 1, [1, 16, 1, 4], [4], "Intrawave", 1'  # noqa: E501
ROWS = '128, 1, 128, 128, 64, 64, 128, 16, 16, 16, 16, {}, [8, 16, 1], [8, 16, 1], 1, 1, [1, 16, 1, 8], [2], "Intrawave", 1'  # noqa: E501
SHAPES = [(16, 1024, 2048), (200, 1024, 2048), (4096, 4096, 1024)]


def gemm(kind=KINDS[0], m=200, n=1024, k=2048):
    return read_problem(f"gemm {kind.format(f'M={m} N={n} K={k}')} layout=rcr out=bf16")


def write_table(root, module, lines, name="self.BLOCK_SIZE", end="common"):
    file = root / "csrc" / module.name / f"{module.name.removeprefix('ck_')}_{end}.py"
    file.parent.mkdir(parents=True, exist_ok=True)
    rows = "".join(f"    {line}\n" for line in lines)
    source = f"class Row:\n    def name(self):\n        return {name}\n\nrows = {{\n{rows}}}\n"
    file.write_text(f"raise SystemExit('this is data')\n{source}")


@pytest.fixture(autouse=True)
def aiter(tmp_path, monkeypatch):
    """An AITER whose block-scale table has two lines."""
    monkeypatch.setenv("CKTUNE_AITER", str(root := tmp_path / "aiter"))
    write_table(root, BLOCK, [f"0: Row({WIDE}),", f"1: Row({ROWS.format('2, 4')}),"])
    return root


class EstimateExecutor(FakeExecutor):
    def __init__(self, backend):
        super().__init__(backend=backend, arch="gfx942", compute_units=304)
        chip = GFX942.chip if self.device.is_timed else None
        self.device = replace(self.device, target=GFX942, timed_chip=chip)

    def measure(self, plan, give_up_ms):
        self.measured.append((plan.instance, plan.problem))
        samples = self.compare([plan])[0] if self.device.is_timed else ()
        return Measurement(plan.instance, Outcome.OK, "", samples)

    def compare(self, plans):
        works = [x.instance.work(x.problem, GFX942, GFX942.chip) for x in plans]
        return [(cost(work, plans[0].problem, GFX942.chip) / 1e6,) * 5 for work in works]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CKTUNE_DB", "results.db")
    rows = "".join(f"{m},{n},{k}\n" for m, n, k in SHAPES)
    Path("a8w8_blockscale_untuned_gemm.csv").write_text(f"M,N,K\n{rows}")

    def run(*words, backend="rocm"):
        monkeypatch.setattr(executors, "LocalExecutor", EstimateExecutor(backend))
        return CliRunner().invoke(app, [*map(str, words), "--arch", "gfx942"])

    return run


TUNE = ("tune", "--workload", "a8w8_blockscale_untuned_gemm.csv", "--for", "aiter")


def printed_lines(text, module=BLOCK):
    rows = (line.strip(" ,").partition(": ") for line in text.splitlines() if ": Row(" in line)
    return {int(id_): Line.from_arguments(module, ast.literal_eval(x[3:])) for id_, _, x in rows}


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
@pytest.mark.parametrize("kind", [*KINDS, "fp8 {} scale=rowwise epilogue=bias"])
def test_every_proposal_is_what_its_line_builds(kind, arch):
    space = Space(problem := gemm(kind), arch=arch, consumer="aiter")
    module, found = module_for(problem), [*islice(space.ranked(), 20), *space.sample(10, 0)]
    assert len(found) == 30
    for instance in found:
        line = Line.of(module, instance.params).usual()
        assert module.fitted(line.instance(instance.split), problem) == instance
        assert lines_named(line.name(True)) == [line] and line in lines_named(line.name(False))
        assert instance.split == 1 or (module.name, problem.epilogue) == ("ck_gemm_a8w8", "none")
        for dtype in module.dtypes:
            other = replace(problem, dtype=dtype)
            assert check(module.fitted(instance, other), arch=arch, problem=other).valid
    free = Space(problem, arch=arch, pins={"KBatch": 1} if problem.batch > 1 else {})
    assert space.cost(found[0]) < 1.05 * free.cost(next(free.ranked()))


def test_the_padding_is_the_generators():
    def paddings(kind, **shape):
        found = solve(gemm(kind, **shape), arch="gfx942", consumer="aiter", pins={"MPerBlock": 64})
        return {(each.signature.padding, each.tile.k) for each in found}

    assert {x for x, _ in paddings(KINDS[0], m=200)} == {"MNK"}
    assert {x for x, _ in paddings(KINDS[0], m=256)} == {""}
    assert paddings(KINDS[5], m=200, k=96) <= {("", 16), ("", 32)}


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        ("convfp16 -F 1", "8-bit GEMMs"),
        ("gemm bf16 M=8 N=64 K=64 layout=rcr", "batches of bf16"),
        ("gemm fp8 M=8 N=128 K=128 layout=rrr scale=block out=bf16", "needs layout=rcr"),
        ("gemm int8 M=8 N=64 K=64 layout=rcr scale=rowwise preshuffle=1 out=bf16", "needs fp8"),
        ("gemm bf16 M=8 N=64 K=64 layout=rcr batch=2 epilogue=bias", "no epilogue"),
        ("gemm fp8 M=8 N=128 K=128 layout=rcr scale=block stride_c=256", "no gaps"),
    ],
)
def test_a_problem_that_no_module_runs_is_refused(problem, reason):
    with pytest.raises(InputError, match=reason):
        Space(problem, arch="gfx942", consumer="aiter")


def test_a_pin_that_the_wrapper_contradicts_is_explained():
    with pytest.raises(ConflictError, match=r"aiter-wrapper.*ABlockLdsExtraM 0, not 1"):
        solve(gemm(KINDS[3]), arch="gfx942", consumer="aiter", pins={"ABlockLdsExtraM": 1})
    with pytest.raises(InputError, match="family block-scale, not on xdl"):
        solve(gemm(), arch="gfx942", consumer="aiter", family="xdl")


def test_new_lines_follow_the_table_and_have_names_of_their_own(run, aiter):
    pins = ["BlockSize=128", "MPerBlock=64", "NPerBlock=64"]
    result = run("solve", gemm(), "--format", "aiter", "--limit", 80, *(f"--set={x}" for x in pins))
    new, table = printed_lines(result.stdout), aiter_table(BLOCK)
    assert list(new) == list(range(2, 2 + len(new))) and len(new) > 20
    assert len({x.name(False) for x in (*new.values(), *table.lines.values())}) == len(new) + 2

    twin = Line.from_arguments(BLOCK, ast.literal_eval(ROWS.format("4, 2")))
    found = table.entries([twin.instance(), table.lines[1].instance()]).values()
    assert [(x.id, x.name.split("_")[-4]) for x in found] == [(2, "2x2"), (1, "2")]
    write_table(aiter, BLOCK, [f"0: Row({ROWS.format('2, 4')}),"], "self.WAVE_MAP_M", "instance")
    (entry,) = aiter_table(BLOCK).entries([twin.instance()]).values()
    assert entry == (1, twin.name(True), twin)


def test_a_table_that_cannot_be_read_names_its_line(aiter):
    write_table(aiter, BLOCK, [f"0: Row({WIDE}),", "1: Row(256, size()),"])
    with pytest.raises(InputError, match=r"blockscale_common\.py: line 8 is not of a form"):
        aiter_table(BLOCK)


def test_the_stock_has_aiters_candidates(tmp_path):
    found = stock_instances(tmp_path, BLOCK.family, gemm())
    assert [each.tile for each in found] == [(32, 32, 128), (64, 64, 128)]


def test_the_tuned_csv_agrees_with_the_lines_and_reads_back(run):
    result = run(*TUNE, "--trials", 6, "--csv", "tuned.csv")
    assert result.exit_code == 0 and "of AITER's best stock instance" in result.stdout
    lines = aiter_table(BLOCK).lines | printed_lines(result.stdout)
    rows = list(csv.DictReader(Path("tuned.csv").read_text().splitlines()))
    assert [tuple(int(row[x]) for x in "MNK") for row in rows] == SHAPES and len(lines) > 2
    for row, shape in zip(rows, SHAPES, strict=True):
        line, problem = lines[int(row["kernelId"])], gemm(KINDS[0], *shape)
        assert (row["gfx"], row["cu_num"], row["splitK"]) == ("gfx942", "304", "0")
        assert row["kernelName"] == line.name(False)
        estimate = Space(problem, arch="gfx942").cost(BLOCK.fitted(line.instance(), problem))
        assert float(row["us"]) == pytest.approx(estimate / 1000, rel=1e-3)

    again = run(*TUNE, "--trials", 0, "--baseline", "tuned.csv", "--json")
    speedups = [json.loads(line)["baseline_speedup"] for line in again.stdout.splitlines()]
    assert speedups == [pytest.approx(1)] * 3
    best = run("best", gemm(KINDS[0], *SHAPES[2]), "--format", "aiter")
    assert list(printed_lines(best.stdout).values()) == [lines[int(rows[2]["kernelId"])]]


def test_only_a_tuned_csv_of_ours_is_replaced(run):
    assert [run(*TUNE, "--trials", 0, "--csv", "t.csv").exit_code for _ in "ab"] == [0, 0]
    Path("t.csv").write_text(theirs := Path("t.csv").read_text().replace(",0.000\n", ",0.0\n"))
    assert "not replaced" in str(run(*TUNE, "--csv", "t.csv").exception)
    assert Path("t.csv").read_text() == theirs


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_without_amd_times_there_are_lines_and_no_csv(run, backend):
    result = run(*TUNE, "--pick", 2, "--trials", 2, "--csv", "tuned.csv", backend=backend)
    assert "times from an AMD GPU" in str(result.exception) and not Path("tuned.csv").exists()
    assert list(printed_lines(result.stdout)) == [2, 3]


def test_a_pick_adds_to_the_table(run, aiter):
    """The row that serves the heaviest layer is in the table, so the pick goes to another layer."""
    (first,) = printed_lines(run(*TUNE, "--pick", 1, backend="cpu").stdout).values()
    write_table(aiter, BLOCK, [f"0: Row({WIDE}),", f"1: Row({first.arguments}),"])
    Path("results.db").unlink()
    result = run(*TUNE, "--pick", 1, backend="cpu")
    ((id_, second),) = printed_lines(result.stdout).items()
    assert id_ == 2 and second.instance().tile.m < first.instance().tile.m


def test_a_picked_line_is_the_best_by_the_estimate(run, aiter):
    tiles = ({"MPerBlock": 64, "NPerBlock": 64}, {"MPerBlock": 32, "NPerBlock": 128})
    own = (solve(gemm(), arch="gfx942", consumer="aiter", pins=pins)[0] for pins in tiles)
    lines = [Line.of(BLOCK, each.params) for each in own]
    write_table(aiter, BLOCK, [f"{i}: Row({x.arguments})," for i, x in enumerate(lines)])
    picked = printed_lines(run(*TUNE, "--pick", 3, backend="cpu").stdout).values()
    for shape in SHAPES:
        space = Space(gemm(KINDS[0], *shape), arch="gfx942", consumer="aiter")
        costs = [space.cost(space.fitted(x.instance())) for x in (*lines, *picked)]
        assert min(costs) < 1.011 * space.cost(next(space.ranked()))


def test_best_for_aiter_passes_over_what_aiter_cannot_build(run):
    assert (
        run(
            "tune", gemm(), "--trials", 1, "--stock", 0, "--set=AK1=16", f"--set={LOAD}=8"
        ).exit_code
        == 0
    )
    assert run("best", gemm()).exit_code == 0
    assert "tune --for aiter" in str(run("best", gemm(), "--for", "aiter").exception)
    guess = json.loads(run("best", gemm(), "--for", "aiter", "--fallback", "--json").stdout)
    assert (guess["match"], guess["best"]["params"][LOAD]) == ("predicted", 16)


def test_a_baseline_is_by_name_or_by_id_and_goes_to_a_server(aiter):
    a8w8, problems = MODULES[3], [gemm(KINDS[3], m) for m in (8, 200, 512)]
    small, large = (solve(x, arch="gfx942", consumer="aiter")[0] for x in problems[::2])
    write_table(aiter, a8w8, [f"0: Row({Line.of(a8w8, large.params).arguments}),"])
    name = Line.of(a8w8, small.params).name(True)
    text = (
        "M;N;K;libtype;kernelId;splitK;kernelName\r\n"
        f"8;1024;2048;ck;77;2;{name}\r\n512;1024;2048;ck;0.0;0;\r\n200;1024;2048;asm;0;8;_ZN5a\r\n"
    )
    tuned = read_tuned(text, problems, aiter_table)
    found = [[(x.tile, x.split) for x in tuned.instances(each)] for each in problems]
    assert found == [[(small.tile, 4)], [(small.tile, 4), (large.tile, 1)], [(large.tile, 1)]]
    request = Request.of(*problems, target=GFX942, baseline=tuned, consumer="aiter")
    sent = JobRequest(**JobRequest.of(request).model_dump(by_alias=True)).to_request()
    assert (sent.baseline, sent.consumer) == (tuned, "aiter")
    for old, new, reason in [
        ("0.0", "5", "line 3: .*no kernelId 5"),
        (";2;", ";x;", "line 2: splitK is a whole number"),
        ("_intra", "_1x1_intra", "line 2: .* is no name"),
    ]:
        with pytest.raises(InputError, match=reason):
            read_tuned(text.replace("_inter", "_intra").replace(old, new), problems, aiter_table)


def test_any_name_reads_or_is_refused():
    rng, name = random.Random(0), aiter_table(BLOCK).lines[1].name(False)
    refused = 0
    for _ in range(500):
        start = rng.randrange(len(name))
        mutant = name[:start] + rng.choice(["", "0", "x", "_", "99999"]) + name[start + 2 :]
        try:
            assert all(not line.instance().malformed for line in lines_named(mutant))
        except InputError:
            refused += 1
    assert 0 < refused < 500


def test_rest_takes_for(service, run, monkeypatch):
    monkeypatch.setattr(executors, "LocalExecutor", EstimateExecutor("rocm"))
    body = {"arch": "gfx942", "problem": str(gemm()), "for": "aiter"}
    found = service.post("/v1/solve", json=body).json()["instances"]
    assert any("MNKPadding" in each["cpp"] for each in found)
    job = service.post("/v1/jobs", json=body | {"trials": 2}).json()
    path = f"/v1/jobs/{job['id']}"
    assert job["request"]["for"] == "aiter"
    eventually(lambda: service.get(path).json()["state"] == "succeeded")
    (line,) = printed_lines(service.get(path, params={"format": "aiter"}).text).values()
    assert line.name(False) in service.get(f"{path}/report", params={"format": "csv"}).text
    assert service.get("/v1/best", params=body).json()["match"] == "exact"
    served = service.get("/v1/best", params=body | {"format": "aiter"}).text
    assert list(printed_lines(served).values()) == [line]
    refused = service.get("/v1/best", params=body | {"problem": "convfp16 -F 1"})
    assert refused.status_code == 422 and "AITER does not run" in refused.text
    assert service.get("/v1/model").json()["consumers"] == ["aiter"]
