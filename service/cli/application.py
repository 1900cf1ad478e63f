"""The commands, as one Typer application."""

from importlib import import_module
from typing import Annotated, Any

import typer

_FOR_A_TEAM = {"rich_help_panel": "For a team"}
# Each command's module and function, and its settings.
_COMMANDS: dict[str, tuple[str, str, dict[str, Any]]] = {
    **{x: (x, x, {}) for x in ("solve", "check", "problems", "tune", "best", "forget", "doctor")},
    # ckProfiler's arguments include -1, which is no option.
    "profile": ("profile", "profile", {"context_settings": {"ignore_unknown_options": True}}),
    "serve": ("serve", "serve", _FOR_A_TEAM),
    "worker": ("worker", "worker", _FOR_A_TEAM),
    "export": ("transfer", "export", _FOR_A_TEAM),
    "import": ("transfer", "import_", _FOR_A_TEAM),
}


def make_app(asked: str = "") -> typer.Typer:
    """With only the `asked` command, if there is such a one: Typer sets up every option at once."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in [asked] if asked in _COMMANDS else _COMMANDS:
        module, function, settings = _COMMANDS[name]
        command = getattr(import_module(f"cktune.service.cli.commands.{module}"), function)
        app.command(name, **settings)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cktune {version('cktune')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Find, prove and serve template parameters for AMD's Composable Kernel."""
