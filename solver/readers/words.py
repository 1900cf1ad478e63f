"""What the readers share."""

import re

from cktune.solver.errors import InputError, quoted


def whole_number(name: str, text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        raise InputError(f"{name} takes a whole number of at most 18 digits, not {quoted(text)}")
    return int(text)
