"""The YAML profiles and traces of hipBLASLt and rocBLAS, and the results of their benches."""

import re
from collections.abc import Mapping
from dataclasses import replace

from cktune.solver.errors import InputError, quoted
from cktune.solver.readers.given import Given
from cktune.solver.readers.parsed import ParsedLine
from cktune.solver.readers.tokens import without_decimals
from cktune.solver.readers.tools.blas import GEMM, Arguments, read_call

# A line of rocBLAS's trace after "rocblas_", unless the line only manages a handle or memory.
ROCBLAS_CALL = (
    r"(?:set_math_mode,1|(?!version|[gs]et_|create|destroy|query|start|stop|is_|init|internal)"
    r"[a-z]\w*,(?=\S)(?:(?!rocblas_\w+,[ntc],|\./)[^\s\"])*)"
)
_ENTRY = re.compile(r"""\b(\w+)["']?\s*:\s*["']?([^,"'}]*)""")
_DESCRIPTOR = re.compile(r"\b(\w+?)(?:desc)?=\[([^\]]*)\]")
_PAIR = re.compile(r"\b(\w+)=([^\s\]]+)")
_TRACED_TYPES = {
    "16f": "fp16",
    "16bf": "bf16",
    "32f": "fp32",
    "32xf": "tf32",
    "64f": "fp64",
    "8i": "int8",
    "32i": "int32",
    "4f_e2m1": "fp4",
    "8f_e4m3": "fp8",
    "8f_e5m2": "bf8",
}


def _read(values: Mapping[str, str], dtype: str | None, log: str) -> ParsedLine:
    arguments = Arguments({name: [text] for name, text in values.items()})
    return read_call(arguments, "matmul", dtype, log)


def read_row(cells: Mapping[str, str], given: Given) -> list[ParsedLine]:
    """rocblas-bench's table has no types, and hipblaslt-bench's once had the output's alone."""
    values = {name: without_decimals(text.lower()) for name, text in cells.items()}
    if "f" in values and GEMM.fullmatch(values["f"]):
        del values["f"]  # the columns say what the function's name would
    return [_read(values, values.get("d_type", given.dtype), "table")]


def read_profile(text: str, given: Given) -> list[ParsedLine]:
    """One entry, in braces."""
    if not text.endswith("}"):
        raise InputError("the line is cut short: the profile's entry has no closing brace")
    values = {name: value.strip() for name, value in _ENTRY.findall(text.lower())}
    # PyTorch writes such entries too, with a bias wherever it has an activation or a bias's type.
    if "activation" in values:
        values |= {"activation_type": values["activation"], "bias_vector": "1"}
    elif values.get("scalea") == "f32_r" and "bias_type" in values:
        values["bias_vector"] = "1"
    reading = _read(values, values.get("a_type", given.dtype), "profile")
    if missing := [name.upper() for name in "mnk" if name not in values]:
        raise InputError(f"the profile's entry has no {', '.join(missing)}")
    return [reading]


def read_rocblas_trace(text: str, _: Given) -> list[ParsedLine]:
    """The function's name, and then its arguments in the order of its declaration."""
    function, *cells = text.lower().split(",")
    if function == "rocblas_set_math_mode":
        raise InputError(
            "the program turns TF32 on, which the GEMMs of a trace do not show; log with "
            "ROCBLAS_LAYER=2"
        )
    if not (parts := GEMM.fullmatch(function)):
        raise InputError(f"the function is {quoted(function)}, which is no GEMM")
    batching, is_typed = parts[2] or "", bool(parts[3])

    def matrix(x: str) -> list[str]:
        return [x, *[f"{x}_type"] * is_typed, f"ld{x}", *[f"stride_{x}"] * ("strided" in batching)]

    names = ["transa", "transb", *"mnk", "alpha", *matrix("a"), *matrix("b"), "beta", *matrix("c")]
    names += matrix("d") * is_typed + ["batch_count"] * bool(batching) + ["compute_type"] * is_typed
    if len(cells) < len(names):
        raise InputError(f"the line is cut short: it ends before {names[len(cells)]}")
    return [_read({"f": function, **dict(zip(names, cells, strict=False))}, None, "trace")]


def read_hipblaslt_trace(text: str, given: Given) -> list[ParsedLine]:
    """A descriptor for each matrix, and one for the computation."""
    text = text.lower()
    found = _DESCRIPTOR.findall(text)
    scalars = dict(_PAIR.findall(text.rpartition("]")[2]))
    if [name for name, _ in found] != [*"abcd", "compute"] or "beta" not in scalars:
        raise InputError("the line is cut short: hipBLASLt's trace has five descriptors and beta")
    a, b, _, d, compute = (dict(_PAIR.findall(pairs)) for _, pairs in found)
    values = {name: scalars.get(name, "") for name in ("alpha", "beta")}
    values |= {x: compute.get(x, "").removeprefix("op_") for x in ("transa", "transb")}
    sides = [
        [matrix.get(side, "") for side in ("rows", "cols")][:: 1 if letter == "n" else -1]
        for matrix, letter in ((a, values["transa"]), (b, values["transb"]), (d, "n"))
    ]
    (m, k), (_, n), _ = sides
    if sides != [[m, k], [k, n], [m, n]]:
        raise InputError("the lengths of the trace's matrices do not fit a product")
    values |= {"m": m, "n": n, "k": k, "batch_count": d.get("batch_count", "1")}
    for x, matrix in zip("abd", (a, b, d), strict=True):
        values[f"{x}_type"] = _traced_type(matrix.get("type", ""))
        values |= {f"ld{x}": matrix.get("ld", ""), f"stride_{x}": matrix.get("batch_stride", "0")}
    steps = set(compute.get("epilogue", "").split("_")) - {
        "rocblaslt",
        "epilogue",
        "default",
        "ext",
    }
    values |= {
        "compute_type": _traced_type(compute.get("computetype", "")),
        "bias_type": _traced_type(compute.get("biastype", "default")),
        "bias_vector": str(int("bias" in steps)),
        "activation_type": "_".join(sorted(steps - {"bias"})) or "none",
    }
    if values["a_type"] not in ("fp8", "bf8"):
        return [_read(values, None, "trace")]
    # The trace does not show scales, and fp8 seldom comes without any.
    mode = {"rowwise": "2", "block": "3"}.get(given.scale or "", "0")
    reading = _read(values | {"scalea": mode, "scaleb": mode}, None, "trace")
    unsaid = {} if given.scale else {"scale": None}
    return [replace(reading, unsupported={**reading.unsupported, **unsaid})]


def _traced_type(name: str) -> str:
    name = re.sub("^r_|^compute_|_fnuz$", "", name)
    return _TRACED_TYPES.get(name, name)
