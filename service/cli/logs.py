"""What `serve` and `worker` share: the broker, and a log."""

import logging
import re
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cktune.solver import InputError

if TYPE_CHECKING:
    from cktune.service.cluster.broker import Broker

BROKER = Option(envvar="CKTUNE_BROKER", help="The cluster's Redis, as redis://host:6379/0.")
BrokerUrl = Annotated[str | None, BROKER]
_SECRET = re.compile(r"(?<=://)\S*(?=@)|(?<=password=)[^\s&]+")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _SECRET.sub("***", super().format(record))


def start_log() -> None:
    """Dated lines on standard error, the libraries' warnings included, with no credentials."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logger = logging.getLogger("cktune")
    logger.handlers, logger.propagate = [], True


def open_broker(url: str) -> "Broker":
    from cktune.service.tuning.executors import UnavailableError

    try:
        from cktune.service.cluster.broker import Broker
    except ImportError as error:
        raise InputError(
            f"a cluster needs the Python package {error.name}; install cktune's extra `cluster`"
        ) from None
    try:
        return Broker(url)
    except UnavailableError as error:
        raise InputError(f"cannot use {error}") from None
