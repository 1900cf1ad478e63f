"""Tuning a whole network, on an executor that invents its times."""

import csv
import json
import threading
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser
from io import StringIO
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from network_executor import NetworkExecutor

from cktune.codegen import cpp_type, read_instances
from cktune.hip.processes import Processes
from cktune.hip.settings import BuildSettings
from cktune.service.reports.csv import csv_report
from cktune.service.reports.html import html_report
from cktune.service.reports.notes import report_notes
from cktune.service.request import Request
from cktune.service.store.store import Store
from cktune.service.tuning import executors, tuner
from cktune.service.tuning.report import Report
from cktune.service.tuning.rows import Row
from cktune.service.tuning.set_cover import cheapest_cover
from cktune.solver import InputError, NotFoundError, find_target, read_problem, solve
from cktune.solver.engine.checking import is_legal, violations
from cktune.solver.readers.workload import read_workload
from fakes import STOCK, stored_answer
from samples import GARBAGE, GFX1030, SMALL

NETWORK = """\
conv-fwd fp16 C=32 K=32 input=256x256 filter=3 pad=1  # narrow bias_relu
conv-fwd fp16 C=32 K=32 input=256x256 filter=3 pad=1  # again bias_relu
conv-fwd fp16 C=64 K=128 input=128x128 filter=3 pad=1  # wide bias
conv-fwd fp16 C=64 K=64 input=32x32 filter=1  # small
"""
FEW_TILES = {"BlockSize": 128, "K1": 2, "K0PerBlock": 8}  # to solve quickly


@pytest.fixture
def executor(monkeypatch):
    executor = NetworkExecutor()
    monkeypatch.setattr(executors, "LocalExecutor", executor)
    return executor


def tune(store, text=NETWORK, job=None, **fields):
    fields = {"family": "dl", "pins": FEW_TILES, "trials": 6} | fields
    request = Request(workload=read_workload(StringIO(text)), **fields)
    return tuner.tune(request, store, **(job or {}))


@given(st.data(), st.integers(1, 7), st.integers(1, 5), st.integers(1, 4))
def test_the_cover_is_the_best_of_all_sets(data, rows, columns, count):
    cell = st.integers(1, 30).map(float) | st.just(np.inf)
    costs = np.array([[data.draw(cell) for _ in range(columns)] for _ in range(rows)])

    def loss(chosen):
        minima = costs[list(chosen)].min(axis=0, initial=np.inf)
        return np.isinf(minima).sum(), minima[np.isfinite(minima)].sum()

    chosen, is_proven = cheapest_cover(costs, count)
    assert is_proven
    assert len(chosen) <= count
    assert loss(chosen) == min(map(loss, combinations(range(rows), min(count, rows))))


def test_a_cover_is_not_the_greedy_one_unless_the_effort_runs_out():
    costs = np.array([[4.0, 4], [1, 9], [9, 1]])
    assert cheapest_cover(costs, 2) == ([1, 2], True)
    assert cheapest_cover(costs, 2, effort=0) == ([0, 1], False)


def test_the_quick_test_of_legality_agrees_with_the_rules():
    target = find_target("gfx1100")
    texts = [f"conv-fwd fp16 C={c} K={k} input=9x9 filter=3" for c, k in ((3, 64), (64, 6))]
    problems = list(map(read_problem, [*texts, "gemm fp16 M=40 N=36 K=72 layout=rcr"]))
    drawn = [GARBAGE, *(x for problem in problems for x in solve(problem, arch=target, limit=5))]
    verdicts = [
        (is_legal(x, target, p), not violations(x, target, p)) for x in drawn for p in problems
    ]
    assert set(verdicts) == {(True, True), (False, False)}


@pytest.mark.parametrize("pick", [1, 2])
def test_the_pick_has_the_least_weighted_total(executor, store, pick):
    report = tune(store, pick=pick, trials=8)
    layers = [each.layer for each in report.layers]
    assert [(x.label, x.weight) for x in layers] == [
        ("narrow, again", 2),
        ("wide", 1),
        ("small", 1),
    ]

    times = {}
    for instance, problem in executor.pairs:
        plan = executor.plan(executor.build([instance])[0], problem)
        times.setdefault(instance.row, {})[problem] = executor.ms(plan)
    del times[STOCK.row]
    assert len(times) == 8
    assert max(Counter(executor.pairs).values()) == 1
    assert all(len(own) == len(layers) for own in times.values())
    least = min(
        sum(x.weight * min(times[row][x.problem] for row in rows) for x in layers)
        for rows in combinations(times, pick)
    )
    assert len(report.rows) == pick
    assert report.total_ms("ours") == pytest.approx(least)
    assert report.speedup("stock") == pytest.approx(report.total_ms("stock") / least)
    for each in report.layers:
        assert not violations(each.answer.best.instance, GFX1030, each.layer.problem)
        stored = stored_answer(store, each.layer.problem, GFX1030)
        assert stored.best.time_ms == min(own[each.layer.problem] for own in times.values())


