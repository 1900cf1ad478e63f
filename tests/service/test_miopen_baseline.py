"""MIOpen's find-db and perf-db as the baseline."""

import csv
from dataclasses import replace
from io import StringIO

import pytest
from network_executor import NetworkExecutor

from cktune.codegen import type_string
from cktune.codegen.miopen import MiopenResult
from cktune.service.queries import read_baseline
from cktune.service.reports.csv import csv_report
from cktune.service.reports.html import html_report
from cktune.service.reports.terminal import report_text
from cktune.service.request import Request
from cktune.service.schemas import JobRequest
from cktune.service.tuning import executors, tuner
from cktune.service.tuning.report import Report
from cktune.solver import InputError, find_target, read_problem, solve
from cktune.solver.readers.workload import Workload
from fakes import FEW, STOCK

LAYER = read_problem("conv-fwd fp16 N=2 C=64 K=128 input=32x32 filter=3 pad=1 epilogue=bias")
TIMED = read_problem("conv-fwd fp16 N=2 C=64 K=128 input=32x32 filter=3 pad=1 layout=NCHW")
CHOSEN = type_string(STOCK.fitted(LAYER))
FIND_KEY = "64-32-32-3x3-128-32-32-2-1x1-1x1-1x1-0-NCHW-FP16-F"
FIND = f"{FIND_KEY}=Ck:0.5,64,algo;Wino<2-3>:0.125,0,algo;Broken:-1,0,algo\n"
PERF = f"2x64x32x32x1x3x3x1x128x2x1x1x0x1x1x0x1x1x0x0x1xNCHWxFP16xF=Asm:fwd,1,2;Ck:{CHOSEN}\n"


def test_the_report_has_miopens_choice_and_its_own_times(store, monkeypatch):
    monkeypatch.setattr(executors, "LocalExecutor", NetworkExecutor())
    other = replace(LAYER, N=4)
    baseline = read_baseline(f"\ufeff{FIND}\r\n\ufeff{PERF}", [LAYER, other])
    options = {"family": "dl", "pins": FEW, "trials": 2, "target": find_target("gfx1030")}
    request = Request(workload=Workload.of_line([LAYER, other]), baseline=baseline, **options)
    assert JobRequest.of(request).to_request().baseline == baseline
    report = Report.from_json(tuner.tune(request, store).to_json())
    first, second = report.layers
    assert first.miopen == MiopenResult(str(TIMED), "Wino<2-3>", 0.125, CHOSEN, 0.5)
    assert (first.yours.instance, second.yours, second.miopen) == (STOCK.fitted(LAYER), None, None)
    assert first.speedup("yours") == first.yours.time_ms / first.answer.best.time_ms
    text, page = report_text(report), html_report(report, "net")
    assert all(x in text for x in (CHOSEN, "0.125", "its own figures", "another layout"))
    assert "Wino&lt;2-3&gt;" in page and "its own figures" in page
    row = next(csv.DictReader(StringIO(csv_report(report))))
    assert (row["miopen_time_ms"], row["miopen_instance"]) == ("0.125", CHOSEN)


def test_a_layers_own_layout_and_a_keys_first_line_count():
    last = FIND_KEY.replace("NCHW", "NHWC-NHWC-NHWC")
    older = f"{last}=miopenConvolutionFwdAlgoGEMM:Gemm,2.5,0,rocBlas,<unused>\n"
    dbs = read_baseline(f"{FIND}{older}{last}=Late:1,0,algo\n", [LAYER, TIMED])
    assert [dbs.result(each).solver for each in (LAYER, TIMED)] == ["Gemm", "Wino<2-3>"]


@pytest.mark.parametrize("size", [31, 32])
def test_a_backward_key_with_a_stride_names_the_first_row_and_its_split(size):
    text = f"conv-bwd-data fp16 N=2 C=64 K=128 input={size}x{size} filter=3 pad=1 stride=2"
    problem, first = read_problem(text), read_problem(f"{text} layout=NCHW")
    (row,) = solve(problem, arch="gfx942", family="xdl", pins={"MPerBlock": 64}, limit=1)
    rows = [row.with_params(MPerBlock=128), row, row.with_params(ABlockLdsExtraM=3)]
    key = "2x128x16x16x1x3x3x1x64x2x1x1x0x2x2x0x1x1x0x0x1xNCHWxFP16xB"
    dbs = read_baseline(f"{key}=Ck:{type_string(row)}+2\n", [first])
    assert dbs.instances(first, lambda *_: rows) == [row.with_params(KBatch=2).fitted(first)]
    assert dbs.instances(first, lambda *_: rows[:1]) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{FIND}{FIND_KEY[:30]}\n", "line 2"),
        (FIND.replace("FP16", "BF16"), "no result for any"),
        (FIND + FIND.encode("utf-16").decode(errors="replace"), "UTF-16"),
    ],
)
def test_a_damaged_or_unrelated_db_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_baseline(text, [LAYER])
