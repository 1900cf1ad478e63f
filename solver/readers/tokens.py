"""What the readers share."""

import re

from cktune.solver.errors import InputError
from cktune.solver.model.short_form import whole_number

# PyTorch's names for types, in C++ and in Python, in lower case.
TORCH_TYPES = {
    "half": "fp16",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float": "fp32",
    "float32": "fp32",
    "double": "fp64",
    "float64": "fp64",
    # cktune's 8-bit floats are the target's own: FNUZ on gfx942, and OCP on later targets.
    "float8_e4m3fn": "fp8",
    "float8_e4m3fnuz": "fp8",
    "float8_e5m2": "bf8",
    "float8_e5m2fnuz": "bf8",
    "float4_e2m1fn_x2": "fp4",
}


def without_decimals(cell: str) -> str:
    """pandas writes 64.0. More zeros could be thousands, so they stay."""
    return re.sub(r"\.00?$", "", cell.strip())


def length_in_cell(name: str, text: str) -> int:
    return whole_number(name, without_decimals(text))


def require_text(start: str) -> None:
    if "\0" in start[:100]:
        raise InputError("the file is binary or UTF-16; save it as UTF-8 text")


def split_words(text: str) -> list[str]:
    """The words, without what a spreadsheet or a shell puts between and around them."""
    return [word.strip("'") for word in re.findall(r'[^\s,;"`]+', text) if word != "\\"]
