"""`cktune worker`."""

from enum import StrEnum
from typing import Annotated

from typer import Option

from cktune.service.cli import options
from cktune.service.cli.logs import start_log
from cktune.service.cli.remote import open_broker
from cktune.solver import find_target


class Role(StrEnum):
    BUILD = "build"
    MEASURE = "measure"


def worker(
    broker: Annotated[str, options.BROKER],
    backend: options.Backend = None,
    arch: Annotated[
        str | None, Option(help="The one target to measure for. Default: the AMD GPU's, or any.")
    ] = None,
    only: Annotated[Role | None, Option(help="Default: both.")] = None,
) -> None:
    """Join a cluster: build for the cluster's jobs, and measure on this machine's GPU."""
    from cktune.hip.settings import load_settings

    target, settings = None if arch is None else find_target(arch), load_settings()
    connection = open_broker(broker)
    from cktune.service.cluster.worker import work

    start_log()
    work(
        connection,
        settings,
        backend=backend,
        target=target,
        builds=only is not Role.MEASURE,
        measures=only is not Role.BUILD,
    )
