"""CK Tile Engine's lists of problems. Their type and layout come from outside the file."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cktune.solver.errors import InputError, NotFoundError
from cktune.solver.ops.gemm.signature import usual_output
from cktune.solver.readers.given import Given
from cktune.solver.readers.parsed import ParsedLine, gemm_reading
from cktune.solver.readers.tokens import length_in_cell, require_text

LONGEST_TEXT = 16 * 2**20
_SPACE = re.compile(r'"(tile_config|tile_m)"\s*:', re.IGNORECASE)
_LIST = re.compile(r'"problems"\s*:\s*\[', re.IGNORECASE)
_OPENING = re.compile(r"^[ \t]*(?=\{)", re.MULTILINE)  # a title may stand above it
_GAP = re.compile(r"[\s,]*")


def recognises(start: str) -> bool:
    return bool(_OPENING.search(start) and (_LIST.search(start) or _SPACE.search(start)))


def document(text: str) -> tuple[dict[str, Any], int, int]:
    """The JSON object, and where it starts and ends."""
    if len(text) > LONGEST_TEXT:
        raise InputError(f"the JSON is longer than the limit of {LONGEST_TEXT:,} characters")
    require_text(text)
    if not (opening := _OPENING.search(text)):
        raise InputError("the file holds no JSON object")
    try:
        fields, end = json.JSONDecoder().raw_decode(text, opening.end())
    except (ValueError, RecursionError) as error:
        raise InputError(f"the JSON is broken: {error}") from None
    if _LIST.search(text, end) or _SPACE.search(text, end):
        raise InputError("the file holds several JSON documents; give one at a time")
    return fields, opening.end(), end


def entries(text: str) -> Iterator[tuple[int, object]]:
    """Each entry of the list, with the line that it starts on."""
    decoder, (_, first, end) = json.JSONDecoder(), document(text)
    if not (start := _LIST.search(text, first, end)):
        raise NotFoundError(
            "this Tile Engine config has no M, N or K; it is a search space, for --space"
        )
    line, counted, at = 1, 0, start.end()
    while (gap := _GAP.match(text, at)) and text[gap.end()] != "]":
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        entry, at = decoder.raw_decode(text, gap.end())
        yield line, entry


def read(entry: object, given: Given) -> list[ParsedLine]:
    fields = {key.upper(): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    if not fields.keys() >= set("MNK"):
        raise InputError('a problem is like {"M": 512, "N": 512, "K": 256}')
    m, n, k = (length_in_cell(name, str(fields[name])) for name in "MNK")
    out, scale = given.dtype and usual_output(given.dtype), given.scale or "none"
    reading = gemm_reading(
        (m, n, k), given.gemm_layout, given.dtype, out, scale=scale, preshuffle=given.preshuffle
    )
    return [reading]
