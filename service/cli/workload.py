"""`cktune tune --workload`: its files, and its report in a terminal."""

from dataclasses import dataclass
from pathlib import Path

from cktune.codegen import read_instances
from cktune.codegen.formats import FORMATS
from cktune.codegen.parse.source import LONGEST_TEXT
from cktune.service.cli.formats import Format
from cktune.service.cli.options import check_writable, open_text
from cktune.service.cli.output import print_json, print_table, say
from cktune.service.reports.csv import csv_report
from cktune.service.reports.html import html_report
from cktune.service.reports.notes import report_notes
from cktune.service.tuning.report import SIDES, Report, figure
from cktune.solver import InputError, Instance


@dataclass(frozen=True)
class Outputs:
    header: Path | None
    csv: Path | None
    html: Path | None

    def check(self, inputs: list[str]) -> None:
        """Fail before the tuning, not after it."""
        taken = [Path(name).resolve() for name in inputs]
        for path in filter(None, (self.header, self.csv, self.html)):
            if path.resolve() in taken:
                raise InputError(f"{path} is named twice, and would be overwritten")
            taken.append(path.resolve())
            check_writable(path)

    def write(self, report: Report, title: str) -> None:
        if self.header:
            self.header.write_text(report.header(), encoding="utf-8")
        if self.csv:  # without the mark, a spreadsheet reads it in the machine's own encoding
            self.csv.write_text(csv_report(report), encoding="utf-8-sig", newline="")
        if self.html:
            self.html.write_text(html_report(report, title), encoding="utf-8", errors="replace")


def read_baseline(file: str) -> tuple[Instance, ...]:
    with open_text(file) as stream:
        entries = read_instances(stream.read(LONGEST_TEXT + 1))
    for entry in entries:
        if entry.instance is None:
            raise InputError(f"the baseline, line {entry.line}: {entry.error}")
    if not entries:
        raise InputError(f"there is no instance in {file}")
    return tuple(dict.fromkeys(entry.instance for entry in entries if entry.instance))


def print_report(report: Report, form: Format, as_json: bool) -> None:
    if as_json:
        for result in report.layers:
            print_json(result.to_reply().to_json())
    elif form is Format.ROW:
        print(FORMATS["row"].write(report.selection()).text, end="")
    elif form is Format.HEADER:
        print(report.header(), end="")
    else:
        _print_table(report)
        print("", *report_notes(report), "", sep="\n")
        for row, number in report.rows.items():
            print(f"Row {number}:\n{row}")
        return
    say("\n".join(report_notes(report)))


def _print_table(report: Report) -> None:
    timed = [side for side in SIDES if any(each.ms(side) for each in report.layers)]
    sides = list(filter(report.has, SIDES))
    head = ["layer", "calls", *sides, "row", *(f"{side} ms" for side in timed)]
    head += [*(f"over {side}" for side in timed[:-1]), *(["TFLOP/s", "GB/s"] if timed else [])]
    rows: list[list[object]] = [
        [
            *(each.layer.label, each.layer.weight, *map(each.tile, sides), report.row_number(each)),
            *(figure(each.ms(side)) for side in timed),
            *(figure(each.speedup(side), "x") for side in timed[:-1]),
            *(map(figure, (each.tflops("ours"), each.gb_s("ours"))) if timed else ()),
            str(each.layer.problem) + (f" ({each.note})" if each.note else ""),
        ]
        for each in report.layers
    ]
    if timed:
        totals = [figure(report.total_ms(side)) for side in timed]
        speedups = [figure(report.speedup(side), "x") for side in timed[:-1]]
        rows.append(
            ["all calls", report.calls, *[""] * len(sides), "", *totals, *speedups, "", "", ""]
        )
    print_table([*head, "problem"], rows)
