"""Results go to standard output, messages to standard error. Neither is read as markup."""

import json
import logging
from typing import TYPE_CHECKING

from rich.console import Console

from cktune.codegen.formats import Format, Selection

if TYPE_CHECKING:
    from cktune.service.answer import Answer

messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    messages.print(message)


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
