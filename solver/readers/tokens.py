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
    **{f"float8_{kind}": f"fp8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")},
}


def length_in_cell(name: str, text: str) -> int:
    """pandas writes 64.0. More zeros could be thousands, so they are refused."""
    return whole_number(name, re.sub(r"\.00?$", "", text.strip()))


def require_text(start: str) -> None:
    if "\0" in start[:100]:
        raise InputError("the file is binary or UTF-16; save it as UTF-8 text")
