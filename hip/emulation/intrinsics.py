"""Which function in `native/` stands in for which AMD instruction."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

EMULATION = Path(__file__).with_name("native")
SOURCES = ("instructions.cpp", "conversions.cpp", "buffers.cpp", "waves.cpp", "matrix.cpp")


class UnknownInstructionError(Exception):
    """The kernel uses something that only an AMD GPU can run."""


class Binding(NamedTuple):
    function: str
    operands: tuple[int, ...]  # the instruction's operands that it takes
    formats: tuple[int, ...] = ()  # and then these, of the 8-bit floats in the instruction's name


def _first(count: int) -> tuple[int, ...]:
    return tuple(range(count))


_BUFFER, _ELEMENTS = r"raw\.(?:ptr\.)?buffer\.", r"(?:v(?P<lanes>\d+))?[if](?P<bits>\d+)"
_HINTS = r"s\.(?:waitcnt|wait\.\w+cnt|barrier\.signal|setprio)|sched\.(?:group\.)?barrier|iglp\.opt"
_SHAPE = r"(?P<shape>\d+x\d+x\d+)"
_WMMA = r"wmma\.\w+\.16x16x16\."
_FORMATS = ("fp8", "bf8", "fp8uz", "bf8uz")  # in the order of float8.hpp's numbers
_FLOAT8 = r"(?:fp8|bf8)(?:uz)?"
# A function's name may use the pattern's groups, and `bytes`.
_INTRINSICS = {
    r"workitem\.id\.x": Binding("workitem_id_x", ()),
    r"workgroup\.id\.(?P<axis>[xyz])": Binding("workgroup_id_{axis}", ()),
    r"implicitarg\.ptr": Binding("implicit_arguments", ()),
    r"s\.barrier(\.wait)?": Binding("barrier", ()),
    _HINTS: Binding("nothing", ()),
    r"readfirstlane(\.i32)?": Binding("first_lane_i32", (0,)),
    r"readfirstlane\.i64": Binding("first_lane_i64", (0,)),
    r"mbcnt\.(?P<half>lo|hi)\.(?P<wave>32|64)": Binding("count_{half}_{wave}", _first(2)),
    r"ballot\.i64": Binding("active_lanes", ()),
    r"permlane(?P<across>x?)16(\.i32)?": Binding("permute_{across}16", (1, 2, 3)),
    r"(?P<name>fdot2|perm|sdot4)": Binding("{name}", _first(3)),
    rf"exp\.{_ELEMENTS}": Binding("exp_{bytes}", (0,)),
    r"fmed3\.(?P<type>f16|f32)": Binding("median_{type}", _first(3)),
    r"cvt\.pkrtz": Binding("pack_towards_zero", _first(2)),
    rf"cvt\.f32\.{_FLOAT8}": Binding("widen", _first(2)),
    rf"cvt\.pk\.f32\.{_FLOAT8}": Binding("widen_pair", _first(2)),
    rf"cvt\.pk\.{_FLOAT8}\.f32": Binding("narrow_pair", _first(4)),
    rf"cvt\.scalef32\.pk\.f16\.{_FLOAT8}": Binding("widen_scaled", _first(3)),
    rf"cvt\.scalef32\.pk\.{_FLOAT8}\.f16": Binding("narrow_scaled", _first(4)),
    r"sudot4": Binding("sudot4", _first(5)),
    r"make\.buffer\.rsrc\..*": Binding("make_buffer", _first(3)),
    rf"{_BUFFER}load\.{_ELEMENTS}": Binding("buffer_load_{bytes}", _first(3)),
    rf"{_BUFFER}store\.{_ELEMENTS}": Binding("buffer_store_{bytes}", _first(4)),
    rf"{_BUFFER}load\.lds": Binding("buffer_load_to_lds", _first(5)),
    rf"{_BUFFER}atomic\.add\.i32": Binding("buffer_add_i32", _first(4)),
    rf"{_BUFFER}atomic\.fadd\.f32": Binding("buffer_add_f32", _first(4)),
    rf"{_BUFFER}atomic\.fadd\.v2f16": Binding("buffer_add_f16x2", _first(4)),
    rf"{_BUFFER}atomic\.fadd\.v2bf16": Binding("buffer_add_bf16x2", _first(4)),
    r"ds\.read\.tr(?P<width>8|16)\.b64\..*": Binding("read_transposed_{width}", (0,)),
    r"global\.atomic\.fadd\.v2bf16.*": Binding("global_add_bf16x2", _first(2)),
    r"global\.load\.tr\.b128\..*": Binding("load_transposed_16", (0,)),
    r"global\.load\.tr\.b64\..*": Binding("load_transposed_8", (0,)),
    rf"mfma\.\w+\.{_SHAPE}\.?(?P<type>b?f16|f32|i8)(\.1k)?": Binding(
        "mfma_{shape}_{type}", _first(3)
    ),
    rf"mfma\.f32\.{_SHAPE}\.{_FLOAT8}\.{_FLOAT8}": Binding("mfma_{shape}_u8", _first(3)),
    rf"mfma\.blocks\.f32\.{_SHAPE}(?P<type>b?f16)(\.1k)?": Binding(
        "blocks_{shape}_{type}", _first(3)
    ),
    # Its operands 3 and 4 are the formats. These kernels give it fp8 or bf8, and no scales.
    rf"mfma\.scale\.f32\.{_SHAPE}\.f8f6f4\..*": Binding("mfma_{shape}_u8", _first(5)),
    rf"{_WMMA}{_FLOAT8}\.{_FLOAT8}\..*": Binding("wmma_gfx12_u8", _first(3)),
    rf"{_WMMA}(?P<type>b?f16)\.v8f32\.v16\w+": Binding("wmma_gfx11_{type}", _first(3)),
    rf"{_WMMA}(?P<type>b?f16)\.v8f32\.v8\w+": Binding("wmma_gfx12_{type}", _first(3)),
    # CK's int8 is always signed, and never clamped.
    rf"{_WMMA}iu8\.v8i32\.v4i32": Binding("wmma_gfx11_i8", (1, 3, 4)),
    rf"{_WMMA}iu8\.v8i32\.v2i32": Binding("wmma_gfx12_i8", (1, 3, 4)),
    # Not AMD's: `tensor_cores.py` puts these in.
    r"(?P<direction>into|from)\.(?P<name>\w+)": Binding("{direction}_{name}", (0,)),
}
_ASSEMBLY = {
    "v_fmac_f32 $0, $1, $2": Binding("fmac", _first(3)),
    "s_barrier": Binding("barrier", ()),
    "s_waitcnt vmcnt(0) s_waitcnt lgkmcnt(0) s_barrier": Binding("barrier", ()),
    "s_barrier_signal -1 s_barrier_wait -1": Binding("barrier", ()),
    "s_wait_loadcnt_dscnt $0 s_barrier_signal -1 s_barrier_wait -1": Binding("barrier", ()),
    "s_waitcnt vmcnt($0)": Binding("nothing", ()),
    "v_cmpx_le_u32 exec, 1, $4 buffer_store_short $0, $1, $2, 0 offen offset:$3 "
    "s_mov_b64 exec $5": Binding("buffer_store_if", _first(5)),
}


def _matrix_functions(macro: str) -> set[str]:
    """The functions that `matrix.hpp` lists in `macro`."""
    text = (EMULATION / "matrix.hpp").read_text().partition(f"#define {macro}")[2]
    listed = re.findall(r"X\((\w+), (\w+),", text.partition("#define")[0])
    return {f"amd_{name}_{element}" for name, element in listed}


ON_TENSOR_CORES = _matrix_functions("WIDE_INSTRUCTIONS")
_MATRIX_FUNCTIONS = ON_TENSOR_CORES.union(
    *map(_matrix_functions, ("NARROW_INSTRUCTIONS", "FLOAT8_INSTRUCTIONS"))
)


def spelled_out(module: str) -> str:
    """Gives their own names to the instructions whose meaning depends on the GPU or an operand."""
    arch = "".join(re.findall(r'"target-cpu"="(\w+)"', module)[:1])
    wave = 64 if arch.startswith("gfx9") else 32
    module = re.sub(r"(@llvm\.amdgcn\.mbcnt\.\w+)\(", rf"\1.{wave}(", module)
    module = module.replace("@llvm.exp.", "@llvm.amdgcn.exp.")  # which NVPTX cannot lower
    if arch == "gfx942":
        module = re.sub(
            r"@llvm\.amdgcn\.[\w.]+", lambda x: re.sub(_FLOAT8, r"\g<0>uz", x[0]), module
        )
    unshared = r"(@llvm\.amdgcn\.mfma)(\.f32\.4x4x.*, i32 0, i32 0, i32 0\))"
    return re.sub(unshared, r"\1.blocks\2", module)


@cache
def bind_intrinsic(name: str) -> Binding:
    """`name` is what follows `llvm.amdgcn.`."""
    for pattern, (function, operands, _) in _INTRINSICS.items():
        if match := re.fullmatch(pattern, name):
            parts = match.groupdict()
            size = int(parts.get("lanes") or 1) * int(parts.get("bits") or 8) // 8
            function = "amd_" + function.format(bytes=size, **parts)
            if size in (1, 2, 4, 8, 16) and ("shape" not in parts or function in _MATRIX_FUNCTIONS):
                formats = tuple(map(_FORMATS.index, re.findall(_FLOAT8, name)))
                return Binding(function, operands, formats)
    raise UnknownInstructionError(f"llvm.amdgcn.{name} has no stand-in")


def bind_assembly(text: str) -> Binding:
    """`text` is inline assembly as LLVM prints it."""
    words = " ".join(re.sub(r"\\0[9A]", " ", text).split())
    if words not in _ASSEMBLY:
        raise UnknownInstructionError(f"the inline assembly `{words}` has no stand-in")
    function, operands, _ = _ASSEMBLY[words]
    return Binding(f"amd_{function}", operands)
