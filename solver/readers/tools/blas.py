"""A GEMM of hipBLASLt or rocBLAS, from its named arguments. A bench's command line, a YAML profile,
a trace and a table of results all come down to those."""

import re
from collections.abc import Mapping
from dataclasses import replace

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.short_form import whole_number
from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.readers.parsed import (
    ONE_SCALE,
    ParsedLine,
    column_major,
    gemm_reading,
    with_batch_strides,
)
from cktune.solver.readers.tokens import TORCH_TYPES

_TYPES = TORCH_TYPES | {
    "h": "fp16",
    "s": "fp32",
    "d": "fp64",
    "c": "complex64",
    "z": "complex128",
    "x": "tf32",
    "f16_r": "fp16",
    "bf16_r": "bf16",
    "f32_r": "fp32",
    "f64_r": "fp64",
    "xf32_r": "tf32",
    "i8_r": "int8",
    "i32_r": "int32",
    "f32_c": "complex64",
    "f64_c": "complex128",
    "f8_r": "fp8",
    "bf8_r": "bf8",
    "f8_fnuz_r": "fp8",
    "bf8_fnuz_r": "bf8",
    "f4_r": "fp4",
    "f6_r": "fp6",
    "bf6_r": "bf6",
}
SYNONYMS = {
    "sizem": "m",
    "sizen": "n",
    "sizek": "k",
    "precision": "r",
    "dtype": "r",
    "input_type": "r",
    "output_type": "d_type",
    "function": "f",
    "rocblas_function": "f",
    "transposea": "transa",
    "transposeb": "transb",
    "batch": "batch_count",
    "swizzle_a": "swizzlea",
    "swizzle_b": "swizzleb",
}
GEMM = re.compile(r"matmul|(?:rocblas_)?([hsdcz])?gemm(_batched|_strided_batched)?(_ex)?(?:_64)?")
# Switches that change what is computed.
_SWITCHES = ("gradient", "use_e", "amaxd", "swizzlea", "swizzleb")
_OTHER_SCALES = ("scalec", "scaled", "scalealpha_vector")
_SCALE_MODES = {"0": "none", "false": "none", "none": "none", "2": "vector", "v": "vector"}
_SCALE_MODES |= dict.fromkeys(("1", "s", "true", "scalar", "f32_r"), "scalar") | {"3": "block"}
_NO_TYPE = ("default", "invalid", "non-supported type")
# The arguments that shape the problem. The others only steer a tool.
ARGUMENTS = (
    *("f", "r", "m", "n", "k", "transa", "transb", "alpha", "beta", "batch_count", "grouped_gemm"),
    *(name for x in "abcd" for name in (f"{x}_type", f"ld{x}", f"stride_{x}")),
    *("compute_type", "math_mode", "scalea", "scaleb", "call_count", *_SWITCHES, *_OTHER_SCALES),
    *("compute_input_typea", "compute_input_typeb"),
    *("bias_vector", "bias_type", "activation_type", "activation_arg1"),
)


def usual_name(name: str) -> str:
    return SYNONYMS.get(name, name)


class Arguments:
    """The values by name, in lower case. A switch has no value."""

    def __init__(self, values: Mapping[str, list[str]], dashes: str = "") -> None:
        self._values = {usual_name(name): each for name, each in values.items()}
        self._dashes = dashes

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def _spelt(self, name: str) -> str:
        return self._dashes[: len(name)] + name

    def is_on(self, name: str) -> bool:
        return self._values.get(name, ["0"]) not in (["0"], ["false"])

    def text(self, name: str, default: str) -> str:
        values = self._values.get(name, [default])
        if len(values) != 1:
            raise InputError(f"{self._spelt(name)} has {len(values) or 'no'} values, and takes one")
        return values[0]

    def number(self, name: str, default: int) -> int:
        return whole_number(self._spelt(name), self.text(name, str(default)))

    def scalar(self, name: str, default: float) -> float:
        text = self.text(name, str(default))
        if not re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,2})?", text[:100]):
            raise InputError(f"{self._spelt(name)} takes a number, not {quoted(text)}")
        return float(text[:100])

    def dtype(self, name: str, default: str | None) -> str | None:
        text = self.text(name, default or "").removeprefix("c_")
        return _TYPES.get(text, text) or None

    def scale_mode(self, name: str) -> str:
        """Older benches have a switch, which means one scale for the tensor."""
        text = self.text(name, "0") if self._values.get(name) != [] else "1"
        return _SCALE_MODES.get(text, text)


