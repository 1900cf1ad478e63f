"""What CK's library, examples and tools call things, for text that is cut out of its file."""

from cktune.solver.model.cpp_names import PADDINGS

# Each type's size, and its other names.
_TYPES = {
    "half_t": (2, "F16 FP16 fp16 fp16_t _Float16 half __half"),
    "bhalf_t": (2, "BF16 bf16 bf16_t"),
    "float": (4, "F32 FP32 fp32"),
    "double": (8, "F64 FP64 fp64"),
    "tf32_t": (4, "TF32 tf32"),
    "int8_t": (1, "I8 s8"),
    "int32_t": (4, "I32 s32 int index_t"),
    "f8_t": (1, "F8 FP8 fp8 fp8_t"),
    "bf8_t": (1, "BF8 bf8"),
    "pk_i4_t": (1, "I4"),
    "int4_t": (1, ""),
    "uint8_t": (1, ""),
}
SIZES = {name: size for name, (size, _) in _TYPES.items()}
_SPECIALIZATIONS = {
    "Default": "Default",
    "1x1P0": "Filter1x1Pad0",
    "1x1S1P0": "Filter1x1Stride1Pad0",
    "Filter1x1Stride1Pad0": "Filter1x1Stride1Pad0",
    "OddC": "OddC",
    "3x3": "Filter3x3",
}
ALIASES = {
    **{other: name for name, (_, others) in _TYPES.items() for other in others.split()},
    **{f"Gemm{name}": name for name in PADDINGS},
    **{
        f"Conv{direction}{short}": name
        for direction in ("Fwd", "BwdData", "BwdWeight")
        for short, name in _SPECIALIZATIONS.items()
    },
    "signed char": "int8_t",
    "Row": "RowMajor",
    "Col": "ColumnMajor",
    "GK": "G_K",
    "Sequence": "S",
    "Seq": "S",
}


def tuple_members(name: str) -> list[str] | None:
    """Of an alias such as `F16_F16_Tuple` or `Empty_Tuple`."""
    if name in ("Empty_Tuple", "EmptyTuple"):
        return []
    *members, last = name.split("_")
    is_tuple = members and last == "Tuple" and all(each in ALIASES for each in members)
    return [ALIASES[each] for each in members] if is_tuple else None
