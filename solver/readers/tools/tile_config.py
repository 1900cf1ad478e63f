"""CK Tile Engine's configs. Each is a search space, and reads as pins for the family `tile`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.short_form import whole_number
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.ops.gemm.signature import usual_output
from cktune.solver.readers.tools import tile_engine

TILE_KEYS = tuple(f"{stem}_{x}" for stem in ("tile", "warp", "warp_tile") for x in "mnk")
TRAIT_KEYS = ("pipeline", "epilogue", "scheduler", "pad_m", "pad_n", "pad_k", "persistent")
BLOCKS = "k_block_per_cu"
EVIDENCE = "evidence"  # cktune adds this key, which Tile Engine does not read
MOST_VALUES = 256  # of one parameter

_SECTIONS = ("problem", "tile_config", "trait_config")
_TYPES, _LAYOUTS = (tuple(f"{stem}_{x}" for x in "abc") for stem in ("datatype", "layout"))
_KEYS = (*TILE_KEYS, *TRAIT_KEYS, BLOCKS, "datatype", *_TYPES, *_LAYOUTS)
_OLD_NAMES = {f"kpad{x}": f"pad_{x}" for x in "mnk"}
_UNSAID = {"persistent": [0], BLOCKS: [1]}  # what the layouts without them mean


@dataclass(frozen=True)
class TileSpace:
    """The newest layout leaves `dtype` and `layout` open."""

    pins: dict[str, Any]
    dtype: str | None = None
    layout: str | None = None
    family: str = "tile"  # the family whose parameters a config names


def read_tile_space(text: str) -> TileSpace:
    lists: dict[str, list[Any]] = {}
    for key, value in _entries(tile_engine.document(text)[0]):
        if key == EVIDENCE:
            continue
        if key not in _KEYS:
            raise unknown("key of a Tile Engine config", key, _KEYS)
        if key in lists:
            raise InputError(f"the config has {key} twice")
        lists[key] = _values(key, value)
    lists = _UNSAID | lists
    if missing := [key for key in (*TILE_KEYS, *TRAIT_KEYS) if key not in lists]:
        raise InputError(f"the config lacks {', '.join(missing)}")
    pins = {key: lists[key] for key in (*TILE_KEYS, *TRAIT_KEYS, BLOCKS)}
    return TileSpace(pins, _dtype(lists), _layout(lists))


def _entries(config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in _lowered(config).items():
        is_section = key in _SECTIONS and isinstance(value, dict)
        for name, own in _lowered(value).items() if is_section else [(key, value)]:
            yield _OLD_NAMES.get(name, name), own


def _lowered(fields: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in fields.items()}


def _values(key: str, given: Any) -> list[Any]:
    def items(listed: Any) -> list[Any]:
        return [_item(key, each) for each in (listed if isinstance(listed, list) else [listed])]

    fields = _lowered(given) if isinstance(given, dict) else {"values": given}
    if stray := fields.keys() - {"values", "min", "max", "step", "exclude"}:
        raise InputError(f"{key} has {quoted(min(stray))}, which is no part of a list or a range")
    if "values" in fields:
        values = items(fields["values"])
    elif fields.keys() >= {"min", "max"}:
        first, last, step = (
            whole_number(f"{key}'s {x}", str(_item(key, fields.get(x, 1))))
            for x in ("min", "max", "step")
        )
        if step < 1 or (last - first) // step >= MOST_VALUES:
            raise InputError(f"{key} needs a positive step, and at most {MOST_VALUES} values")
        values = list(range(first, last + 1, step))
    else:
        raise InputError(f"{key} needs `values`, or `min` and `max`")
    excluded = set(items(fields.get("exclude") or []))
    if kept := [value for value in dict.fromkeys(values) if value not in excluded]:
        return kept
    raise InputError(f"{key} has no value")


def _item(key: str, item: Any) -> int | str:
    if isinstance(item, int) or (isinstance(item, float) and item.is_integer()):
        return int(item)
    if not isinstance(item, str):
        raise InputError(f"{key} holds {quoted(str(item))}, which is no whole number and no name")
    word = item.strip().lower()
    return whole_number(key, word) if word.isdigit() else {"true": 1, "false": 0}.get(word, word)


def _single(lists: dict[str, list[Any]], keys: tuple[str, ...]) -> list[str]:
    if several := [key for key in keys if lists.get(key, [])[1:]]:
        raise InputError(f"{several[0]} has several values; a config is for one type and layout")
    return [str(lists[key][0]) for key in keys if key in lists]


def _dtype(lists: dict[str, list[Any]]) -> str | None:
    inputs, outputs = _single(lists, ("datatype", *_TYPES[:2])), _single(lists, _TYPES[2:])
    if not inputs:
        return None
    if inputs[0] not in DTYPE_BYTES:
        raise unknown("type", inputs[0], DTYPE_BYTES)
    if len(set(inputs)) > 1 or set(outputs) - {usual_output(inputs[0])}:
        raise InputError(
            f"cktune has no kernel for the types {quoted(', '.join(inputs + outputs))}"
        )
    return inputs[0]


def _layout(lists: dict[str, list[Any]]) -> str | None:
    if layout := "".join(_single(lists, _LAYOUTS)):
        Gemm.packed_strides(layout, 1, 1, 1)
    return layout or None
