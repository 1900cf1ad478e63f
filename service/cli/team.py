"""The commands that run cktune for a team."""

import typer

from cktune.service.cli.commands import serve, transfer, worker

commands = typer.Typer()
for command in (serve.serve, worker.worker, transfer.export, transfer.import_):
    commands.command(command.__name__.rstrip("_"), rich_help_panel="For a team")(command)
