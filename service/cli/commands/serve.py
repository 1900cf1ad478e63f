"""`cktune serve`."""

import logging
import os
import socket
from typing import Annotated

from typer import Option

from cktune.service.cli import options
from cktune.service.cli.logs import start_log
from cktune.service.cli.remote import open_broker
from cktune.solver import InputError

log = logging.getLogger(__name__)


def serve(
    db: options.Db = None,
    study: options.Study = None,
    host: Annotated[str, Option(help="Any host but loopback needs CKTUNE_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    backend: options.Backend = None,
    broker: Annotated[str | None, options.BROKER] = None,
) -> None:
    """Serve the winners over REST and as a web page, and run tuning jobs: here, or on a cluster."""
    import uvicorn

    from cktune.hip.settings import load_settings
    from cktune.service.rest.app import create_app
    from cktune.service.rest.auth import is_loopback
    from cktune.service.store.database import Database
    from cktune.service.store.study_storage import StudyStorage
    from cktune.service.tuning.executors import ExecutorPool, LocalPool

    token = os.environ.get("CKTUNE_TOKEN", "").strip()  # an option would show in `ps`
    if not token and not is_loopback(host):
        raise InputError(
            f"serving on {host} lets other machines start jobs; set CKTUNE_TOKEN first"
        )
    options.check_files([], db, study=study)
    database, studies = Database(db), None if study is None else StudyStorage(study)
    executors: ExecutorPool = LocalPool(load_settings(), backend)
    if broker:
        connection = open_broker(broker)
        from cktune.service.cluster.executor import ClusterPool

        executors = ClusterPool(connection, backend)
    app = create_app(database, executors, token=token, studies=studies)
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    start_log()
    log.info("Serving %s at http://%s:%d", database.name, name, listener.getsockname()[1])
    log.info("Jobs run %s", f"on the workers of {connection.name}" if broker else "on this machine")
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=5)
    uvicorn.Server(config).run([listener])
