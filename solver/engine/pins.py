"""Pins: values that the user fixes, as in `--set NPerBlock=64`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import prod

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.family import Family
from cktune.solver.model.parameter import FLAGS, Parameter, Value
from cktune.solver.model.short_form import whole_number
from cktune.solver.readers.tools.tile_config import MOST_VALUES

# A pin is one value, several, or their text: 64, [32, 64], [8, 2], "32,64", "S<8,2>,S<4,4>",
# "v3".
Pin = int | str | Sequence[int] | Sequence[str] | Sequence[Sequence[int]]
Pins = Mapping[str, Pin]

MOST_COMBINATIONS = 5_000_000
_SEQUENCE = r"(?:S|(?:ck::)?Sequence)<([^<>]*)>"


def split_pins(assignments: Iterable[str]) -> dict[str, str]:
    """`NAME=VALUES` texts by name. A repeated name gathers its values."""
    pins: dict[str, str] = {}
    for assignment in assignments:
        name, equals, values = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"a pin is NAME=VALUE, as in NPerBlock=64, not {quoted(assignment)}")
        pins[name] = f"{pins[name]},{values}" if name in pins else values
    return pins


def families_with(families: Sequence[Family], pins: Pins) -> list[Family]:
    """The families that have every pinned parameter. Those that also take the pinned values are
    preferred."""
    known = dict.fromkeys(name for family in families for name in family.by_name)
    for name in pins:
        if name not in known:
            raise unknown("parameter", name, known)
    found = [family for family in families if pins.keys() <= family.by_name.keys()]
    if not found:
        raise InputError(f"no one family has all of {', '.join(pins)}")
    return [family for family in found if _can_read(family, pins)] or found


def _can_read(family: Family, pins: Pins) -> bool:
    try:
        pin_lists(family, pins)
    except InputError:
        return False
    return True


def pin_lists(family: Family, pins: Pins) -> dict[str, tuple[Value, ...]]:
    lists = {name: tuple(_values(family.by_name[name], pin)) for name, pin in pins.items()}
    if (count := prod(map(len, lists.values()))) > MOST_COMBINATIONS:
        raise InputError(
            f"the pins make {count:,} combinations; the limit is {MOST_COMBINATIONS:,}"
        )
    return lists


def _values(parameter: Parameter, pin: Pin) -> list[Value]:
    if isinstance(pin, str):
        pin = pin.split(",") if parameter.is_choice else _read(parameter.name, pin)
    items = [pin] if isinstance(pin, int) else pin
    values: list[Value] = [
        _choice(item) if isinstance(item, str) else int(item) if isinstance(item, int) else (*item,)
        for item in items
    ]
    if not values:
        raise InputError(f"{parameter.name} is pinned to no value")
    if len(values) > MOST_VALUES:
        raise InputError(f"{parameter.name} has {len(values)} values; the limit is {MOST_VALUES}")
    if parameter.length and all(isinstance(value, int) for value in values):
        values = [tuple(value for value in values if isinstance(value, int))]
    for value in values:
        if complaint := parameter.malformed(value):
            raise InputError(complaint)
    return list(dict.fromkeys(values))


def _choice(text: str) -> Value:
    """An enumerator, with or without its enum, or a flag."""
    word = text.rpartition("::")[2].strip()
    return FLAGS.get(word, word if word.isidentifier() else quoted(text))


def _read(name: str, text: str) -> list[int] | list[list[int]]:
    def numbers(listed: str) -> list[int]:
        return [whole_number(name, number.strip()) for number in listed.split(",")]

    if re.fullmatch(rf"{_SEQUENCE}(\s*,\s*{_SEQUENCE})*", text.strip()):
        return [numbers(listed) for listed in re.findall(_SEQUENCE, text)]
    return numbers(text)
