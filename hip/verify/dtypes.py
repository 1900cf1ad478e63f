"""The GPU's types in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

STORAGE = {
    "fp16": np.float16,
    "bf16": np.uint16,
    "fp32": np.float32,
    "int8": np.int8,
    "fp8": np.uint8,
}
ULP = {"fp16": 2.0**-10, "bf16": 2.0**-7, "fp32": 2.0**-23}
POISON = 0xFF  # a byte that makes a NaN of every floating-point type
_FP8_SCALE = np.float32(2.0**120)  # between the exponent biases of fp32 and fp8
CHUNK = 2**22  # elements worked on at a time


def encode(values: Array, dtype: str) -> Array:
    """As the GPU stores them: rounded to nearest even, or for int8 wrapped. fp8 is OCP's e4m3, for
    normal numbers only, and is truncated."""
    if dtype == "fp8":
        bits = (values.astype(np.float32) / _FP8_SCALE).view(np.uint32)
        return np.asarray(bits >> 24 & 0x80 | bits >> 20 & 0x7F, dtype=np.uint8)
    if dtype == "bf16":
        bits = values.astype(np.float32).view(np.uint32)
        return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, dtype=np.uint16)
    return (values.astype(np.int64) if dtype == "int8" else values).astype(STORAGE[dtype])


def for_arch(stored: Array, arch: str) -> Array:
    """Up to gfx942, fp8 has an exponent that is one higher for the same number."""
    is_fnuz = stored.dtype == STORAGE["fp8"] and arch.startswith(("gfx90", "gfx94"))
    return stored + 8 if is_fnuz else np.array(stored)


def decode(stored: Array, dtype: str) -> Array:
    if dtype == "fp8":
        bits = stored.astype(np.uint32)
        return ((bits & 0x80) << 24 | (bits & 0x7F) << 20).view(np.float32) * _FP8_SCALE
    if dtype == "bf16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32)
