"""A report as CSV: a row for each layer, then one for each reason that lines were left out."""

import csv
import re
from io import StringIO

from cktune.codegen import instance_line
from cktune.service.tuning.report import SIDES, LayerResult, Report

_FIGURES = ("ms", "tflops", "gb_s")
_COLUMNS = (
    *("line", "name", "calls", "problem"),
    *(f"{side}_{figure}" for side in SIDES for figure in _FIGURES),
    *("speedup", "speedup_over_yours", "note", "row"),
    *(f"{side}_instance" for side in SIDES),
    *("arch", "backend", "device", "evidence", "error"),
)


def csv_report(report: Report) -> str:
    text = StringIO()
    writer = csv.DictWriter(text, _COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    left_out = (
        {"line": each.line, "calls": each.count, "note": f"not tuned: {each.reason}"}
        for each in report.refusals
    )
    for row in (*(_row(report, each) for each in report.layers), *left_out):
        writer.writerow({name: _cell(value) for name, value in row.items()})
    return text.getvalue()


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
