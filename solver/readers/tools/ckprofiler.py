"""ckProfiler command lines, as its code reads them. Its help text and scripts differ at times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cktune.solver.errors import InputError, quoted
from cktune.solver.model.short_form import whole_number
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, CHANNELS_LAST, GROUPS_FIRST, layout_name
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.readers.parsed import ParsedLine
from cktune.solver.readers.tools import ckprofiler_gemm, ckprofiler_gemm_gemm
from cktune.solver.readers.tools.ckprofiler_gemm import PLAIN, Types
from cktune.solver.readers.tools.miopen import ck_layout, with_one_layout

T = TypeVar("T")

_TF32: Types = ("fp32", {"compute_dtype": "tf32"})
_TYPES: dict[str, list[Types]] = {
    "grouped_conv_fwd": [
        *PLAIN,
        ("fp8", {}),
        ("bf8", {"out_dtype": "fp8"}),
        ("fp8", {"weight_dtype": "bf8"}),
        ("bf8", {"weight_dtype": "fp8", "out_dtype": "fp8"}),
        _TF32,
    ],
    "grouped_conv_bwd_data": [*PLAIN[:3], _TF32],
    "grouped_conv_bwd_weight": [
        *PLAIN[:2],
        ("bf16", {"weight_dtype": "fp32"}),
        ("fp16", {"compute_dtype": "bf8_fp8"}),
        ("int8", {}),
        ("bf16", {}),
        _TF32,
    ],
    "conv_fwd": PLAIN,
    "conv_bwd_data": PLAIN,
    "conv2d_fwd": PLAIN,
    "conv_fwd_bias_relu": PLAIN[:2],
}
OPERATIONS = (*ckprofiler_gemm.OPERATIONS, ckprofiler_gemm_gemm.OPERATION, *_TYPES)
_GROUPED_LAYOUTS = (GROUPS_FIRST, CHANNELS_LAST, "NGCHW_GKYXC_NGKHW", CHANNELS_FIRST)
# For the operations that end in `ndim G N K C ...`: the direction and the layouts.
_CONVS = {
    "grouped_conv_fwd": ("fwd", _GROUPED_LAYOUTS),
    "grouped_conv_bwd_data": ("bwd_data", _GROUPED_LAYOUTS),
    "grouped_conv_bwd_weight": ("bwd_weight", ("GNCHW_GKCYX_GNKHW", *_GROUPED_LAYOUTS)),
    "conv_fwd": ("fwd", (CHANNELS_FIRST, CHANNELS_LAST)),
    "conv_bwd_data": ("bwd_data", (CHANNELS_FIRST, CHANNELS_LAST)),
}
_CONTROL = "verify init log time"


@dataclass(frozen=True)
class Command:
    """A problem, and how ckProfiler was asked to run it."""

    operation: str
    reading: ParsedLine
    verify: int
    init: int
    log: int
    time: int  # 0 or 1 in CK's code, and the number of runs in its README
    warmup: int | None = None
    iterations: int | None = None


def read(words: list[str]) -> list[ParsedLine]:
    return [read_command(words).reading]


def read_command(words: Sequence[str]) -> Command:
    """`words` start with the operation."""
    operation, arguments = words[0].lower(), list(words[1:])
    if operation not in OPERATIONS:
        raise InputError(
            f"cktune does not read ckProfiler's {quoted(words[0])}, only {', '.join(OPERATIONS)}"
        )
    if operation == "grouped_conv_bwd_weight" and arguments[-1:] == ["all"]:
        arguments[-1] = "-1"
    numbers = [whole_number(f"argument {i} of {operation}", x) for i, x in enumerate(arguments, 1)]
    if operation == ckprofiler_gemm_gemm.OPERATION:
        return Command(operation, ckprofiler_gemm_gemm.read_numbers(numbers), *numbers[2:6])
    if operation in ckprofiler_gemm.OPERATIONS:
        return _gemm(operation, numbers)
    return _conv(operation, numbers) if operation in _CONVS else _conv2d(operation, numbers)


def _choice(what: str, number: int, choices: Sequence[T]) -> T:
    if not 0 <= number < len(choices):
        raise InputError(f"the {what} is {number}, but must be from 0 to {len(choices) - 1}")
    return choices[number]


def _miscounted(operation: str, numbers: list[int], usage: str) -> InputError:
    return InputError(f"{operation} takes `{usage}`, which these {len(numbers)} numbers are not")


def _gemm(operation: str, numbers: list[int]) -> Command:
    known = ckprofiler_gemm.OPERATIONS[operation]
    if (given := known.named(numbers)) is None:
        raise _miscounted(operation, numbers, known.usage)
    verify, init, log, time = (given[name] for name in _CONTROL.split())
    runs = given.get("warmup"), given.get("iterations")
    reading = ckprofiler_gemm.read_gemm(known, given)
    return Command(operation, reading, verify, init, log, time, *runs)


def _conv(operation: str, numbers: list[int]) -> Command:
    direction, layouts = _CONVS[operation]
    # CK added one number to each grouped operation over time, which the count gives away.
    added = len(numbers) % 6 == 0 and operation.startswith("grouped")
    rest, split_k = list(numbers), None
    if added and rest:
        if direction == "fwd":
            _choice("index type", rest.pop(2), (32, 64))
        else:
            split_k = rest.pop()
    ndim = rest[6] if len(rest) > 6 else 0
    if ndim not in (1, 2, 3) or len(rest) != 11 + 6 * ndim:
        index = "index_type " if operation == "grouped_conv_fwd" else ""
        tail = " split_k" if operation.startswith("grouped_conv_bwd") else ""
        shape = "ndim G N K C filter.. input.. strides.. dilations.. left_pads.. right_pads.."
        raise _miscounted(operation, numbers, f"type layout {index}{_CONTROL} {shape}{tail}")
    dtype, others = _choice("type", rest[0], _TYPES[operation])
    layout = layout_name(_choice("layout", rest[1], layouts), ndim)
    problem = replace(_shape(rest[7:], ndim, dtype, layout), direction=direction)
    if (dtype, others) == _TF32:
        return Command(operation, ParsedLine(problem, others, split_k), *rest[2:6])
    types: dict[str, Any] = others
    return Command(operation, ParsedLine(replace(problem, **types), {}, split_k), *rest[2:6])


def _conv2d(operation: str, numbers: list[int]) -> Command:
    if len(numbers) != 23:
        shape = "N K C Y X Hi Wi Sy Sx Dy Dx LeftPy LeftPx RightPy RightPx"
        raise _miscounted(operation, numbers, f"type in wei out {_CONTROL} {shape}")
    dtype, _ = _choice("type", numbers[0], _TYPES[operation])
    layout = ck_layout([_choice("layout", each, ("NCHW", "NHWC")) for each in numbers[1:4]], 2)
    reading = ParsedLine(with_one_layout(_shape([1, *numbers[8:]], 2, dtype, layout)))
    epilogue = "bias_relu" if operation.endswith("bias_relu") else None
    return Command(operation, reading.with_epilogue(epilogue), *numbers[4:8])


def _shape(numbers: list[int], ndim: int, dtype: str, layout: str) -> Conv:
    G, N, K, C = numbers[:4]
    taps, size, strides, dilations, left_pads, right_pads = (
        tuple(numbers[start : start + ndim]) for start in range(4, len(numbers), ndim)
    )
    return Conv(
        G=G,
        N=N,
        K=K,
        C=C,
        filter=taps,
        input=size,
        strides=strides,
        dilations=dilations,
        left_pads=left_pads,
        right_pads=right_pads,
        dtype=dtype,
        layout=layout,
    )
