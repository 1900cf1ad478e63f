"""Keeps the sums of matrix instructions in the tensor cores' arrangement of lanes.

They pass from one instruction to the next, and through phi nodes, as they are. A conversion goes in
wherever other code reads them, or gives them a value. See `native/tensor_cores.cpp`.
"""

import re
from itertools import count

from cktune.hip.instructions import ON_TENSOR_CORES, bind_intrinsic

_VALUE = r"%[\w.]+"
_MATRIX = re.compile(
    rf"\s*(?P<result>{_VALUE}) = .*?(?P<type><\d+ x \w+>) "
    r"@llvm\.amdgcn\.(?P<name>(?:mfma|wmma)[\w.]+)\(.*(?P=type) (?:noundef )?"
    r"(?P<sums>[%\w.]+|<[^>]*>|splat \([^)]*\))(?:, i\d+ \w+)*\)"
)
_PHI = re.compile(rf"\s*({_VALUE}) = phi ")
_INCOMING = re.compile(rf"\[ (.*?), ({_VALUE}) \]")
_UNIFORM = ("zeroinitializer", "undef", "poison")  # the same in any arrangement


def keep_on_tensor_cores(body: str) -> str:
    """`body` is a function's, without metadata. CK gives it one kind of matrix instruction."""
    calls = [match for line in body.splitlines() if (match := _MATRIX.fullmatch(line))]
    function = bind_intrinsic(calls[0]["name"]).function if calls else ""
    if function not in ON_TENSOR_CORES:
        return body
    kind, numbers = calls[0]["type"], count()
    kept = _through_phis({call["result"] for call in calls}, body)

    def convert(direction: str, value: str, lines: list[str], place: int) -> str:
        name, callee = f"%converted.{next(numbers)}", function.replace("amd_", f"{direction}.")
        lines.insert(place, f"  {name} = call {kind} @llvm.amdgcn.{callee}({kind} {value})")
        return name

    def needs_converting(value: str) -> bool:
        return value not in kept and value not in _UNIFORM

    blocks: dict[str, list[str]] = {}
    for block in re.split(r"\n\n", body):
        label = re.match(r"([\w.]+):", block)
        lines = blocks[f"%{label[1]}" if label else ""] = []
        read: dict[str, str] = {}
        for line in block.splitlines():
            if call := _MATRIX.fullmatch(line):
                if needs_converting(call["sums"]):
                    sums = convert("into", call["sums"], lines, len(lines))
                    line = line[: call.start("sums")] + sums + line[call.end("sums") :]
            elif not _PHI.match(line):
                for value in re.findall(_VALUE, line):
                    if value in kept:
                        read[value] = read.get(value) or convert("from", value, lines, len(lines))
                        line = re.sub(rf"{re.escape(value)}(?![\w.])", read[value], line)
            lines.append(line)

    for lines in blocks.values():
        for place, line in enumerate(lines):
            if (phi := _PHI.match(line)) and phi[1] in kept:
                for value, origin in dict.fromkeys(_INCOMING.findall(line)):
                    if needs_converting(value):
                        before = blocks.get(origin) or blocks[""]
                        last = next(i for i, each in enumerate(before) if _ends_block(each))
                        new = convert("into", value, before, last)
                        line = line.replace(f"[ {value}, {origin} ]", f"[ {new}, {origin} ]")
                lines[place] = line
    return "\n\n".join("\n".join(lines) for lines in blocks.values()) + "\n"


def _through_phis(values: set[str], body: str) -> set[str]:
    """`values`, and every phi node that one of them reaches."""
    phis = {
        phi[1]: {value for value, _ in _INCOMING.findall(line)}
        for line in body.splitlines()
        if (phi := _PHI.match(line))
    }
    while more := {name for name, taken in phis.items() if taken & values} - values:
        values |= more
    return values


def _ends_block(line: str) -> bool:
    return line.lstrip().startswith(("br ", "switch "))
