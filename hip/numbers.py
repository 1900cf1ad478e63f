"""The GPU's types in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

STORAGE = {"fp16": np.float16, "bf16": np.uint16, "fp32": np.float32, "int8": np.int8}
ULP = {"fp16": 2.0**-10, "bf16": 2.0**-7, "fp32": 2.0**-23}
POISON = 0xFF  # a byte that makes a NaN of every floating-point type
CHUNK = 2**22  # elements worked on at a time


def encode(values: Array, dtype: str) -> Array:
    """As the GPU stores them: rounded to nearest even, or for int8 wrapped."""
    if dtype == "bf16":
        bits = values.astype(np.float32).view(np.uint32)
        return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, dtype=np.uint16)
    return (values.astype(np.int64) if dtype == "int8" else values).astype(STORAGE[dtype])


def decode(stored: Array, dtype: str) -> Array:
    if dtype == "bf16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32)
