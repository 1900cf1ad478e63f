"""A report as one HTML file, with no script and nothing to fetch."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from cktune.service.reports.notes import report_notes
from cktune.service.tuning.report import SIDES, Report, figure


def html_report(report: Report, title: str) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["figure"] = figure
    source = (files("cktune.service.reports") / "report.html.j2").read_text(encoding="utf-8")
    sides = [side for side in SIDES if report.has(side)]
    return environment.from_string(source).render(
        report=report,
        title=title,
        notes=report_notes(report),
        sides=sides,
        most_ms=max(x.layer.weight * (x.ms(side) or 0) for x in report.layers for side in sides),
        most_tflops=max(x.tflops(side) or 0 for x in report.layers for side in sides),
    )
