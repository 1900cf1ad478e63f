"""What an answer may rest on: whose times, which baseline, what accuracy, and no known fault."""

import json
from dataclasses import replace
from itertools import islice

import pytest
from network_executor import NetworkExecutor
from typer.testing import CliRunner

from cktune.codegen import instance_line, read_instance
from cktune.hip.processes import Processes
from cktune.hip.results import Failure, Measurement, Outcome
from cktune.hip.settings import BuildSettings
from cktune.service.cli import app
from cktune.service.request import Request
from cktune.service.store.lookup import Setup, best_json
from cktune.service.tuning import executors
from cktune.service.tuning.rows import Row
from cktune.service.tuning.tuner import tune
from cktune.solver import Space, find_target, read_problem, solve
from cktune.solver.model.accuracy import split_error
from cktune.solver.readers.tools.tile_config import read_tile_space
from fakes import FEW, STOCK, stored_answer
from samples import DENOISER, GFX1030, SMALL
from servers import eventually

GFX942 = find_target("gfx942")
DEEP = read_problem("gemm fp16 M=128 N=128 K=65536 layout=rcr")
ONE_TILE = {"BlockSize": 256, "MPerBlock": 128, "NPerBlock": 128, "KPerBlock": 64}


@pytest.fixture
def run(store):
    def run(problem=DENOISER, job=None, **options):
        request = Request.of(problem, **{"family": "dl", "pins": FEW, "trials": 4} | options)
        return tune(request, store, settings=BuildSettings(jobs=1), **job or {}).layers[0].answer

    return run


def best(service, problem=DENOISER, **query):
    query = {"problem": str(problem), "arch": "gfx1030"} | query
    return service.get("/v1/best", params=query).raise_for_status().json()


@pytest.fixture
def library(use_executor):
    """CK ships 60 instances, whose times follow the estimate but for one lucky one."""
    executor, space = use_executor(), Space(DENOISER, arch=GFX1030, family="dl")
    stock = sorted({*islice(space.ranked(), 10), *space.sample(50, seed=0)}, key=space.cost)
    executor.stock = lambda family, problem: stock if family is STOCK.family else []
    executor.stock_instances, least = stock, space.cost(stock[0])
    executor.lucky = [x for x in stock if space.cost(x) < 1.35 * least][-1]
    executor.time_of = executor.final_time_of = lambda x: (
        0.9 if x == executor.lucky else space.cost(x) / least
    )
    return executor


def test_the_default_finds_cks_best_without_building_all(run, library):
    answer = run()
    assert library.stock_instances.index(library.lucky) >= 4
    assert (answer.stock.instance, answer.stock_open) == (library.lucky, 0)
    assert answer.stock_tried <= 30 and answer.speedup == 0.9 / answer.best.time_ms


def test_a_job_that_is_cut_short_claims_no_speed_up_until_another_ends_it(run, library, store):
    short = run(stock=4)
    assert (short.speedup, short.stock_tried) == (None, 4)
    assert short.stock.time_ms and short.stock_open
    assert stored_answer(store, DENOISER, GFX1030).speedup is None

    def run_out(progress, _):
        if progress.done == 2 and progress.phase == "searching":
            library.processes.pause()

    assert run(budget_seconds=3600, job={"listener": run_out}).speedup is None
    assert run(trials=0).speedup and run(trials=0, stock=0).speedup


def test_a_gain_is_over_every_family_of_cks(run, use_executor):
    executor = use_executor()
    executor.device = replace(executor.device, target=GFX942, timed_chip=GFX942.chip)
    (xdl,) = solve(DENOISER, arch=GFX942, family="xdl", limit=1)
    executor.stock = lambda family, problem: [x for x in (STOCK, xdl) if x.family is family]
    executor.time_of = executor.final_time_of = lambda instance: 1 if instance == xdl else 2
    answer = run()
    assert (answer.best.instance.family.name, answer.stock.instance, answer.speedup) == (
        "dl",
        xdl,
        0.5,
    )


@pytest.mark.each_database
def test_an_nvidia_time_chooses_only_for_those_who_ask(run, use_executor, new_service):
    space, executor = Space(DENOISER, arch=GFX1030), use_executor(backend="cuda")
    executor.time_of = executor.final_time_of = lambda instance: 1e6 / space.cost(instance)
    fastest = run(stock=0).best.instance
    with new_service() as service:
        plain, asked = best(service), best(service, backend="cuda")
        near = best(service, replace(DENOISER, N=2))
        assert best(service, backend="rocm")["match"] == "predicted"
    assert (asked["best"]["row"], asked["ranked_by"]) == (fastest.row, "time")
    assert plain["best"]["row"] == near["best"]["row"] != fastest.row
    assert (plain["ranked_by"], plain["speedup"]) == ("estimate", None)
    assert (plain["best"]["time_ms"], plain["best"]["verified_on"]) == (None, "cuda")


