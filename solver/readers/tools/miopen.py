"""MIOpenDriver command lines, bare or as MIOpen logs them."""

import re
from dataclasses import replace
from math import prod

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.element_types import Pair, known_type
from cktune.solver.model.short_form import whole_number
from cktune.solver.ops.conv.layouts import (
    CHANNELS_FIRST,
    CHANNELS_LAST,
    DIRECTIONS,
    as_operands,
    layout_name,
)
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.readers.given import Given
from cktune.solver.readers.parsed import ParsedLine
from cktune.solver.readers.tokens import split_words

_DTYPES = {
    "conv": "fp32",
    "convfp16": "fp16",
    "convbfp16": "bf16",
    "convint8": "int8",
    "convfp8": "fp8",
    "convbfp8": "bf8",
}
# The long name of each flag that shapes the problem: its short name and its default.
_SHAPE = {
    "batchsize": ("n", "100"),
    "in_channels": ("c", "3"),
    "out_channels": ("k", "32"),
    "group_count": ("g", "1"),
    "spatial_dim": ("_", "2"),
    "forw": ("F", "0"),
    "in_layout": ("I", ""),
    "fil_layout": ("f", ""),
    "out_layout": ("O", ""),
    "mode": ("m", "conv"),
    "pad_mode": ("z", "default"),
    "bias": ("b", "0"),
    "in_cast_type": ("U", "-1"),
    "wei_cast_type": ("R", "-1"),
    "out_cast_type": ("T", "-1"),
} | {
    f"{stem}_{axis}": (letter, default)
    for stem, letters, default in (
        ("in", "!HW", "32"),
        ("fil", "@yx", "3"),
        ("pad", "$pq", "0"),
        ("conv_stride", "#uv", "1"),
        ("dilation", "^lj", "1"),
        ("trans_output_pad", "%YX", "0"),
    )
    for axis, letter in zip("dhw", letters, strict=True)
}
# Flags that make it another problem than CK's convolution, unless they keep their default.
_UNSUPPORTED = {
    "tensor_vect": ("Z", "0"),
    "vector_length": ("L", "1"),
    "pad_val": ("r", "0"),
}
_IGNORED = {
    "iter": "i",
    "verify": "V",
    "verification_cache": "C",
    "time": "t",
    "wall": "w",
    "search": "s",
    "printconv": "P",
    "dump_output": "o",
    "in_data": "d",
    "weights": "e",
    "in_bias": "a",
    "dout_data": "D",
    "solution": "S",
    "gpualloc": "G",
    "math_type": "M",
}
_DEFAULTS = {name: default for name, (_, default) in (_SHAPE | _UNSUPPORTED).items()}
_LETTERS = {name: letter for name, (letter, _) in (_SHAPE | _UNSUPPORTED).items()} | _IGNORED
_FLAGS = {flag: name for name, letter in _LETTERS.items() for flag in (f"-{letter}", f"--{name}")}


def read_logged(text: str, _: Given) -> list[ParsedLine]:
    """`text` starts with the name of the function that logged the command. MIOpen's Find tries a
    layer before the layer's first run, and is no call."""
    function, command = re.split(r"(?i)\]\s+\S*?miopendriver(?:\.exe)?", text, maxsplit=1)
    words = split_words(command)
    if words[0].lower().startswith("conv"):
        # MIOpen logs -F after every flag that shapes the problem. Other output may follow.
        if not (ends := [i for i, word in enumerate(words) if word in ("-F", "--forw")]):
            raise InputError("the line is cut short: MIOpen's log lines end with -F and -t")
        others = (i for i in range(ends[0], len(words), 2) if not words[i].startswith("-"))
        words = words[: next(others, len(words))]
    calls = int("find" not in function.lower())
    return [replace(each, calls=calls) for each in read(words, is_logged=True)]


