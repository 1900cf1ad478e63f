"""Results go to standard output, messages to standard error. Neither is read as markup."""

import json
import logging
from collections.abc import Iterable, Sequence

from rich.console import Console

from cktune.solver import Instance
from cktune.solver.model.parameter import show

messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    messages.print(message)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned, and never wrapped or cut, so that a row can be copied."""
    lines = [[str(cell) for cell in row] for row in (head, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def tile_summary(instance: Instance) -> str:
    return " ".join(f"{name}={show(instance.params[name])}" for name in instance.family.summary)
