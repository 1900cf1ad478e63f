"""One kernel of a build's optimised amdgcn IR, rewritten for the host or for NVPTX.

It works on the text of the IR, so that it needs no LLVM tool but clang.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from cktune.hip.emulation.intrinsics import (
    ON_TENSOR_CORES,
    SOURCES,
    UnknownInstructionError,
    bind_assembly,
    bind_intrinsic,
    spelled_out,
)
from cktune.hip.emulation.tensor_cores import keep_on_tensor_cores

_SYMBOL = r'@(?:[\w.$]+|"[^"]*")'
_FUNCTION = re.compile(rf"^define ([^@\n]*)({_SYMBOL})\((.*)\)[^()\n]*\{{\n((?s:.*?))^\}}$", re.M)
_TYPE = re.compile(
    r"<\d+ x \w+>|ptr(?: addrspace\(\d+\))?|\b(?:i\d+|half|bfloat|float|double|void)\b"
)
_LDS = re.compile(rf"^({_SYMBOL}) = .*addrspace\(3\) global \[(\d+) x (\w+)\].*$", re.M)
_CONSTANT = re.compile(rf"^({_SYMBOL}) = [\w ]*?(addrspace\(\d\) )?\w* ?(constant .*)$", re.M)
_BYTES = {"i8": 1, "i16": 2, "half": 2, "bfloat": 2, "i32": 4, "float": 4, "i64": 8, "double": 8}
_LDS_ALIGNMENT = 16
_FLOAT8_BY_FP16 = re.compile(r"f8_[a-z]+_tE+(NS\w{1,3}_IJ)?DF16_")  # in a mangled name
_MOST_ARGUMENT_BYTES = {70: 4096, 81: 32764}  # by the version of PTX
# On amdgcn the low half of a flat address in LDS is its offset there. CK's direct loads rely on it.
_LDS_AT = """define internal ptr addrspace(3) @cktune_lds_at(i32 %low) alwaysinline {
%flat = addrspacecast ptr addrspace(3) @cktune_lds to ptr
%base = ptrtoint ptr %flat to i32
%offset = sub i32 %low, %base
%at = getelementptr i8, ptr addrspace(3) @cktune_lds, i32 %offset
ret ptr addrspace(3) %at
}
"""


@dataclass(frozen=True)
class Retargeted:
    ir: str
    lds_bytes: int
    sources: tuple[str, ...]  # of the stand-ins, in `native/`
    nvidia_flags: tuple[str, ...]


class _Function(NamedTuple):
    head: str
    parameters: str
    body: str


def retarget(module: str, kernel: str, *, nvptx: bool, argument_bytes: int = 0) -> Retargeted:
    """The result defines `cktune_kernel`, and on the host `cktune_entry(void **arguments)`."""

    def adapted(body: str) -> str:
        return keep_on_tensor_cores(_drop_annotations(body)) if nvptx else body

    module = spelled_out(module)
    functions = {m[2]: _Function(m[1], m[3], m[4]) for m in _FUNCTION.finditer(module)}
    entry = functions.pop(f"@{kernel}")
    parameters = _split(entry.parameters)
    body, large = entry.body, ""
    if nvptx and argument_bytes > _MOST_ARGUMENT_BYTES[81]:
        parameters, body, large = _move_first_struct(parameters, body)
    signature = ", ".join(_parameter(parameter, nvptx) for parameter in parameters)
    code = f"define {'ptx_kernel' if nvptx else 'internal'} void @cktune_kernel({signature}) {{\n"
    code += adapted(body) + "}\n"
    while called := [name for name in functions if f"{name}(" in code]:
        for name in called:  # whatever clang chose not to inline
            head, callee_parameters, body = functions.pop(name)
            head = re.sub(
                r"\b(internal|linkonce_odr|weak_odr|hidden|protected|dso_local) ", "", head
            )
            code += f"define internal {head}{name}({callee_parameters}) {{\n{adapted(body)}}}\n"

    code, lds_bytes = _place_lds(code, module)
    code = _bind_instructions(_drop_annotations(code))
    declarations = [
        _drop_annotations(line)
        for line in re.findall(r"^declare .*$", module, re.M)
        if f"{re.findall(_SYMBOL, line)[0]}(" in code
    ]
    constants = _CONSTANT.findall(module.replace(", comdat, ", ", "))
    declarations += [f"{x} = private {space}{value}" for x, space, value in constants if x in code]
    types = re.findall(r"^%.* = type .*$", module, re.M)
    space = "addrspace(3) " if nvptx else ""
    ir = "\n".join([*types, *declarations, code])
    ir = _merge_address_spaces(
        _relax_alignment(ir, _alignment(kernel, nvptx)), "45" if nvptx else "1345"
    )
    ir += f"@cktune_lds = external {space}global [0 x i8], align {_LDS_ALIGNMENT}\n"
    if nvptx:
        ir = ir.replace("@cktune_large", "addrspacecast (ptr addrspace(4) @cktune_large to ptr)")
        ir += "@cktune_implicit = addrspace(4) externally_initialized global [256 x i8] "
        ir += "zeroinitializer, align 8\n" + large
    else:
        ir += _host_entry(parameters)
    # PTX runs on every later GPU, so the oldest that serves is the best.
    version = 70 if argument_bytes <= _MOST_ARGUMENT_BYTES[70] else 81
    uses_cores = nvptx and any(f"@{name}(" in ir for name in ON_TENSOR_CORES)
    flags = [f"-march=sm_{80 if uses_cores else 70}", f"--cuda-feature=+ptx{version}"]
    if " = alloca " in entry.body:  # LLVM 19 joins 16 bytes of a stack into one misaligned load
        flags += ["-mllvm", "-vectorize-slp=false"]
    return Retargeted(ir, lds_bytes, (*SOURCES, *["tensor_cores.cpp"] * uses_cores), tuple(flags))


def _split(operands: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    parts, depth = [""], 0
    for piece in re.findall(r'"[^"]*"|[^"([{<)\]}>,]+|.', operands):
        depth += (piece[0] in "([{<") - (piece[0] in ")]}>")
        if piece == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts if part.strip()]


def _type_of(operand: str) -> str:
    match = _TYPE.search(operand)
    if match is None:
        raise UnknownInstructionError(f"cannot pass `{operand[:80]}`")
    return match[0]


def _parameter(parameter: str, nvptx: bool) -> str:
    """A struct that amdgcn reads in place is copied in on NVPTX, and pointed to on the host."""
    name = parameter.split()[-1]
    struct = re.search(r"byref(\(.*\)) (align \d+)", parameter)
    if struct and nvptx:
        return f"ptr byval{struct[1]} {struct[2]} {name}"
    return f"{_type_of(parameter)} {name}"


def _move_first_struct(parameters: list[str], body: str) -> tuple[list[str], str, str]:
    """To constant memory, which the HIP shim fills. CK passes its tables of GEMMs first. Gives the
    new parameters and body, and the globals."""
    index = next(i for i, parameter in enumerate(parameters) if "byref(" in parameter)
    name, (kind,) = parameters[index].split()[-1], re.findall(r"byref\((.*)\)", parameters[index])
    body = re.sub(rf"{name}\b", "@cktune_large", body)
    constant = "addrspace(4) externally_initialized global"
    large = f"@cktune_large = {constant} {kind} zeroinitializer, align 16\n"
    large += f"@cktune_large_index = {constant} i32 {index}\n"
    return [*parameters[:index], f"i32 {name}", *parameters[index + 1 :]], body, large


def _host_entry(parameters: list[str]) -> str:
    lines, operands = [], []
    for i, parameter in enumerate(parameters):
        kind = "ptr" if parameter.startswith("ptr") else _type_of(parameter)
        lines.append(f"%slot{i} = getelementptr ptr, ptr %arguments, i32 {i}")
        lines.append(f"%at{i} = load ptr, ptr %slot{i}")
        if "byref(" in parameter:
            operands.append(f"ptr %at{i}")
        else:
            lines.append(f"%value{i} = load {kind}, ptr %at{i}")
            operands.append(f"{kind} %value{i}")
    lines += [f"call void @cktune_kernel({', '.join(operands)})", "ret void"]
    return "define void @cktune_entry(ptr %arguments) {\n" + "\n".join(lines) + "\n}\n"


def _place_lds(code: str, module: str) -> tuple[str, int]:
    """Lay the kernel's LDS arrays end to end in `cktune_lds`."""
    end = 0
    for name, count, kind in _LDS.findall(module):
        use = re.compile(re.escape(name) + r"(?![\w.$])")
        code, uses = use.subn(f"getelementptr (i8, ptr addrspace(3) @cktune_lds, i32 {end})", code)
        if uses:
            end += -(-int(count) * _BYTES[kind] // _LDS_ALIGNMENT) * _LDS_ALIGNMENT
    cast = r"inttoptr (i32 %\w+) to (ptr addrspace\(3\))"
    code, casts = re.subn(cast, r"call \2 @cktune_lds_at(\1)", code)
    return code + _LDS_AT * bool(casts), end


def _drop_annotations(code: str) -> str:
    """Metadata and attributes speak of amdgcn. Fences go too: every barrier here is one."""
    dropped = r"  fence syncscope|.*@llvm\.experimental\.noalias"
    code = re.sub(rf"^({dropped}).*\n", "", code, flags=re.M)
    code = re.sub(r', ![\w.]+ !\d+| #\d+| syncscope\("[^"]*"\)', "", code)
    # A buffer resource becomes its four words, which take no pointer attributes.
    attributes = r"(?: (?:readonly|readnone|writeonly|nocapture|noundef|captures\(none\)))*"
    return re.sub(rf"ptr addrspace\(8\){attributes}", "<4 x i32>", code)


def _bind_instructions(code: str) -> str:
    """Turn each intrinsic and piece of inline assembly into a call of its stand-in."""
    wrappers: dict[str, str] = {}
    stand_ins: set[tuple[str, int]] = set()

    def call(match: re.Match[str]) -> str:
        result, intrinsic, assembly, operands = match.groups()
        binding = bind_intrinsic(intrinsic) if intrinsic else bind_assembly(assembly)
        result = _type_of(result)
        kept = list(map(_split(operands).__getitem__, binding.operands))
        kept += [f"i32 {number}" for number in binding.formats]
        kinds = [_type_of(operand) for operand in kept]
        name = "@" + re.sub(r"\W+", "_", " ".join([binding.function, result, *kinds]))
        if name not in wrappers:
            wrappers[name] = _wrapper(name, binding.function, result, kinds)
            stand_ins.add((binding.function, len(kinds) + (result != "void")))
        return f"call {result} {name}({', '.join(kept)})"

    callee = r'(?:@llvm\.amdgcn\.([\w.]+)|asm (?:sideeffect )?"([^"]*)", "[^"]*")'
    code = re.sub(rf"(?:tail )?call ([^@\"\n]*?) {callee}\((.*)\)$", call, code, flags=re.M)
    declarations = [f"declare void @{f}({', '.join(['ptr'] * n)})\n" for f, n in sorted(stand_ins)]
    return code + "".join([*wrappers.values(), *declarations])


def _wrapper(name: str, function: str, result: str, kinds: list[str]) -> str:
    """Passes the operands, and the place for the result, by pointer."""
    lines = [
        f"%p{i} = alloca {kind}\nstore {kind} %v{i}, ptr %p{i}" for i, kind in enumerate(kinds)
    ]
    pointers = [f"ptr %p{i}" for i in range(len(kinds))]
    if result == "void":
        lines += [f"call void @{function}({', '.join(pointers)})", "ret void"]
    else:
        lines += [
            f"%out = alloca {result}",
            f"call void @{function}({', '.join(['ptr %out', *pointers])})",
            f"%result = load {result}, ptr %out\nret {result} %result",
        ]
    parameters = ", ".join(f"{kind} %v{i}" for i, kind in enumerate(kinds))
    head = f"define internal {result} {name}({parameters}) alwaysinline convergent {{"
    return "\n".join([head, *lines, "}\n"])


def _alignment(kernel: str, nvptx: bool) -> int:
    """The XDL backward-weight kernel pads its LDS by 4 elements. In a V3 GEMM, an fp16 B starts
    wherever an 8-bit A ends."""
    if not nvptx:
        return 1
    if "xdlops_bwd_weight" in kernel:
        return 4 if "f8_" in kernel else 8
    return 2 if _FLOAT8_BY_FP16.search(kernel) else _LDS_ALIGNMENT


def _relax_alignment(ir: str, most: int) -> str:
    """CK claims more alignment than its LDS arrays have, which an AMD GPU does not mind."""
    access = re.compile(r"^(.*\b(?:load|store) .*, align )(\d+)$", re.M)
    return access.sub(lambda match: f"{match[1]}{min(int(match[2]), most)}", ir)


def _merge_address_spaces(ir: str, spaces: str) -> str:
    ir = re.sub(rf",? addrspace\([{spaces}]\)", "", ir)
    return re.sub(r"addrspacecast(?= \(?ptr (?!addrspace).* to ptr(?! addrspace))", "bitcast", ir)
