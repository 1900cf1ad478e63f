"""The arguments of ckProfiler's GEMM operations."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from cktune.solver.errors import InputError
from cktune.solver.readers.parsed import ParsedLine, gemm_reading, with_batch_strides

Types = tuple[str, dict[str, str]]  # the first input's type, and the others where they differ

PLAIN: list[Types] = [(name, {}) for name in ("fp32", "fp16", "bf16", "int8")]
_FP8_TO_BF16: Types = ("fp8", {"out_dtype": "bf16"})
_FP8_TO_FP16: Types = ("fp8", {"out_dtype": "fp16"})
_BY_INT8: list[Types] = [(name, {"b_dtype": "int8"}) for name in ("fp16", "bf16")]
_LAYOUTS = dict(enumerate(("rrr", "rcr", "crr", "ccr")))
_SHAPE = "verify init log time M N K StrideA StrideB"
_BATCH = "BatchStrideA BatchStrideB BatchStrideC BatchCount"
_RUNS = "warmup iterations rotating"
_ADD = f"type layout {_SHAPE} StrideD0 StrideC"
_MULTIPLY = f"type layout {_SHAPE} StrideD0 StrideD1 StrideC"
_BLOCKS = f"type layout scale_block {_SHAPE} StrideC"


class Operation(NamedTuple):
    """`optional` are groups of further arguments. Each is whole or absent."""

    types: Mapping[int, Types]
    arguments: str
    optional: tuple[str, ...] = ()
    epilogue: str = "none"
    scale: str = "none"
    preshuffle: bool = False
    layouts: Mapping[int, str] = _LAYOUTS

    @property
    def usage(self) -> str:
        return " ".join((self.arguments, *(f"[{group}]" for group in self.optional)))

    def named(self, numbers: list[int]) -> dict[str, int] | None:
        """None if the count of the numbers is wrong."""
        for count in range(len(self.optional) + 1):
            names = " ".join((self.arguments, *self.optional[:count])).split()
            if len(names) == len(numbers):
                return dict(zip(names, numbers, strict=True))
        return None


def _numbered(*types: Types) -> dict[int, Types]:
    return dict(enumerate(types))


OPERATIONS = {
    "gemm": Operation(
        _numbered(*PLAIN, ("fp8", {})), f"type layout {_SHAPE} StrideC", ("warmup iterations",)
    ),
    "gemm_universal": Operation(
        _numbered(
            *PLAIN,
            ("fp8", {"b_dtype": "fp16", "out_dtype": "fp16"}),
            ("fp16", {"b_dtype": "fp8"}),
            ("fp16", {"compute_dtype": "fp8"}),
            _FP8_TO_BF16,
            ("fp16", {"b_dtype": "int4"}),
            ("bf16", {"b_dtype": "int4"}),
        ),
        f"type layout {_SHAPE} StrideC KBatch",
        (_RUNS,),
    ),
    "batched_gemm": Operation(_numbered(*PLAIN), f"type layout {_SHAPE} StrideC {_BATCH}"),
    "gemm_universal_batched": Operation(
        _numbered(PLAIN[2], _FP8_TO_BF16), f"type layout {_SHAPE} StrideC {_BATCH} KBatch", (_RUNS,)
    ),
    "gemm_multiply_multiply": Operation(
        {
            7: _FP8_TO_BF16,
            8: ("int8", {"out_dtype": "bf16"}),
            9: ("int8", {"out_dtype": "fp16", "scale_dtype": "fp16"}),
            10: _FP8_TO_FP16,
        },
        _MULTIPLY,
        (f"KBatch {_RUNS}",),
        scale="rowwise",
    ),
    "gemm_multiply_multiply_weight_preshuffle": Operation(
        _numbered(_FP8_TO_FP16, _FP8_TO_BF16),
        _MULTIPLY,
        (f"KBatch {_RUNS}",),
        scale="rowwise",
        preshuffle=True,
        layouts={0: "rcr"},
    ),
    "gemm_ab_scale": Operation({7: _FP8_TO_BF16}, _BLOCKS, ("KBatch", _RUNS), scale="block"),
    "gemm_blockscale_wp": Operation(
        {7: _FP8_TO_BF16}, _BLOCKS, (_RUNS,), scale="block", preshuffle=True, layouts={1: "rcr"}
    ),
    "gemm_add": Operation(_numbered(*_BY_INT8), _ADD, epilogue="bias"),
    "gemm_add_relu": Operation(_numbered(*_BY_INT8), _ADD, epilogue="bias_relu"),
    "gemm_add_fastgelu": Operation(_numbered(*PLAIN, *_BY_INT8), _ADD, epilogue="bias_gelu"),
}


def read_gemm(operation: Operation, given: Mapping[str, int]) -> ParsedLine:
    choices = {"type": operation.types, "layout": operation.layouts, "scale_block": (0, 1)}
    for name, known in choices.items():
        if name in given and given[name] not in known:
            listed = ", ".join(map(str, known))
            raise InputError(f"the {name} is {given[name]}, but must be one of {listed}")
    dtype, others = operation.types[given["type"]]
    unsupported: dict[str, object] = {x: others[x] for x in others.keys() & {"scale_dtype"}}
    # A D with a stride of 0 is a vector: a bias, or the scales of the columns or of the rows.
    if given.get("StrideD0") or given.get("StrideD1"):
        unsupported["d_tensor"] = "a whole matrix, which a StrideD other than 0 means"
    reading = gemm_reading(
        (given["M"], given["N"], given["K"]),
        operation.layouts[given["layout"]],
        dtype,
        others.get("out_dtype", dtype),
        strides=tuple(given[f"Stride{x}"] if given[f"Stride{x}"] > 0 else None for x in "ABC"),
        batch=given.get("BatchCount", 1),
        epilogue=operation.epilogue,
        scale="128x128x128" if given.get("scale_block") == 0 else operation.scale,
        preshuffle=operation.preshuffle,
        b_dtype=others.get("b_dtype", ""),
        compute_dtype=others.get("compute_dtype", ""),
        unsupported=unsupported,
    )
    steps = [given.get(f"BatchStride{x}", -1) for x in "ABC"]
    reading = with_batch_strides(reading, [None if step < 0 else step for step in steps])
    return replace(reading, split_k=given.get("KBatch"))
