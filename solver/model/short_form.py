"""The short form of a problem, which `str(problem)` prints: the op, a type, and NAME=VALUE."""

import re
from collections.abc import Iterable

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.tensor import DTYPE_BYTES


def whole_number(name: str, text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        raise InputError(f"{name} takes a whole number of at most 18 digits, not {quoted(text)}")
    return int(text)


def read_fields(
    words: list[str], required: tuple[str, ...], optional: tuple[str, ...], example: str
) -> dict[str, str]:
    """The values by name. The type's name is "the type"."""
    keys = {key.lower(): key for key in (*required, *optional)}
    given: dict[str, str] = {}
    for word in words[1:]:
        name, equals, value = word.lower().partition("=")
        if not equals:
            if name not in DTYPE_BYTES:
                raise InputError(
                    f"{quoted(word)} is neither NAME=VALUE nor a type ({', '.join(DTYPE_BYTES)})"
                )
            key, value = "the type", name
        elif name in keys:
            key = keys[name]
        else:
            raise unknown("field", word.partition("=")[0], keys.values())
        if not value:
            raise InputError(f"{key} has no value")
        if key in given:
            raise InputError(f"{key} is given twice")
        given[key] = value
    if missing := [key for key in ("the type", *required) if key not in given]:
        raise InputError(f'the problem lacks {", ".join(missing)}; for example "{example}"')
    return given


def unusual_fields(fields: Iterable[tuple[str, object, object]]) -> str:
    """Each field is a name, a value and a default. A field at its default is left out."""
    return "".join(f" {name}={value}" for name, value, usual in fields if value != usual)