def test_the_estimate_counts_the_registers_that_spill_on_the_target(run, use_executor, store):
    use_executor(backend="cuda")
    where = run(stock=0).environment
    liked = stored_answer(store, DENOISER, GFX1030).best
    spilling = replace(liked.resources, vgprs=256, vgpr_spills=164)
    store.record(DENOISER, where, replace(liked, resources=spilling))
    assert stored_answer(store, DENOISER, GFX1030).best.instance != liked.instance


def test_an_emulators_results_stay_apart_from_a_gpus(run, use_executor, store):
    emulator = use_executor(backend="emulator")
    answer = run().to_json()
    assert (answer["best"]["evidence"], answer["best"]["verified_on"]) == ("verified", "emulator")
    assert {answer["best"]["row"], STOCK.row} <= {each.row for each in emulator.in_final}
    assert best_json(store, DENOISER, Setup(GFX1030, backend="rocm")) == answer | {"match": "exact"}
    gpu = use_executor()
    assert run().evidence == "measured" and STOCK in gpu.measured


def test_an_untimed_winner_that_spills_in_its_full_build_gives_way(run, use_executor):
    emulator, spilling = use_executor(backend="emulator"), []

    def measure(plan, give_up_ms, usual=emulator.measure):
        result = usual(plan, give_up_ms)
        if emulator.in_final == [plan.instance]:  # the best of the drafts
            spilling.append(plan.instance)
            return replace(result, resources=replace(result.resources, vgprs=256, vgpr_spills=900))
        return result

    emulator.measure = measure
    best = run().best
    assert len(spilling) == 1 and best.instance != spilling[0] and not best.resources.vgpr_spills


def test_another_products_winner_is_not_called_measured(run, use_executor, new_service):
    use_executor(device="AMD Radeon RX 6900 XT", compute_units=80)
    run()
    service = new_service()
    for arch, differs in (
        ("RX6900XT", None),
        ("RX6950XT", ["device"]),
        ("RX6800", ["compute_units"]),
    ):
        found = best(service, arch=arch)
        assert (found.get("differs"), found["best"]["evidence"] == "measured") == (
            differs,
            not differs,
        )


@pytest.mark.parametrize("form", ["table", "row", "header", "builder", "config"])
def test_every_format_says_what_it_rests_on(form, monkeypatch, tmp_path):
    executor = NetworkExecutor(backend="cpu", arch="gfx942")
    executor.device, executor.stock = replace(executor.device, target=GFX942), lambda *_: []
    monkeypatch.setattr(executors, "LocalExecutor", executor)
    tile = ["--family=tile", "--set=tile_m=64", "--set=tile_n=64", "--set=warp_m=2"]
    problem, pins = (
        (DEEP, tile) if form == "config" else (DENOISER, ["--set=MPerBlock=64", "--family=xdl"])
    )
    common = [str(problem), "--arch=gfx942", f"--db={tmp_path}/r.db", f"--format={form}"]
    for command in (["tune", "--trials=1", *pins], ["best"]):
        output = CliRunner().invoke(app, [*command, *common], catch_exceptions=False).stdout
        assert "ranked by the cost estimate" in output
    if form == "config":
        assert (
            read_tile_space(output).pins["tile_m"] == [64]
            and "cpu" in json.loads(output)["evidence"]
        )
    if form == "row":
        assert output.startswith(instance_line(read_instance(output)))


@pytest.fixture
def splitting(use_executor):
    """The more shares, the faster. CK ships one row, and errors are as `error_of` says."""
    executor = use_executor(arch="gfx942")
    executor.device = replace(executor.device, target=GFX942, timed_chip=GFX942.chip)
    (row,) = solve(DEEP, arch=GFX942, family="xdl-v3", pins=ONE_TILE | {"KPerBlock": 32}, limit=1)
    stock = [row.with_params(KBatch=n) for n in (1, 2, 4, 8, 16, 32)]
    executor.stock = lambda family, problem: stock if family is row.family else []
    executor.time_of = executor.final_time_of = lambda x: (2 if x in stock else 1) / x.split
    executor.error_of, measure = (
        lambda instance: split_error("fp16", instance.split),
        executor.measure,
    )
    executor.measure = lambda plan, limit: replace(
        measure(plan, limit), error=executor.error_of(plan.instance)
    )
    return executor


def test_split_k_costs_accuracy_only_when_asked(run, splitting, store):
    options = {"family": "xdl-v3", "pins": ONE_TILE, "trials": 1}
    answer = run(DEEP, **options)
    assert max(instance.split for instance in splitting.measured) == 4
    assert (answer.best.instance.split, answer.stock.instance.split, answer.speedup) == (4, 4, 2)
    assert answer.to_json()["best"]["error"] == split_error("fp16", 4)

    loose = run(DEEP, max_error=5, **options)
    assert (loose.best.instance.split, loose.stock.instance.split) == (32, 32)
    served = stored_answer(store, DEEP, GFX942)
    assert (served.best.instance.split, served.speedup) == (4, 2)
    for limit, split in ((5, 32), (1, 1)):
        assert stored_answer(store, DEEP, GFX942, max_error=limit).best.instance.split == split


