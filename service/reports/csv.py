"""A report as CSV: a row for each layer, then one for each reason that lines were left out."""

import csv
import re
from dataclasses import astuple, fields
from io import StringIO

from cktune.codegen import instance_line
from cktune.codegen.aiter.tuned import tuned_csv
from cktune.codegen.miopen import MiopenResult
from cktune.hip.results import Backend
from cktune.service.queries import aiter_table
from cktune.service.tuning.report import SIDES, LayerResult, Report
from cktune.solver import NotFoundError, find_target

_FIGURES = ("ms", "tflops", "gb_s")
_COLUMNS = (
    *("line", "name", "calls", "problem"),
    *(f"{side}_{figure}" for side in SIDES for figure in _FIGURES),
    *("speedup", "speedup_over_yours", "note", "row"),
    *(f"{side}_instance" for side in SIDES),
    *("arch", "backend", "device", "evidence", "error"),
)
_MIOPEN = tuple(f"miopen_{field.name}" for field in fields(MiopenResult))


def csv_report(report: Report) -> str:
    text = StringIO()
    writer = csv.DictWriter(
        text, _COLUMNS + _MIOPEN * bool(report.miopen), quoting=csv.QUOTE_NONNUMERIC
    )
    writer.writeheader()
    left_out = (
        {"line": each.line, "calls": each.count, "note": f"not tuned: {each.reason}"}
        for each in report.refusals
    )
    for row in (*(_row(report, each) for each in report.layers), *left_out):
        writer.writerow({name: _cell(value) for name, value in row.items()})
    return text.getvalue()


def consumer_csv(report: Report) -> str:
    """AITER's tuned CSV, in place of the report. AITER takes its times for an AMD GPU's."""
    where, answers = report.environment, [each.answer for each in report.layers]
    timed = [(x.problem, x.best.instance, x.best.time_ms) for x in answers if x.best.time_ms]
    if where.backend != Backend.ROCM or len(timed) < len(answers):
        own = f"were timed on {where.device}" if timed else "were ranked by the cost estimate"
        raise NotFoundError(
            f"there is no tuned CSV: it holds times from an AMD GPU, and these instances {own}. "
            "Add the new lines to AITER's table, and AITER's tuner will time them and write one"
        )
    return tuned_csv(timed, find_target(where.arch), where.compute_units, aiter_table)


def _row(report: Report, result: LayerResult) -> dict[str, object]:
    layer, environment = result.layer, report.environment
    row: dict[str, object] = {
        "line": layer.line,
        "name": ", ".join(layer.names),
        "calls": layer.weight,
        "problem": str(layer.problem),
        "speedup": result.speedup("stock"),
        "speedup_over_yours": result.speedup("yours"),
        "note": result.note,
        "row": report.row_number(result),
        "arch": environment.arch,
        "backend": environment.backend,
        "device": environment.device,
        "evidence": result.answer.basis,
        "error": result.answer.best.error,
    }
    if result.miopen:
        row |= zip(_MIOPEN, astuple(result.miopen), strict=True)
    for side, own in result.sides.items():
        row |= {f"{side}_{figure}": getattr(result, figure)(side) for figure in _FIGURES}
        row[f"{side}_instance"] = own and instance_line(own.instance)
    return row


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, quoted or not. In a spreadsheet that
    splits at semicolons, the text after a semicolon starts a cell too."""
    if isinstance(value, str):
        return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[-+=@])""", r"\1'", value)
    return float(f"{value:.5g}") if isinstance(value, float) else value
