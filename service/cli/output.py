"""Results go to standard output, messages to standard error."""

import json
import logging
import sys
from typing import TYPE_CHECKING

from cktune.codegen.formats import Format, Selection

if TYPE_CHECKING:
    from cktune.service.answer import Answer


def say(message: str) -> None:
    """While a progress bar is live, Rich takes over `sys.stderr` and prints above the bar."""
    sys.stderr.write(f"{message}\n")


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_formatted(form: Format, selection: Selection) -> None:
    output = form.write(selection)
    print(output.text, end="")
    if output.warning:
        say(output.warning)


def print_answer(answer: "Answer", form: Format | None, as_json: bool) -> None:
    from cktune.service.reports.terminal import answer_text

    if as_json:
        print_json(answer.to_json())
    elif form:
        print_formatted(form, answer.selection())
    else:
        print(answer_text(answer))
