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
POISON = 0xFF  # a byte that makes a NaN of every floating-point type of an output


def encode(values: Array, dtype: str) -> Array:
    """As the GPU stores the values: rounded to nearest even, or for int8 wrapped."""
    return (values.astype(np.int64) if dtype == "int8" else values).astype(STORAGE[dtype])


def for_arch(stored: Array, dtype: str, arch: str) -> Array:
    """A copy. Up to gfx942, the 8-bit floats are FNUZ, where later GPUs have OCP's."""
    is_fnuz = dtype in _FNUZ and arch.startswith(("gfx90", "gfx94"))
    return stored.astype(_FNUZ[dtype] if is_fnuz else stored.dtype)


def logical(tensor: Tensor, stored: Array) -> Array:
    """A view of the tensor's memory, in CK's order of dimensions and without the gaps."""
    used = stored.reshape(tensor.stored_lengths)[..., : tensor.lengths[tensor.order[-1]]]
    return used.transpose(np.argsort(tensor.order))