def test_the_measured_error_overrules_the_expected_one(run, splitting):
    splitting.error_of = lambda instance: 2.5 if instance.split == 4 else 1
    answer = run(DEEP, family="xdl-v3", pins=ONE_TILE, trials=1)
    assert (answer.best.instance.split, answer.stock.instance.split) == (2, 2)


@pytest.mark.each_database
@pytest.mark.parametrize("outcome", [Outcome.WRONG, Outcome.CRASHED, Outcome.HUNG])
def test_what_failed_on_any_back_end_is_served_in_no_match(
    run, use_executor, store, new_service, outcome
):
    use_executor()
    answer = run()
    elsewhere = replace(answer.environment, backend="emulator")
    with new_service() as service:
        for change, match in (({}, "exact"), ({"N": 2}, "nearest"), ({"C": 63}, "predicted")):
            problem = replace(DENOISER, **change)
            served = best(service, problem)
            assert served["match"] == match
            failed = Measurement(read_instance(served["best"]["cpp"]), outcome)
            store.record(problem, elsewhere, failed)
            eventually(
                lambda p=problem, s=served: best(service, p)["best"]["cpp"] != s["best"]["cpp"]
            )
        assert best(service)["match"] == "exact"
        assert service.get("/v1/winners").json()["winners"] == []
    assert run().best.instance != answer.best.instance


def test_only_its_own_back_end_clears_a_fault(run, use_executor, store):
    use_executor()
    answer = run(pins=SMALL.params, stock=0)
    where, passed = answer.environment, answer.best
    store.record(DENOISER, where, Measurement(SMALL, Outcome.CRASHED))
    store.record(DENOISER, replace(where, backend="cpu"), passed)
    assert stored_answer(store, DENOISER, GFX1030) is None
    assert run(pins=SMALL.params, stock=0).best == stored_answer(store, DENOISER, GFX1030).best

    store.record(DENOISER, where, Measurement(SMALL, Outcome.WRONG))
    store.record(DENOISER, where, passed)
    assert stored_answer(store, DENOISER, GFX1030) is None
    store.record(DENOISER, replace(where, compiler="mended"), passed)
    assert store.faults(DENOISER, "gfx1030") == []


@pytest.mark.parametrize("how", ["wrong", "crash"])
def test_a_failure_in_the_final_is_stored_and_the_next_takes_its_place(
    run, use_executor, store, how
):
    executor, compare = use_executor(), None
    doomed = lambda: min(executor.measured, key=executor.time_of)  # noqa: E731
    if how == "wrong":
        executor.final_outcome_of = lambda x: Outcome.WRONG if x == doomed() else Outcome.OK
    else:
        compare, crash = executor.compare, Failure(Outcome.CRASHED, "in the final")
        executor.compare = lambda plans: (
            crash if doomed() in [p.instance for p in plans] else compare(plans)
        )
    answer = run()
    assert answer.best.instance != doomed() and answer.speedup
    assert [fault.measurement.instance for fault in store.faults(DENOISER, "gfx1030")] == [doomed()]


def test_a_verdict_of_an_older_emulation_is_marked_and_run_again(run, use_executor, store):
    older = use_executor(backend="cpu", runtime="emulation of old")
    run()
    assert best_json(store, DENOISER, Setup(GFX1030))["expired"]
    current = use_executor(backend="cpu")
    run()
    assert STOCK in set(older.measured) & set(current.measured)
    assert not best_json(store, DENOISER, Setup(GFX1030))["expired"]


def test_results_under_older_flags_are_served_until_they_have_seeded_a_job(
    run, use_executor, store
):
    use_executor(flags="")
    run(pins=SMALL.params, stock=0)
    assert stored_answer(store, DENOISER, GFX1030).best.instance == SMALL
    executor = use_executor()
    run(pins={"BlockSize": [16, 256], "NPerBlock": [8, 64]})
    use_executor(flags="")
    run()
    assert SMALL in executor.measured
    assert stored_answer(store, DENOISER, GFX1030).environment == executor.environment


def test_a_row_fits_a_layer_that_only_a_split_suits():
    problem = read_problem("conv-bwd-data fp16 N=1 C=64 K=96 input=14x14 filter=3 pad=1")
    space = Space(problem, arch=GFX942, family="xdl")
    proposed = space.shortlist(24, at_least=0)
    assert any(Row.of(each).instances(space)[-1].split > 1 for each in proposed)
    assert all(each in Row.of(each).instances(space) for each in proposed)


def test_planning_can_be_stopped_inside_the_solver(store, use_executor):
    executor, processes = use_executor(), Processes()
    executor.stock = lambda *_: processes.stop() or []
    report = tune(Request.of(DENOISER, family="dl"), store, processes=processes)
    assert (report.interrupted, report.layers, executor.measured) == (True, (), [])
