"""`cktune tune`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from cktune.service.cli.options import (
    ARCH_HELP,
    BackendChoice,
    BackendOption,
    Db,
    Epilogue,
    FamilyName,
    Flags,
    Format,
    FormatOption,
    Json,
    ProblemArgument,
    Set,
)
from cktune.service.cli.output import messages, say, tile_summary
from cktune.service.request import MOST_TRIALS, Progress, Request, read_budget
from cktune.solver import InputError, find_target, read_problem
from cktune.solver.errors import quoted
from cktune.solver.pins import split_pins

if TYPE_CHECKING:
    from cktune.hip.outcomes import Measurement

INTERRUPTED = 130


def tune(
    problem: ProblemArgument,
    arch: Annotated[str | None, Option(help=f"{ARCH_HELP} Default: this machine's.")] = None,
    family: FamilyName = None,
    epilogue: Epilogue = None,
    pins: Set = None,
    backend: BackendOption = BackendChoice.AUTO,
    trials: Annotated[
        int | None,
        Option(min=0, max=MOST_TRIALS, help="New instances to try. Default: 48; with no GPU, 3."),
    ] = None,
    budget: Annotated[str | None, Option(help="A time limit, such as 10m.")] = None,
    stock: Annotated[
        str | None,
        Option(metavar="N|all", help="CK's own instances to try. Default: 4; with no GPU, 1."),
    ] = None,
    flags: Flags = None,
    db: Db = None,
    form: FormatOption = Format.TABLE,
    as_json: Json = False,
) -> None:
    """Build, verify and time instances for a problem, and store the winner."""
    request = Request(
        problem=read_problem(problem, epilogue=epilogue),
        target=None if arch is None else find_target(arch),
        family=family,
        pins=split_pins(pins or []),
        backend=backend.named,
        trials=trials,
        budget_seconds=None if budget is None else read_budget(budget),
        stock=_read_stock(stock),
        flags=tuple(flags or ()),
    )
    from rich import progress as bars

    from cktune.hip.settings import load_settings
    from cktune.service import tuner
    from cktune.service.cli.report import print_answer
    from cktune.service.database import Database
    from cktune.service.store import Store

    columns = (bars.SpinnerColumn(), bars.BarColumn(), bars.MofNCompleteColumn())
    bar = bars.Progress(*columns, bars.TimeElapsedColumn(), console=messages, transient=True)

    def listener(progress: Progress, measurement: "Measurement | None") -> None:
        if measurement is None:
            bar.add_task("", total=progress.total)
            bar.start()
            return
        bar.update(bar.task_ids[0], completed=progress.done)
        result = f"{measurement.time_ms:.4g} ms" if measurement.time_ms else "verified"
        if not measurement.ok:
            result = f"{measurement.outcome}: {measurement.message}"
        say(f"{progress.done}/{progress.total} {tile_summary(measurement.instance)}: {result}")

    try:
        result = tuner.tune(
            request, Store(Database(db)), settings=load_settings(), listener=listener
        )
    finally:
        if bar.task_ids:
            bar.stop()
    if result.answer:
        print_answer(result.answer, form, as_json)
    if result.interrupted:
        say("Interrupted. What was measured is stored, and the same command goes on from there.")
        raise Exit(INTERRUPTED)


def _read_stock(text: str | None) -> int | Literal["all"] | None:
    if text is None:
        return None
    if text.lower() == "all":
        return "all"
    if text.isascii() and text.isdigit() and len(text) < 10:
        return int(text)
    raise InputError(f"--stock takes a count or `all`, not {quoted(text)}")
