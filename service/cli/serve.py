"""`cktune serve`."""

import os
import socket
from typing import Annotated

from typer import Option

from cktune.service.cli.options import BackendChoice, BackendOption, Db
from cktune.service.cli.output import say
from cktune.solver import InputError


def serve(
    db: Db = None,
    host: Annotated[str, Option(help="Any but loopback needs CKTUNE_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    backend: BackendOption = BackendChoice.AUTO,
) -> None:
    """Serve the stored winners over REST, and run tuning jobs."""
    import uvicorn

    from cktune.hip.settings import load_settings
    from cktune.service.api import create_app
    from cktune.service.database import Database
    from cktune.service.guard import is_loopback

    token = os.environ.get("CKTUNE_TOKEN")  # not an option, which other users could read in `ps`
    if not token and not is_loopback(host):
        raise InputError(
            f"serving on {host} lets other machines start jobs; set CKTUNE_TOKEN first"
        )
    database = Database(db)
    app = create_app(database, settings=load_settings(), backend=backend.named, token=token)
    is_v6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}"
    say(f"Serving {database.name} at http://{address}")
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
