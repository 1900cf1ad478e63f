"""The `cktune` command. Each command imports what only it needs, so that `solve` starts quickly."""

import gc
import io
import logging
import signal
import sys
from typing import Annotated

import typer

from cktune.service.cli.commands import (
    best,
    check,
    doctor,
    forget,
    problems,
    profile,
    serve,
    solve,
    transfer,
    tune,
    worker,
)
from cktune.service.cli.output import MessageHandler, say
from cktune.solver import CktuneError, NotFoundError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    solve.solve,
    check.check,
    problems.problems,
    tune.tune,
    best.best,
    forget.forget,
    doctor.doctor,
):
    app.command()(command)
# ckProfiler's arguments include -1, which is no option.
app.command(context_settings={"ignore_unknown_options": True})(profile.profile)
for command in (serve.serve, worker.worker, transfer.export, transfer.import_):
    app.command(command.__name__.rstrip("_"), rich_help_panel="For a team")(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cktune {version('cktune')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Find, prove and serve template parameters for AMD's Composable Kernel."""


def main() -> None:
    gc.set_threshold(50_000)  # the solver makes many small objects, and few cycles
    if isinstance(sys.stdout, io.TextIOWrapper):  # a verdict may quote any character
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("cktune")
    logger.handlers, logger.propagate = [MessageHandler()], False
    logger.setLevel(logging.INFO)
    # Being terminated, or losing the terminal, is like Ctrl-C: no child is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        app()
    except (CktuneError, OSError) as error:
        say(f"cktune: {error}")
        sys.exit(1 if isinstance(error, NotFoundError) else 2)
