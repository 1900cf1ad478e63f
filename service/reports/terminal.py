"""An answer, or a workload's report, as text for a terminal."""

from collections.abc import Iterator

from cktune.codegen import instance_line
from cktune.hip.results import Measurement
from cktune.service.answer import Answer
from cktune.service.estimates import estimate_cell, estimate_note
from cktune.service.reports.notes import answer_notes, report_notes
from cktune.service.reports.table import table
from cktune.service.tuning.report import SIDES, Report, figure


def answer_text(answer: Answer) -> str:
    sides = {"best": answer.best, "stock": answer.stock}
    shown = [] if answer.has_amd_time else filter(None, sides.values())
    estimates = [answer.estimate(each.instance) for each in shown]
    return "\n\n".join(
        [
            f"{answer.problem}, for {answer.environment.arch}",
            table({"": name} | _cells(answer, each) for name, each in sides.items() if each),
            "\n".join(filter(None, [*answer_notes(answer), estimate_note(estimates)])),
            instance_line(answer.best.instance),
        ]
    )


def report_text(report: Report) -> str:
    rows = "\n".join(f"Row {number}:\n{row}" for row, number in report.rows.items())
    tables = [table(_layers(report)), *([table(_miopen(report))] if report.miopen else [])]
    return "\n\n".join([*tables, "\n".join(report_notes(report)), rows])


def _cells(answer: Answer, measurement: Measurement) -> dict[str, object]:
    instance = measurement.instance
    cells: dict[str, object] = {"family": instance.family.name}
    cells |= {name: instance.params[name] for name in instance.family.tile}
    if ms := measurement.time_ms:
        cells |= {"ms": f"{ms:.4g}", "TFLOP/s": f"{answer.tflops(measurement):.3g}"}
    if not answer.has_amd_time and (estimate := estimate_cell(answer.estimate(instance))):
        cells["estimate_us"] = estimate
    if used := measurement.resources:
        cells |= {"VGPRs": used.vgprs, "spilled": used.vgpr_spills, "LDS": used.lds_bytes}
    if nvidia := measurement.nvidia:
        cells |= {"NVIDIA registers": nvidia.registers, "bytes spilled": nvidia.spill_bytes}
    return cells


def _layers(report: Report) -> Iterator[dict[str, object]]:
    sides = list(filter(report.has, SIDES))
    timed = [side for side in SIDES if any(each.ms(side) for each in report.layers)]
    for each in report.layers:
        rates = {"TFLOP/s": figure(each.tflops("ours")), "GB/s": figure(each.gb_s("ours"))}
        yield {
            "layer": each.layer.label,
            "calls": each.layer.weight,
            **{side: each.tile(side) for side in sides},
            "row": report.row_number(each),
            **{f"{side} ms": figure(each.ms(side)) for side in timed},
            **{f"over {side}": figure(each.speedup(side), "x") for side in timed[:-1]},
            **(rates if timed else {}),
            "problem": str(each.layer.problem) + (f" ({each.note})" if each.note else ""),
        }
    if timed:
        yield {
            "layer": "all calls",
            "calls": report.calls,
            **{f"{side} ms": figure(report.total_ms(side)) for side in timed},
            **{f"over {side}": figure(report.speedup(side), "x") for side in timed[:-1]},
        }


def _miopen(report: Report) -> Iterator[dict[str, object]]:
    for each, miopen in report.miopen:
        yield {
            "layer": each.layer.label,
            "MIOpen's fastest solver": miopen.solver or "-",
            "MIOpen's ms": figure(miopen.time_ms),
            "its ms with CK": figure(miopen.instance_ms),
            "the instance that it chose": miopen.instance or "-",
        }
