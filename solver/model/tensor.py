"""A problem's tensors."""

DTYPE_BYTES = {"fp16": 2, "bf16": 2, "fp32": 4, "int8": 1, "fp8": 1, "bf8": 1}