def read(words: list[str], *, is_logged: bool = False) -> list[ParsedLine]:
    """One problem for each direction that the line asks for. `words` start with the operation.

    In transposed mode, MIOpen logs the -k of one group, although its driver reads a total.
    """
    base, arguments = words[0].lower(), words[1:]
    if not base.startswith("conv"):
        raise InputError(f"MIOpenDriver's {quoted(base)} is not a convolution")
    if base not in _DTYPES:
        raise unknown("MIOpenDriver operation", base, _DTYPES)
    flags = _read_flags(arguments)

    def number(name: str) -> int:
        return whole_number(f"-{_LETTERS[name]} (--{name})", flags[name])

    ndim = number("spatial_dim")
    if ndim not in (2, 3):
        raise InputError(f"--spatial_dim is 2 or 3, not {ndim}")

    def spatial(stem: str) -> tuple[int, ...]:
        return tuple(number(f"{stem}_{axis}") for axis in "dhw"[-ndim:])

    groups = max(number("group_count"), 1)
    if is_logged and flags["mode"] == "trans":
        flags["out_channels"] = str(number("out_channels") * groups)
    for name in ("in_channels", "out_channels"):
        if number(name) % groups:
            raise InputError(f"--{name} {number(name)} does not divide into {groups} groups")
    if flags["mode"] not in ("conv", "trans"):
        raise unknown("mode", flags["mode"], ("conv", "trans"))
    if not 0 <= number("forw") <= 7:
        raise InputError(f"-F is a sum of 1, 2 and 4, or 0 for all three, not {number('forw')}")
    size, taps, strides, dilations = map(spatial, ("in", "fil", "conv_stride", "dilation"))
    channels = [number(name) // groups for name in ("in_channels", "out_channels")]
    layouts = [flags[name] for name in ("in_layout", "fil_layout", "out_layout")]
    pads, directions = spatial("pad"), list(DIRECTIONS)
    if flags["mode"] == "conv":
        pads = _pads(flags["pad_mode"], pads, size, taps, strides, dilations)
    else:  # the backward pass of the convolution that runs from its output to its input
        axes = zip(size, taps, strides, dilations, pads, spatial("trans_output_pad"), strict=True)
        size = tuple(u * (h - 1) + d * (y - 1) + 1 - 2 * p + more for h, y, u, d, p, more in axes)
        channels, layouts = channels[::-1], layouts[::-1]
        directions[:2] = directions[1::-1]
    forward = Conv(
        G=groups,
        N=number("batchsize"),
        K=channels[1],
        C=channels[0],
        filter=taps,
        input=size,
        strides=strides,
        dilations=dilations,
        left_pads=pads,
        right_pads=pads,
        dtype=_DTYPES[base],
        layout=ck_layout(layouts, ndim),
    )
    if flags["mode"] == "trans" and forward.output != spatial("in"):
        raise InputError("a transposed convolution's output pad must be less than its stride")
    forward = with_one_layout(forward)
    bits = number("forw") or 7
    # The driver adds the bias in the layer's forward pass alone.
    epilogues = ["bias" if number("bias") else "none", "none", "none"]
    casts = [flags[f"{tensor}_cast_type"] for tensor in ("in", "wei", "out")]
    casts = [forward.dtype if x == "-1" else known_type("cast type", x) for x in casts]
    casts = casts[:: -1 if flags["mode"] == "trans" else 1]

    def layer(direction: str, epilogue: str) -> Conv:
        """MIOpen casts only the tensors that a direction reads."""
        compute = Pair(*as_operands(direction, *casts)[:2])
        return replace(forward, direction=direction, epilogue=epilogue, compute_dtype=str(compute))

    return [
        ParsedLine(layer(direction, epilogues[i]))
        for i, direction in enumerate(directions)
        if bits >> i & 1
    ]


def _read_flags(arguments: list[str]) -> dict[str, str]:
    flags = dict(_DEFAULTS)
    for i in range(0, len(arguments), 2):
        flag = arguments[i].lower() if arguments[i].startswith("--") else arguments[i]
        if flag not in _FLAGS:
            if flag.swapcase() in _FLAGS:
                raise InputError(f"{flag} is not {flag.swapcase()}: letter case matters in flags")
            raise unknown("MIOpenDriver flag", flag, _FLAGS)
        if i + 1 == len(arguments) or arguments[i + 1] in _FLAGS:
            raise InputError(f"{flag} has no value")
        flags[_FLAGS[flag]] = arguments[i + 1].lower()
    for name in _UNSUPPORTED:
        if flags[name] != _DEFAULTS[name]:
            raise InputError(f"--{name} {quoted(flags[name])} cannot be tuned")
    return flags


def _pads(mode: str, pads: tuple[int, ...], *shape: tuple[int, ...]) -> tuple[int, ...]:
    if mode not in ("default", "same", "valid"):
        raise unknown("pad mode", mode, ("default", "same", "valid"))
    size, taps, strides, dilations = shape
    # The driver ignores the pad mode of a dilated filter.
    if mode == "default" or min(strides) < 1 or (set(dilations) != {1} and set(taps) != {1}):
        return pads
    if mode == "valid":
        return (0,) * len(pads)
    return tuple(max(y - (h % u or u), 0) // 2 for h, y, u in zip(size, taps, strides, strict=True))


def ck_layout(layouts: list[str], ndim: int) -> str:
    """CK's name for MIOpen's layouts of input, weight and output. An empty one is the default."""
    first, last = layout_name("NCHW", ndim), layout_name("NHWC", ndim)
    known = {first: CHANNELS_FIRST, last: CHANNELS_LAST}
    names = []
    for i, layout in enumerate(layouts):
        given = layout.upper() or first
        if given not in known:
            raise unknown("layout", layout, known)
        names.append(layout_name(known[given], ndim).split("_")[i])
    return "_".join(names)


def with_one_layout(conv: Conv) -> Conv:
    """A tensor of one channel or one position is the same memory in either layout, as a depthwise
    or a 1x1 filter is. Such a tensor takes the layout that the other tensors have."""
    channels = (conv.G * conv.C, conv.C, conv.G * conv.K)
    positions = map(prod, (conv.input, conv.filter, conv.output))
    is_either = [1 in pair for pair in zip(channels, positions, strict=True)]
    layouts = [layout_name(each, conv.ndim) for each in (CHANNELS_LAST, CHANNELS_FIRST)]
    for layout in () if conv.layout in layouts else layouts:
        names = zip(is_either, conv.layout.split("_"), layout.split("_"), strict=True)
        if all(either or own == other for either, own, other in names):
            return replace(conv, layout=layout)
    return conv
