import pytest

from cktune.hip.emulation.intrinsics import UnknownInstructionError
from cktune.hip.emulation.retarget import retarget


def module(body):
    return (
        "@first = internal addrspace(3) global [10 x half] undef, align 16\n"
        "@first.1 = internal addrspace(3) global [8 x float] undef, align 16\n"
        "@unused = internal addrspace(3) global [999 x float] undef, align 16\n"
        "@table = private unnamed_addr addrspace(4) constant [2 x i32] [i32 1, i32 2], align 4\n"
        "@member = linkonce_odr protected local_unnamed_addr addrspace(4) externally_initialized "
        "constant i32 2, comdat, align 4\n"
        f"define amdgpu_kernel void @kernel(i32 %0) #0 {{\n  {body}\n  ret void\n}}\n"
    )


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("@llvm.amdgcn.ds.swizzle(i32 %0, i32 1)", "llvm.amdgcn.ds.swizzle"),
        ('asm sideeffect "\\0A v_mov_b32 $0, $1", "=v,v"(i32 %0)', "v_mov_b32"),
    ],
)
def test_an_instruction_with_no_stand_in_is_refused_by_name(call, name):
    with pytest.raises(UnknownInstructionError, match=name):
        retarget(module(f"%2 = tail call i32 {call} #1"), "kernel", nvptx=False)


@pytest.mark.parametrize(
    ("arch", "formats"), [("gfx942", "i32 3, i32 2"), ("gfx950", "i32 1, i32 0")]
)
def test_an_8_bit_instruction_is_told_the_formats_of_its_name_and_its_gpu(arch, formats):
    operands = "i64 1, i64 2, <4 x float> zeroinitializer"
    call = f"@llvm.amdgcn.mfma.f32.16x16x32.bf8.fp8({operands}, i32 0, i32 0, i32 0)"
    text = module(f"%2 = call <4 x float> {call}") + f'attributes #0 = {{ "target-cpu"="{arch}" }}'
    assert f"({operands}, {formats})" in retarget(text, "kernel", nvptx=False).ir


def test_lds_arrays_lie_end_to_end_and_alignment_is_not_overstated():
    loads = "%2 = load half, ptr addrspace(3) @first, align 2\n  "
    loads += "%3 = load <8 x float>, ptr addrspace(3) @first.1, align 32, !tbaa !7"
    code = retarget(module(loads), "kernel", nvptx=True)
    assert code.lds_bytes == 32 + 32
    assert "@cktune_lds, i32 32), align 16\n" in code.ir


@pytest.mark.parametrize(
    ("name", "value"), [("@table", "[2 x i32] [i32 1, i32 2]"), ("@member", "i32 2")]
)
def test_a_constant_comes_along_only_if_the_kernel_reads_it(name, value):
    code = retarget(module(f"%2 = load i32, ptr addrspace(4) {name}"), "kernel", nvptx=False)
    assert f"{name} = private constant {value}, align 4" in code.ir
    assert name not in retarget(module(""), "kernel", nvptx=False).ir


@pytest.mark.parametrize(
    ("size", "ptx", "is_moved"), [(4096, 70, 0), (5000, 81, 0), (40000, 81, 1)]
)
def test_arguments_that_nvidia_has_no_room_for_move_to_constant_memory(size, ptx, is_moved):
    table = f"ptr addrspace(4) byref([{size} x i8]) align 8 %1"
    text = module("%10 = load i32, ptr addrspace(4) %1, align 4").replace("%0)", f"%0, {table})")
    code = retarget(text, "kernel", nvptx=True, argument_bytes=size)
    assert f"--cuda-feature=+ptx{ptx}" in code.nvidia_flags
    assert ("byval" not in code.ir, "%10 = load i32, ptr %1" not in code.ir) == (is_moved, is_moved)
    assert ("global i32 1\n" in code.ir) == is_moved
