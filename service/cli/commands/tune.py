"""`cktune tune`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from cktune.service.cli.commands.problems import say_what_was_read
from cktune.service.cli.formats import Format, FormatOption
from cktune.service.cli.options import (
    INTERRUPTED,
    PROBLEM_HELP,
    BackendChoice,
    BackendOption,
    Budget,
    Db,
    Dtype,
    Epilogue,
    FamilyName,
    Flags,
    Json,
    Layout,
    MaxError,
    OwnArch,
    Set,
    SpaceFile,
    Stock,
    Trials,
    job_options,
    open_text,
    read_space,
    remark_on,
)
from cktune.service.cli.output import say
from cktune.service.cli.remote import Server, tune_on_server
from cktune.service.request import Request
from cktune.solver import InputError
from cktune.solver.readers import read_directions
from cktune.solver.readers.files import Given
from cktune.solver.readers.workload import Workload, read_workload

if TYPE_CHECKING:
    from cktune.service.tuning.report import Report

_GOES_ON = "Interrupted. What was measured is stored, and the same command goes on from there."


def _for_networks(text: str, metavar: str = "FILE", **more: Any) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="For a whole network", **more)


def tune(
    problem: Annotated[str | None, Argument(help=PROBLEM_HELP, show_default=False)] = None,
    arch: OwnArch = None,
    family: FamilyName = None,
    epilogue: Epilogue = None,
    pins: Set = None,
    space_file: SpaceFile = None,
    backend: BackendOption = BackendChoice.AUTO,
    trials: Trials = None,
    budget: Budget = None,
    stock: Stock = None,
    max_error: MaxError = None,
    flags: Flags = None,
    db: Db = None,
    server: Server = None,
    form: FormatOption = Format.TABLE,
    as_json: Json = False,
    workload: Annotated[str | None, _for_networks("Any file that `problems` reads.")] = None,
    pick: Annotated[int | None, _for_networks("Ship at most N rows.", "N", min=1)] = None,
    baseline: Annotated[str | None, _for_networks("Your own instances, to compare with.")] = None,
    header: Annotated[Path | None, _for_networks("Write the C++ header.")] = None,
    csv: Annotated[Path | None, _for_networks("Write the report as CSV.")] = None,
    html: Annotated[Path | None, _for_networks("Write the report as a page with charts.")] = None,
    dtype: Dtype = None,
    layout: Layout = None,
) -> None:
    """Build, verify and time instances for a problem or a whole network, and store the winners."""
    if (problem is None) == (workload is None):
        raise InputError("give either a PROBLEM or --workload FILE")
    if problem is not None and (dtype or layout):
        raise InputError("--dtype and --layout are for a --workload; a PROBLEM says its own")
    if [workload, baseline, space_file].count("-") > 1:
        raise InputError("only one of --workload, --baseline and --space can be standard input")
    config = read_space(space_file, pins)
    options = job_options(
        arch, family, config.pins, backend, trials, budget, stock, max_error, flags
    )
    if workload is None:
        layers = Workload.of_line(read_directions(problem or "", epilogue=epilogue))
        remark_on(config, layers.layers[0].problem)
    else:
        given = Given(
            dtype=dtype or config.dtype, layout=layout or config.layout, epilogue=epilogue
        )
        with open_text(workload) as stream:
            layers = read_workload(stream, given)
        say_what_was_read(layers)
    is_report = bool(workload or layers.layers[1:] or pick or baseline or header or csv or html)
    if is_report and form in (Format.BUILDER, Format.CONFIG):
        raise InputError(f"--format {form} is for one problem; `cktune best` prints each layer's")

    from cktune.service.cli.report import print_answer
    from cktune.service.cli.workload import Outputs, print_report, read_baseline

    outputs = Outputs(header, csv, html)
    outputs.check([name for name in (workload, baseline, space_file, db) if name])
    yours = () if baseline is None else read_baseline(baseline)
    request = Request(workload=layers, pick=pick, baseline=yours, **options)
    report = _tune_remotely(server, request) if server else _tune_here(request, db)
    if report.layers and is_report:
        print_report(report, form, as_json)
    elif report.layers:
        print_answer(report.layers[0].answer, form, as_json)
    for refusal in report.refusals if is_report else ():
        say(f"Not tuned: {refusal}")
    if report.interrupted:  # and a part must not replace the files of an earlier whole
        say(_GOES_ON)
        raise Exit(INTERRUPTED)
    outputs.write(report, Path(workload).name if workload not in (None, "-") else "Tuning report")
    raise Exit(1 if report.refusals else 0)


def _tune_here(request: Request, db: str | None) -> "Report":
    from cktune.hip.settings import load_settings
    from cktune.service.cli.progress import showing_progress
    from cktune.service.store.database import Database
    from cktune.service.store.store import Store
    from cktune.service.tuning import tuner

    store = Store(Database(db))
    with showing_progress(each=not request.workload.layers[1:]) as listener:
        return tuner.tune(request, store, settings=load_settings(), listener=listener)


def _tune_remotely(url: str, request: Request) -> "Report":
    from cktune.service.tuning.report import Report

    # The server gets the layers alone, so the lines that could not be read are added here.
    sent = replace(request, workload=Workload(request.workload.layers))
    found = Report.from_json(tune_on_server(url, sent))
    return replace(found, refusals=tuple(sorted(request.workload.refusals + found.refusals)))
