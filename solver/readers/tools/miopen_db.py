"""The keys of MIOpen's find-db and text perf-db.

In both, channels are totals over the groups, and a backward key names the output first.
"""

import re

from cktune.solver.errors import InputError, quoted
from cktune.solver.model.short_form import whole_number
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.readers.parsed import ParsedLine, held_type
from cktune.solver.readers.tools.miopen import ck_layout, with_one_layout

Lengths = tuple[int, ...]

# How a key starts.
FIND_KEY, PERF_KEY = r"(?:[0-9]+-){3,4}[0-9]+x[^=\s\"]*", r"(?:[0-9]+x){8}[^=\s\"]*"
_DIRECTIONS = {"f": "fwd", "b": "bwd_data", "w": "bwd_weight"}
_TYPE = "(?:fp|bf|int|tf)[0-9]+"
_FIND = re.compile(
    r"(?P<numbers>[-0-9x]+)-(?P<layouts>[a-z]+(?:-[a-z]+-[a-z]+)?)"
    rf"-(?P<types>{_TYPE}(?:{_TYPE}{_TYPE})?)-(?P<direction>[fbw])"
    r"(?:_g(?P<groups>[0-9]+))?(?P<rest>(?:_\w+)?)"
)
_PERF = re.compile(
    r"(?P<numbers>(?:[0-9]+x){21})(?P<layouts>[a-z]+(?:-[a-z]+-[a-z]+)?)"
    rf"x(?P<types>{_TYPE}(?:{_TYPE}{_TYPE})?)x(?P<direction>[fbw])(?P<rest>(?:[_x]\w+)?)"
)


def read_find_key(words: list[str]) -> list[ParsedLine]:
    key = _FIND.fullmatch(words[0].lower())
    fields = [_numbers(each) for each in key["numbers"].split("-")] if key else []
    ndim = (len(fields) - 8) // 2
    tensor = [1] * (1 + ndim)
    widths = [*tensor, ndim, *tensor, 1, ndim, ndim, ndim, 1]
    if not key or ndim not in (2, 3) or list(map(len, fields)) != widths:
        raise InputError(f"{quoted(words[0])} is not a whole find-db key")
    first, second = (sum(fields[start : start + 1 + ndim], ()) for start in (0, 2 + ndim))
    (batch,), pads, strides, dilations, (bias,) = fields[-5:]
    if key["direction"] != "f":
        first, second = second, first
    groups = whole_number("the group count", key["groups"] or "1")
    filter_ = (fields[1 + ndim], pads, strides, dilations)
    reading = _reading(key, groups, batch, (first[0], second[0]), first[1:], filter_, bias)
    assert isinstance(reading.shape, Conv)
    if reading.shape.output != second[1:]:
        said, computed = ("x".join(map(str, each)) for each in (second[1:], reading.shape.output))
        raise InputError(f"the key's output is {said}, but its other lengths give {computed}")
    return [reading]


def read_perf_key(words: list[str], takes_least_input: bool = False) -> list[ParsedLine]:
    key = _PERF.fullmatch(words[0].lower())
    if not key:
        raise InputError(f"{quoted(words[0])} is not a perf-db key of 24 fields")
    fields = _numbers(key["numbers"].removesuffix("x"))
    ndim, channels, batch, (bias, groups) = (
        fields[0],
        (fields[1], fields[8]),
        fields[9],
        fields[19:],
    )
    if ndim not in (2, 3):
        raise InputError(f"a perf-db key has 2 or 3 spatial dimensions, not {ndim}")
    size, taps, pads, strides, dilations = (
        (fields[at + 2], fields[at], fields[at + 1])[-ndim:] for at in (2, 5, 10, 13, 16)
    )
    if key["direction"] != "f":
        if set(strides) != {1} and not takes_least_input:
            raise InputError("a backward perf-db key with a stride does not hold its input's size")
        size, channels = least_input(size, (taps, pads, strides, dilations)), channels[::-1]
    return [_reading(key, groups, batch, channels, size, (taps, pads, strides, dilations), bias)]


def least_input(output: Lengths, filter_: tuple[Lengths, Lengths, Lengths, Lengths]) -> Lengths:
    """`filter_` has the taps, the pads, the strides and the dilations."""
    axes = zip(output, *filter_, strict=True)
    lengths = (((h - 1) * s + d * (y - 1) + 1 - 2 * p, s) for h, y, p, s, d in axes)
    return tuple(max(length, 1) if stride > 1 else length for length, stride in lengths)


def _numbers(text: str) -> Lengths:
    return tuple(whole_number("a field of the key", each) for each in text.split("x"))


def _reading(
    key: re.Match[str],
    groups: int,
    batch: int,
    channels: tuple[int, int],
    size: Lengths,
    filter_: tuple[Lengths, Lengths, Lengths, Lengths],
    bias: int,
) -> ParsedLine:
    """`channels` and `size` are those of the forward pass."""
    if groups < 1 or channels[0] % groups or channels[1] % groups:
        raise InputError(f"the channels {channels} do not divide into {groups} groups")
    layouts, types = (
        (names * 3)[:3][:: 1 if key["direction"] == "f" else -1]
        for names in (key["layouts"].split("-"), re.findall(_TYPE, key["types"]))
    )
    taps, pads, strides, dilations = filter_
    shape = Conv(
        G=groups,
        N=batch,
        C=channels[0] // groups,
        K=channels[1] // groups,
        filter=taps,
        input=size,
        strides=strides,
        dilations=dilations,
        left_pads=pads,
        right_pads=pads,
        direction=_DIRECTIONS[key["direction"]],
        dtype=held_type(types[0]),
        layout=ck_layout(layouts, len(size)),
        epilogue="bias" if bias else "none",
    )
    named = zip(("dtype", "weight_dtype", "out_dtype"), types, strict=True)
    unsupported = {name: dtype for name, dtype in named if dtype != shape.dtype}
    casts = {"casts": key["rest"][1:]} if key["rest"] else {}
    return ParsedLine(with_one_layout(shape), unsupported | casts)
