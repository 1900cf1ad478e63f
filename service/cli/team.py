"""The commands that run cktune for a team."""

import typer

from cktune.service.cli import serve

commands = typer.Typer()
for command in (serve.serve,):
    commands.command(rich_help_panel="For a team")(command)
