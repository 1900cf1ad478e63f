"""hipblaslt-bench and rocblas-bench command lines, as the two libraries log them."""

import re
from dataclasses import replace

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.short_form import whole_number
from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.readers.parsed import ParsedLine, column_major, gemm_reading

_TYPES = {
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
    "f8_fnuz_r": "fp8_e4m3fnuz",
    "bf8_fnuz_r": "fp8_e5m2fnuz",
}
_SYNONYMS = {
    "sizem": "m",
    "sizen": "n",
    "sizek": "k",
    "precision": "r",
    "function": "f",
    "transposea": "transa",
    "transposeb": "transb",
    "batch": "batch_count",
}
_FLAG = re.compile(r"--?([a-z]\w*)(?:=(.*))?")
_GEMM = re.compile(r"matmul|gemm(_batched|_strided_batched)?(_ex)?")
_SCALES = ("scalea", "scaleb", "scalec", "scaled", "scalealpha_vector")
# Switches that change what is computed. The flags that are named nowhere here only steer the tool.
_SWITCHES = ("gradient", "use_e", "amaxd", "swizzlea", "swizzleb")


class _Flags:
    def __init__(self, arguments: list[str]) -> None:
        self._values: dict[str, list[str]] = {}
        values: list[str] = []
        for word in map(str.lower, arguments):
            if flag := _FLAG.fullmatch(word):
                name = _SYNONYMS.get(flag[1], flag[1])
                values = self._values[name] = [flag[2]] if flag[2] else []
            else:
                values.append(word)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def is_on(self, name: str) -> bool:
        return self._values.get(name, ["0"]) not in (["0"], ["false"])

    def text(self, name: str, default: str) -> str:
        values = self._values.get(name, [default])
        if len(values) != 1:
            raise InputError(f"{_dashed(name)} has {len(values) or 'no'} values, and takes one")
        return values[0]

    def number(self, name: str, default: int) -> int:
        return whole_number(_dashed(name), self.text(name, str(default)))

    def scalar(self, name: str, default: float) -> float:
        text = self.text(name, str(default))
        if not re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,2})?", text[:100]):
            raise InputError(f"--{name} takes a number, not {quoted(text)}")
        return float(text[:100])

    def dtype(self, name: str, default: str) -> str:
        text = self.text(name, default).removeprefix("c_")
        return _TYPES.get(text, text)


def _dashed(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name}"


def read(words: list[str]) -> list[ParsedLine]:
    """`words` start with the tool's name."""
    flags = _Flags(words[1:])
    is_lt = words[0].lower().startswith("hipblaslt")
    function = flags.text("f", "matmul" if is_lt else "")
    if "yaml" in flags or "data" in flags:
        raise InputError("the line takes its problems from another file")
    if not _GEMM.fullmatch(function):
        raise InputError(f"the function is {quoted(function)}, which is no GEMM")
    if flags.is_on("grouped_gemm"):
        raise InputError("a grouped GEMM is several GEMMs in one launch, which cktune cannot tune")
    transposes = [flags.text(name, "n") for name in ("transa", "transb")]
    for letter in transposes:
        if letter not in ("n", "t", "c"):
            raise unknown("transpose", letter, ("N", "T", "C"))

    precision = flags.dtype("r", "f16_r" if is_lt else "f32_r")
    is_typed = is_lt or function.endswith("_ex")  # the other functions have -r alone
    a, b, d = (flags.dtype(f"{x}_type", precision) if is_typed else precision for x in "abd")
    ldd = flags.number("ldd" if is_typed and "ldd" in flags else "ldc", 0)
    lengths, layout, given = column_major(
        "".join(transposes),
        tuple(flags.number(name, 128) for name in "mnk"),
        (flags.number("lda", 0), flags.number("ldb", 0), ldd),
    )
    packed = Gemm.packed_strides(layout, *lengths)
    strides = tuple(max(own or 0, least) for own, least in zip(given, packed, strict=True))
    batch = flags.number("batch_count", 1) if is_lt or "batched" in function else 1
    epilogue, unsupported = _epilogue(flags)
    if a != b:
        unsupported["b_dtype"] = a
    compute = flags.dtype("compute_type", "fp32")
    if compute not in ("fp32", "int32", a):
        unsupported["compute_dtype"] = compute
    reading = gemm_reading(
        lengths,
        layout,
        b,
        d,
        strides=strides,
        batch=batch,
        epilogue=epilogue,
        unsupported=unsupported,
    )
    if batch > 1:
        m, n, k = lengths
        sizes = [
            count // least * stride
            for count, least, stride in zip((m * k, k * n, m * n), packed, strides, strict=True)
        ]
        steps = [flags.number(f"stride_{x}", size) for x, size in zip("bac", sizes, strict=True)]
        if steps != sizes:
            reading = replace(reading, unsupported={**reading.unsupported, "batch_strides": steps})
    return [reading]


def _epilogue(flags: _Flags) -> tuple[str, dict[str, object]]:
    """The epilogue, and whatever else is done to the product."""
    unsupported: dict[str, object] = {name: True for name in _SWITCHES if flags.is_on(name)}
    for name, neutral in (("alpha", 1.0), ("beta", 0.0)):
        if (value := flags.scalar(name, neutral)) != neutral:
            unsupported[name] = value
    if any(map(flags.is_on, _SCALES)):
        unsupported["scaled"] = True
    has_bias, activation = flags.is_on("bias_vector"), flags.text("activation_type", "none")
    if has_bias and activation == "relu":
        return "bias_relu", unsupported
    if activation != "none":
        unsupported["activation"] = activation
    return "bias" if has_bias else "none", unsupported
