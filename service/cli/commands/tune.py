"""`cktune tune`."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from cktune.codegen.aiter.tuned import check_one_module
from cktune.codegen.formats import FORMATS, Format, consumer_for
from cktune.codegen.parse.entry import LONGEST_TEXT
from cktune.service.cli import options
from cktune.service.cli.commands.problems import say_what_was_read
from cktune.service.cli.output import print_answer, print_formatted, print_json, say
from cktune.service.cli.remote import tune_on_server
from cktune.service.outputs import CSV, HEADER, HTML, TUNED_CSV, Kind, OutputFile
from cktune.service.queries import read_baseline
from cktune.service.request import Request
from cktune.solver import InputError
from cktune.solver.readers import read_directions
from cktune.solver.readers.files import Given
from cktune.solver.readers.workload import Workload, read_workload

if TYPE_CHECKING:
    from cktune.service.tuning.report import Report


def _for_networks(text: str, metavar: str = "FILE", **more: Any) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="For a whole network", **more)


@options.with_search
def tune(
    search: options.Search,
    problem: Annotated[str | None, Argument(help=options.PROBLEM_HELP)] = None,
    epilogue: options.Epilogue = None,
    consumer: options.Consumer = None,
    study: options.Study = None,
    server: options.Server = None,
    form: options.Format = None,
    as_json: options.Json = False,
    workload: Annotated[str | None, _for_networks("Any file that `problems` reads.")] = None,
    pick: Annotated[int | None, _for_networks("Ship at most N rows.", "N", min=1)] = None,
    baseline: Annotated[
        list[str] | None,
        _for_networks("Your instances, tuned CSV or MIOpen db, to beat. Repeatable."),
    ] = None,
    header: Annotated[Path | None, _for_networks("Write the C++ header.")] = None,
    csv: Annotated[
        Path | None, _for_networks("Write the report, or the tuned CSV of --for.")
    ] = None,
    html: Annotated[Path | None, _for_networks("Write the report as a page with charts.")] = None,
    dtype: options.Dtype = None,
    layout: options.Layout = None,
    scale: options.Scale = None,
    preshuffle: options.Preshuffle = False,
) -> None:
    """Build, verify and time instances for a problem or a whole network, and store the winners."""
    if (problem is None) == (workload is None):
        raise InputError("give either a PROBLEM or --workload FILE")
    if problem is not None and (dtype or layout or scale or preshuffle):
        raise InputError(
            "--dtype, --layout, --scale and --preshuffle are for a --workload; "
            "a PROBLEM says its own"
        )
    if server and study is not None:
        raise InputError("a server keeps its own studies: give --study to `cktune serve` instead")
    inputs, consumer = (
        [workload, *(baseline or ()), search.space_file],
        consumer_for(consumer, form),
    )
    named = {HEADER: header, HTML: html, TUNED_CSV if consumer else CSV: csv}
    outputs = [OutputFile(name, kind) for kind, name in named.items() if name]
    if inputs.count("-") > 1:
        raise InputError("only one of --workload, --baseline and --space can be standard input")
    config = search.config
    if workload is None:
        layers = Workload.of_line(read_directions(problem or "", epilogue=epilogue))
        options.warn_of_mismatch(config, layers.layers[0].problem)
    else:
        dtype, layout = dtype or config.dtype, layout or config.layout
        given = Given(
            dtype=dtype, layout=layout, scale=scale, preshuffle=preshuffle, epilogue=epilogue
        )
        with options.open_text(workload) as stream:
            layers = read_workload(stream, given)
        say_what_was_read(layers)
    is_report = bool(workload or layers.layers[1:] or pick or baseline or outputs)
    if is_report and form:
        form.check_workload()
    options.check_files(outputs, None if server else search.db, *inputs, study=study)
    if consumer and csv:
        check_one_module(layers.problems)
    request = replace(search.request(layers), pick=pick, consumer=consumer)
    if baseline:
        text = "\n".join(options.read_text(file, LONGEST_TEXT) for file in baseline)
        request = replace(request, baseline=read_baseline(text, layers.problems))

    report = tune_on_server(server, request) if server else _tune_here(request, search.db, study)
    if report.layers and is_report:
        _print_report(report, form, as_json)
    elif report.layers:
        print_answer(report.layers[0].answer, form, as_json)
    if report.layers and consumer and not (form or as_json):
        print()
        print_formatted(FORMATS[consumer], report.selection())
    for refusal in report.refusals if is_report else ():
        say(f"Not tuned: {refusal}")
    if report.interrupted:  # a partial result must not replace the files of an earlier, whole one
        say("Interrupted. What was measured is stored, and the same command goes on from there.")
        raise Exit(options.INTERRUPTED)
    title = Path(workload).name if workload not in (None, "-") else "Tuning report"
    _write_files(report, title, outputs)
    raise Exit(1 if report.refusals else 0)


def _tune_here(request: Request, db: str | None, study: str | None) -> "Report":
    from cktune.hip.settings import load_settings
    from cktune.service.cli.progress import showing_progress
    from cktune.service.store.database import Database
    from cktune.service.store.store import Store
    from cktune.service.tuning import tuner

    store = Store(Database(db))
    with showing_progress(each=not request.workload.layers[1:]) as listener:
        return tuner.tune(request, store, study=study, settings=load_settings(), listener=listener)


def _print_report(report: "Report", form: Format | None, as_json: bool) -> None:
    from cktune.service.reports.notes import report_notes
    from cktune.service.reports.terminal import report_text

    if as_json:
        for result in report.layers:
            print_json(result.to_reply().to_json())
    elif form:
        print_formatted(form, report.selection())
    else:
        print(report_text(report))
    if as_json or form:
        say("\n".join(report_notes(report)))


def _write_files(report: "Report", title: str, outputs: list[OutputFile]) -> None:
    from cktune.service.reports.csv import consumer_csv, csv_report
    from cktune.service.reports.html import html_report

    texts: dict[Kind, Callable[[], str]] = {
        HEADER: report.header,
        CSV: lambda: csv_report(report),
        TUNED_CSV: lambda: consumer_csv(report),
        HTML: lambda: html_report(report, title),
    }
    sys.stdout.flush()  # an output may go there too
    for output in outputs:
        output.write(texts[output.kind]())
