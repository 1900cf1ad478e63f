"""AITER's GEMMs, from its tables and its log: A[M, K] times W[N, K].

Each of AITER's modules is one kind of GEMM, and has a table of its own. The module shows in a
kernel's name and in the table's file name.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from cktune.solver.errors import InputError, quoted
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.readers.given import Given
from cktune.solver.readers.parsed import ParsedLine, gemm_reading
from cktune.solver.readers.tokens import TORCH_TYPES, length_in_cell

COLUMNS = (
    *"bmnk",
    "dtype",
    "outdtype",
    "q_dtype_w",
    "bias",
    "scaleab",
    "bpreshuffle",
    "kernelname",
)
NO_MOE = "AITER's fused MoE is several GEMMs in one launch, which cktune cannot tune"

_TRUTH = {"true": True, "1": True, "false": False, "0": False, "none": False}
_TABLE_NAME = re.compile(r"a[48]w[48]\w*?_gemm|bf16_(?:un)?tuned\w*?_gemm")
_FIELD = re.compile(r"\b(\w+)(?::|=)\s?'?([\w.]*)")
_OUTPUT = "bf16"  # of the scaled GEMMs: the default of AITER's functions, and what its tuners time


class Module(NamedTuple):
    """`dtypes` are the input types that the module takes, with its tuner's first."""

    scale: str
    dtypes: tuple[str, ...]
    preshuffle: bool = False


def module_of(name: str) -> Module | None:
    """By the name of a kernel or of a table, in lower case."""
    if "moe" in name:
        raise InputError(NO_MOE)
    if re.search("a4w4|w4_|f4gemm|fp4", name):
        raise InputError("cktune has no kernel for fp4, which is AITER's a4w4")
    preshuffle = "preshuf" in name
    if "blockscale" in name:
        return Module("block", ("fp8",), preshuffle)
    if re.search(r"i8gemm|a8w8\w*_batched", name):
        return Module("rowwise", ("int8",), preshuffle)
    if "a8w8" in name or "fp8gemm" in name:
        return Module("rowwise", ("fp8", "int8") if preshuffle else ("int8", "fp8"), preshuffle)
    if "bf16_batched" in name:
        return Module("none", ("bf16",))
    if re.search("^bf16_|bf16gemm", name):  # elsewhere in a name, bf16 may be the output's type
        return Module("none", ("bf16", "fp16", "fp32"), preshuffle)
    return None


def _table_module(text: str) -> Module | None:
    name = _TABLE_NAME.search(text.lower())
    return module_of(name[0]) if name else None


def read_row(cells: Mapping[str, str], given: Given) -> list[ParsedLine]:
    """`cells` has those of `COLUMNS` that the table has."""
    return [_reading(cells, _table_module(given.file_name), given, "kernelname" in cells)]


def read_logged(text: str, given: Given) -> list[ParsedLine]:
    """A look-up in a tuned table, found or not, or the choice of a default that follows one."""
    text = " ".join(text.lower().split())
    is_default = text.startswith("using")
    if not re.search(r"scaleab=(true|false)" if is_default else "tuned|found padded", text):
        raise InputError("the line is cut short: AITER's names a tuned table after the shape")
    cells = dict(reversed(_FIELD.findall(text)))  # the first of each, before any padded length
    if "otype" in cells:
        cells["outdtype"] = cells["otype"]
    if kernel := re.search(r"kernel name is (\w+)", text):
        cells["kernelname"] = kernel[1]
    # These modules do not name their tables.
    if "ckgemm or asmgemm" in text:
        module = module_of("a4w4")
    elif "b" in cells and " in ckgemm" in text:
        module = module_of("bf16_batched" if "dtype is bf16" in text else "a8w8_batched")
    else:
        paths = re.findall(r"[^\s/\\]+\.csv", text)
        module = _table_module(paths[-1] if paths else "")
    reading = _reading(cells, module, given, True)
    return [replace(reading, calls=0) if is_default else reading]


def _reading(
    cells: Mapping[str, str], table: Module | None, given: Given, is_aiters: bool
) -> ParsedLine:
    """The cells come first, then the kernel's module, then the table's, and last the options.
    Unless the row `is_aiters` for certain, it may be anyone's list of plain GEMMs."""

    def is_set(column: str) -> bool:
        if (text := cells.get(column, "false").lower()) not in _TRUTH:
            raise InputError(f"the column {column} takes True or False, not {quoted(text)}")
        return _TRUTH[text]

    def type_in(column: str) -> str | None:
        name = cells.get(column, "").lower().removeprefix("torch.")
        if column in cells and not name:
            raise InputError(f"the cell of the column {column} is empty")
        return TORCH_TYPES.get(name, name) or None

    m, n, k = (length_in_cell(name.upper(), cells.get(name, "")) for name in "mnk")
    module = module_of(cells.get("kernelname", "").lower()) or table
    dtype, out, notes = type_in("q_dtype_w") or type_in("dtype"), type_in("outdtype"), []
    if module and not dtype:
        dtype = given.dtype if given.dtype in module.dtypes else module.dtypes[0]
        if module.dtypes[1:] and dtype != given.dtype:
            notes.append(f"the type is taken as {dtype}, as in AITER's tuner (see --dtype)")

    scale: str | None
    if module and module.scale != "none":
        scale = module.scale
    elif "q_dtype_w" in cells or is_set("scaleab"):
        scale = "block" if given.scale == "block" else "rowwise"
    elif "scaleab" in cells or module or (dtype and DTYPE_BYTES.get(dtype) != 1):
        scale = "none"
    else:
        scale = given.scale or (None if is_aiters else "none")
        if not given.scale and DTYPE_BYTES.get(dtype or given.dtype or "") == 1:
            notes.append("the table names no scales, so the GEMM has none (see --scale)")
    if "bpreshuffle" in cells:
        preshuffle = is_set("bpreshuffle")
    elif module:
        preshuffle = module.preshuffle or bool(table and table.preshuffle)
    else:
        preshuffle = given.preshuffle
        if "q_dtype_w" in cells and not preshuffle:
            notes.append("B is taken as not preshuffled (see --preshuffle)")

    dtype = dtype or given.dtype
    if not out and scale not in ("none", None):
        out = _OUTPUT
        notes.append(f"the output is taken as {out}, which is AITER's default")
    return gemm_reading(
        (m, n, k),
        "rcr",
        dtype,
        out or dtype,
        batch=length_in_cell("B", cells.get("b", "1")),
        epilogue="bias" if is_set("bias") else "none",
        scale=scale,
        preshuffle=preshuffle,
    ).noting(*notes)