def test_an_instance_is_built_once_for_all_its_layers(executor, store):
    tune(store, NETWORK.replace("wide bias", "wide bias_relu"))
    built = [instance for batch in executor.built for instance in batch]
    assert len(built) == len(set(built)) < len(executor.pairs)


@pytest.mark.parametrize(("workers", "largest"), [(4, 2), (16, 1)])
def test_a_rows_epilogues_share_a_build_unless_workers_would_idle(
    executor, store, workers, largest
):
    two = "".join(NETWORK.splitlines(keepends=True)[1:3])
    tune(store, two, {"settings": BuildSettings(jobs=workers)}, trials=4)
    assert max(map(len, executor.built)) == largest and len(executor.built[0]) == 1
    assert all(len(set(map(Row.of, batch))) == 1 for batch in executor.built)


def test_the_best_stock_instance_is_built_in_full_while_the_search_goes_on(executor, store):
    is_asked, build = threading.Event(), executor.build

    def build_rows_last(instances, draft=False, problems=()):
        if not draft:
            is_asked.set()
        assert instances[0].row == STOCK.row or is_asked.wait(30)
        return build(instances, draft, problems)

    executor.build = build_rows_last
    report = tune(store, NETWORK.splitlines()[0], {"settings": BuildSettings(jobs=4)}, trials=2)
    assert report.layers[0].answer.stock.instance.row == STOCK.row


def test_half_of_the_trials_wait_for_results_however_many_workers_there_are(executor, store):
    blind = set()

    def note(progress, result):
        if result and result.instance.row != STOCK.row:
            blind.add(progress.trials)

    job = {"settings": BuildSettings(jobs=32), "listener": note}
    tune(store, NETWORK.splitlines()[0], job, trials=20)
    assert (min(blind), max(blind)) == (10, 20)


def test_the_trials_go_where_the_time_is(executor, database):
    def narrow_rows(narrow, wide):
        executor.pairs.clear()
        lines = [f"conv-fwd fp16 C=64 K={k} input=200x{200 + narrow} filter=3\n" for k in (16, 128)]
        tune(Store(database), lines[0] * narrow + lines[1] * wide, pick=2, trials=8, stock=0)
        return len({instance.row for instance, _ in executor.pairs if instance.tile.n <= 16})

    assert narrow_rows(1, 100) <= 2
    assert narrow_rows(500, 1) >= 6


def test_one_row_is_found_for_needs_that_no_layer_has_together(executor, store):
    text = (
        "conv-fwd fp16 C=3 K=64 input=64x64 filter=3\nconv-fwd fp16 C=64 K=3 input=64x64 filter=3"
    )
    report = tune(store, text, pick=1, trials=2, pins={"BlockSize": 64, "MPerBlock": 64})
    assert (len(report.rows), len(report.layers)) == (1, 2)


def test_a_pick_that_is_too_small_is_refused_before_any_build(executor, store):
    with pytest.raises(NotFoundError, match="it takes 2 rows"):
        tune(store, NETWORK + "gemm fp16 M=256 N=256 K=256", pick=1)
    assert not executor.built


def test_each_layer_has_its_own_split_of_one_row(executor, store):
    text = "gemm fp16 M=64 N=128 K=16384 layout=rcr\ngemm fp16 M=8192 N=8192 K=512 layout=rcr"
    pins = {"BlockSize": 256, "MPerBlock": 128, "NPerBlock": 128, "KPerBlock": 64}
    target = find_target("gfx942")
    executor.device = replace(executor.device, target=target, timed_chip=target.chip)
    executor.ms = lambda plan: plan.instance.split ** (-1 if plan.problem.K > 512 else 1)
    report = tune(store, text, family="xdl-v3", pins=pins, pick=1, trials=1)
    deep, large = (each.answer.best.instance.split for each in report.layers)
    assert (len(report.rows), deep > 1, large) == (1, True, 1)
    assert f"prepare_gemm<Instance0>, {deep}, " in report.header()
    assert Report.from_json(report.to_json()).header() == report.header()


def test_a_row_that_is_wrong_on_a_layer_never_ships_for_it(executor, store):
    executor.fails = lambda instance, problem: problem.K == 128 and instance.tile.n >= 64
    report = tune(store, pick=2, trials=8)
    assert any(executor.fails(*pair) for pair in executor.pairs)
    assert len(report.layers) == 3
    assert report.layers[1].answer.best.instance.tile.n < 64


