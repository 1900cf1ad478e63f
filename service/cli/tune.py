"""`cktune tune`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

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
from cktune.service.cli.problems import say_what_was_read
from cktune.service.cli.remote import Server, tune_on_server
from cktune.service.request import Request
from cktune.solver import InputError
from cktune.solver.readers import read_directions
from cktune.solver.readers.files import Given
from cktune.solver.readers.workload import Workload, read_workload

if TYPE_CHECKING:
    from cktune.service.workload.report import Report
    from cktune.service.workload.request import WorkloadRequest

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
    options = job_options(arch, family, config.pins, backend, trials, budget, stock, flags)
    if workload is None:
        shapes = read_directions(problem or "", epilogue=epilogue)
        remark_on(config, shapes[0])
        if not (shapes[1:] or pick or baseline or header or csv or html):
            return _tune_one(Request(problem=shapes[0], **options), db, server, form, as_json)
        layers = Workload.of_line(shapes)
    else:
        given = Given(
            dtype=dtype or config.dtype, layout=layout or config.layout, epilogue=epilogue
        )
        with open_text(workload) as stream:
            layers = read_workload(stream, given)
        say_what_was_read(layers)
    if form in (Format.BUILDER, Format.CONFIG):
        raise InputError(f"--format {form} is for one problem; `cktune best` prints each layer's")

    from cktune.service.cli.workload import Outputs, print_report, read_baseline
    from cktune.service.workload.request import WorkloadRequest

    outputs = Outputs(header, csv, html)
    outputs.check([name for name in (workload, baseline, space_file, db) if name])
    yours = () if baseline is None else read_baseline(baseline)
    request = WorkloadRequest(workload=layers, pick=pick, baseline=yours, **options)
    report = _tune_all(request, db, server)
    if report.layers:
        print_report(report, form, as_json)
    for refusal in report.refusals:
        say(f"Not tuned: {refusal}")
    if report.interrupted:  # and a part must not replace the files of an earlier whole
        say(_GOES_ON)
        raise Exit(INTERRUPTED)
    outputs.write(report, Path(workload).name if workload not in (None, "-") else "Tuning report")
    raise Exit(1 if report.refusals else 0)


def _tune_one(
    request: Request, db: str | None, server: str | None, form: Format, as_json: bool
) -> None:
    from cktune.hip.settings import load_settings
    from cktune.service import tuner
    from cktune.service.answer import Answer
    from cktune.service.cli.progress import showing_progress
    from cktune.service.cli.report import print_answer
    from cktune.service.database import Database
    from cktune.service.store import Store

    if server:
        print_answer(Answer.from_json(tune_on_server(server, request)), form, as_json)
        return
    store = Store(Database(db))
    with showing_progress(each=True) as listener:
        result = tuner.tune(request, store, settings=load_settings(), listener=listener)
    if result.answer:
        print_answer(result.answer, form, as_json)
    if result.interrupted:
        say(_GOES_ON)
        raise Exit(INTERRUPTED)


def _tune_all(request: "WorkloadRequest", db: str | None, server: str | None) -> "Report":
    from cktune.hip.settings import load_settings
    from cktune.service.cli.progress import showing_progress
    from cktune.service.database import Database
    from cktune.service.store import Store
    from cktune.service.workload.report import Report
    from cktune.service.workload.tuner import tune_workload

    if server:
        # The server gets the layers alone, so the lines that could not be read are added here.
        sent = replace(request, workload=Workload(request.workload.layers))
        found = Report.from_json(tune_on_server(server, sent))
        return replace(found, refusals=tuple(sorted(request.workload.refusals + found.refusals)))
    store = Store(Database(db))
    with showing_progress(each=False) as listener:
        return tune_workload(request, store, settings=load_settings(), listener=listener)
