"""The GPU's types and tensors in NumPy."""

from typing import Any

import ml_dtypes
import numpy as np

from cktune.solver.model.tensor import Tensor
from cktune.solver.ops.reference import Array

STORAGE: dict[str, Any] = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "int8": np.int8,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
}
_FNUZ = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
POISON = 0xFF  # a byte that makes a NaN of every floating-point type but FNUZ's


def storage(dtype: str, arch: str = "") -> Any:
    """Up to gfx942, the 8-bit floats are FNUZ, where later GPUs have OCP's."""
    is_fnuz = dtype in _FNUZ and arch.startswith(("gfx90", "gfx94"))
    return _FNUZ[dtype] if is_fnuz else STORAGE[dtype]


def saturated(values: Array, dtype: str, arch: str = "") -> Array:
    """CK clamps what it converts to an 8-bit float."""
    if dtype not in _FNUZ:
        return values
    largest = float(ml_dtypes.finfo(storage(dtype, arch)).max)  # type: ignore[no-untyped-call]
    return np.clip(values, -largest, largest)


def encode(values: Array, dtype: str, arch: str = "") -> Array:
    """As the GPU stores the values: rounded to nearest even, or for int8 wrapped."""
    held = values.astype(np.int64) if dtype == "int8" else saturated(values, dtype, arch)
    return held.astype(storage(dtype, arch))


def for_arch(stored: Array, dtype: str, arch: str) -> Array:
    """A copy, in the GPU's format."""
    return stored.astype(storage(dtype, arch))


def logical(tensor: Tensor, stored: Array) -> Array:
    """A view of the tensor's memory, in CK's order of dimensions and without the gaps."""
    used = stored.reshape(tensor.stored_lengths)[..., : tensor.lengths[tensor.order[-1]]]
    return used.transpose(np.argsort(tensor.order))