def test_what_cannot_be_tuned_is_listed_and_the_rest_go_on(executor, store):
    executor.fails = lambda instance, problem: problem.K == 128
    report = tune(store, NETWORK + "convfp16 -F 2\nconvfp16 -n x\n")
    assert [each.layer.line for each in report.layers] == [1, 4]
    assert [(x.line, x.reason[:24]) for x in report.refusals] == [
        (3, "no instance was verified"),
        (5, "conv-bwd-data has no fam"),
        (6, "-n (--batchsize) takes a"),
    ]
    with pytest.raises(InputError, match="did you mean NPerBlock"):
        tune(store, pins={"NPerBlok": 64})


def test_it_says_where_nothing_beat_the_users_own(executor, store, caplog, monkeypatch):
    warnings = []
    monkeypatch.setattr("cktune.service.tuning.tuner.log.warning", lambda *x: warnings.append(x))
    executor.penalty = lambda instance: 0.3 if instance.row == SMALL.row else 1
    report = tune(store, baseline=(SMALL, GARBAGE), pins={**FEW_TILES, "NPerBlock": 128})
    assert [warning[1] for warning in warnings] == [2]
    assert [each.yours.instance.row for each in report.layers] == [SMALL.row] * 3
    assert [each.speedup("yours") > 1 for each in report.layers] == [False, True, False]
    assert "Nothing beat the baseline on narrow, again; small." in report_notes(report)


def test_a_layer_that_no_family_serves_is_told_what_would(executor, store):
    first = "conv-fwd fp16 C=8 K=8 input=8x8 filter=3 layout=NCHW\n"
    (refusal,) = tune(store, first + NETWORK.splitlines()[-1], pins={}, trials=1).refusals
    assert "what would serve: channels last (for a log, --layout NHWC)" in refusal.reason


def test_a_stopped_job_goes_on_without_measuring_anything_again(executor, store):
    processes = Processes()

    def stop(progress, _):
        if progress.done == 7:
            processes.stop()

    first = tune(store, job={"processes": processes, "listener": stop})
    stored = {
        (result.instance, problem)
        for problem in {problem for _, problem in executor.pairs}
        for result in store.latest(problem, executor.environment).values()
    }
    executor.pairs.clear()
    second = tune(store)
    assert (first.interrupted, second.interrupted, len(second.layers)) == (True, False, 3)
    assert len(stored) >= 7
    assert not stored & set(executor.pairs)


def test_a_budget_ends_the_search_and_still_gives_a_report(executor, store):
    def run_out(progress, _):
        if progress.done == 70:  # past the default number of trials
            executor.processes.pause()

    report = tune(store, job={"listener": run_out}, trials=None, budget_seconds=3600)
    assert len(executor.pairs) >= 70
    assert (report.interrupted, len(report.layers)) == (False, 3)


def test_without_a_gpu_nothing_is_called_a_time(monkeypatch, store):
    monkeypatch.setattr(executors, "LocalExecutor", NetworkExecutor(backend="cpu"))
    report = tune(store, pick=1)
    assert (report.total_ms("ours"), report.speedup("stock")) == (None, None)
    assert "Not timed" in report_notes(report)[0]
    assert "TFLOP/s" not in html_report(report, "")


class Texts(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_the_reports_agree_and_a_name_stays_text(executor, store):
    name = '=1+1;@A1 <script>"*/ \\'
    report = tune(store, NETWORK.replace("small", name) + "convfp16 -n <b>\n", baseline=(SMALL,))
    again = Report.from_json(json.loads(json.dumps(report.to_json())))
    assert again.to_json() == report.to_json()

    first, _, last, refused = csv.DictReader(StringIO(csv_report(again)))
    ms, problem = report.layers[0].ms("ours"), report.layers[0].layer.problem
    assert float(first["ours_tflops"]) == pytest.approx(2 * 256**2 * 32 * 288 / ms / 1e9, 1e-4)
    assert float(first["ours_gb_s"]) == pytest.approx(sum(problem.tensor_bytes) / ms / 1e6, 1e-4)
    assert float(first["speedup_over_yours"]) == pytest.approx(float(first["yours_ms"]) / ms, 1e-4)
    assert last["name"] == "'=1+1;'@A1 <script>\"*/ \\"
    assert refused["note"].startswith("not tuned: -n")

    html = Texts(html_report(again, "<img>"))
    assert {name, "<img>", f"{report.speedup('stock'):.2f}×"} <= set(html.texts)  # noqa: RUF001
    assert not html.tags & {"script", "img", "link"}

    header = again.header()
    assert f"// {json.dumps(name)}: " in header
    types = {cpp_type(entry.instance) for entry in read_instances(header)}
    assert types == {cpp_type(each.answer.best.instance) for each in report.layers}
    assert {Row.of(entry.instance) for entry in read_instances(header)} == set(report.rows)