def read_call(arguments: Arguments, function: str, precision: str | None, log: str) -> ParsedLine:
    """`function` and `precision` serve where the arguments have none."""
    function = arguments.text("f", function)
    if not (parts := GEMM.fullmatch(function)):
        raise InputError(f"the function is {quoted(function)}, which is no GEMM")
    if arguments.is_on("grouped_gemm"):
        raise InputError("a grouped GEMM is several GEMMs in one launch, which cktune cannot tune")
    transposes = [arguments.text(name, "n") for name in ("transa", "transb")]
    for letter in transposes:
        if letter not in ("n", "t", "c"):
            raise unknown("transpose", letter, ("N", "T", "C"))

    is_lt = function == "matmul"
    is_typed = is_lt or bool(parts[3])  # the other functions have one type, and write to C
    precision = arguments.dtype("r", parts[1] or precision)
    a, b, d = (arguments.dtype(f"{x}_type", precision) if is_typed else precision for x in "abd")
    output = "d" if is_typed and "ldd" in arguments else "c"
    lengths, layout, given = column_major(
        "".join(transposes),
        tuple(arguments.number(name, 128) for name in "mnk"),
        tuple(arguments.number(f"ld{x}", 0) for x in f"ab{output}"),
    )
    packed = Gemm.packed_strides(layout, *lengths)
    epilogue, unsupported = _epilogue(arguments, d)
    compute = arguments.dtype("compute_type", "fp32")
    if a == "fp32" and arguments.text("math_mode", "0") not in ("0", "default_math"):
        compute = "tf32"
    if compute not in ("fp32", "int32", a):
        unsupported["compute_dtype"] = compute
    modes = {arguments.scale_mode(name) for name in ("scalea", "scaleb")}
    others = sorted(modes - {"none", "scalar", "vector"})
    # hipBLASLt's blocks are those of the MX formats, with 32 elements and an 8-bit scale.
    scale = f"hipblaslt_{others[0]}" if others else "none" if modes == {"none"} else "rowwise"
    reading = gemm_reading(
        lengths,
        layout,
        b,
        d,
        strides=tuple(max(own or 0, least) for own, least in zip(given, packed, strict=True)),
        batch=arguments.number("batch_count", 1) if is_lt or parts[2] else 1,
        epilogue=epilogue,
        scale=scale,
        b_dtype=a,
        compute_dtype=_compute_inputs(arguments, a, b),
        unsupported=unsupported,
    )
    names = (
        "stride_b",
        "stride_a",
        "stride_d" if is_typed and "stride_d" in arguments else "stride_c",
    )
    steps = [arguments.number(name, 0) if name in arguments else None for name in names]
    if (calls := arguments.number("call_count", 1)) < 0:
        raise InputError(f"call_count is {calls}, but must be at least 0")
    reading = replace(with_batch_strides(reading, steps), calls=calls, log=log)
    return reading.noting(ONE_SCALE if scale == "rowwise" and modes != {"vector"} else "")


def _compute_inputs(arguments: Arguments, a: str | None, b: str | None) -> str:
    """What hipBLASLt is told to convert the inputs to, with A and B exchanged. fp32 is what it
    fills in where it is told nothing."""
    given = (arguments.dtype(f"compute_input_type{x}", "fp32") for x in "ba")
    casts = [None if cast in ("fp32", *_NO_TYPE) else cast for cast in given]
    return f"{casts[0] or b}_{casts[1] or a}" if any(casts) else ""


def _epilogue(arguments: Arguments, out_dtype: str | None) -> tuple[str, dict[str, object]]:
    """The epilogue, and whatever else is done to the product. The bias has a value for each row
    of the column-major output, which is each of the row-major problem's N columns."""
    unsupported: dict[str, object] = {name: True for name in _SWITCHES if arguments.is_on(name)}
    for name, neutral in (("alpha", 1.0), ("beta", 0.0)):
        if (value := arguments.scalar(name, neutral)) != neutral:
            unsupported[name] = value
    if any(map(arguments.is_on, _OTHER_SCALES)):
        unsupported["output_scale"] = True
    has_bias, activation = arguments.is_on("bias_vector"), arguments.text("activation_type", "none")
    if has_bias and (bias := arguments.dtype("bias_type", out_dtype)) not in (out_dtype, *_NO_TYPE):
        unsupported["bias_dtype"] = bias
    if activation == "relu" and (threshold := arguments.scalar("activation_arg1", 0)):
        unsupported["activation_arg1"] = threshold
    if has_bias and activation in ("relu", "gelu"):  # both libraries' GELU is the one with tanh
        return f"bias_{activation}", unsupported
    if activation != "none":
        unsupported["activation"] = activation
    return "bias" if has_bias else "none", unsupported
