"""The log of `serve` and `worker`."""

import logging
import re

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
