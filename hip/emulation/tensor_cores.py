"""Keeps the sums of matrix instructions in the tensor cores' arrangement of lanes.

They pass from one instruction to the next, and through phi nodes, as they are. A conversion goes in
wherever other code reads them, or gives them a value. See `native/tensor_cores.cpp`.

A conversion needs every lane of the wave, and the code that reads a sum may be in a branch that
only some lanes take. So a finished sum is converted in the block that computes it.
"""

import re
from itertools import count

from cktune.hip.emulation.intrinsics import ON_TENSOR_CORES, bind_intrinsic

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
    phis = _phis(body)
    kept = _reached({call["result"] for call in calls}, phis)

    def convert(direction: str, value: str, lines: list[str], place: int) -> str:
        name, callee = f"%converted.{next(numbers)}", function.replace("amd_", f"{direction}.")
        lines.insert(place, f"  {name} = call {kind} @llvm.amdgcn.{callee}({kind} {value})")
        return name

    def needs_converting(value: str) -> bool:
        return value not in kept and value not in _UNIFORM

    blocks: dict[str, list[str]] = {}
    unfinished = _carried(calls, phis, kept)
    homes: dict[str, list[str]] = {}  # the block of each finished sum
    finished: dict[str, str] = {}  # its conversion there

    def converted(value: str, lines: list[str], read: dict[str, str]) -> str:
        home = homes.get(value, lines)
        known = finished if value in homes else read
        if value not in known:
            known[value] = convert("from", value, home, len(lines) if home is lines else _end(home))
        return known[value]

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
                        new = converted(value, lines, read)
                        line = re.sub(rf"{re.escape(value)}(?![\w.])", new, line)
            if (result := line.partition("=")[0].strip()) in kept and result not in unfinished:
                homes[result] = lines
            lines.append(line)

    for lines in blocks.values():
        for place, line in enumerate(lines):
            if (phi := _PHI.match(line)) and phi[1] in kept:
                for value, origin in dict.fromkeys(_INCOMING.findall(line)):
                    if needs_converting(value):
                        before = blocks.get(origin) or blocks[""]
                        new = convert("into", value, before, _end(before))
                        line = line.replace(f"[ {value}, {origin} ]", f"[ {new}, {origin} ]")
                lines[place] = line
    return "\n\n".join("\n".join(lines) for lines in blocks.values()) + "\n"


def _phis(body: str) -> dict[str, set[str]]:
    """The values that each phi node takes."""
    return {
        phi[1]: {value for value, _ in _INCOMING.findall(line)}
        for line in body.splitlines()
        if (phi := _PHI.match(line))
    }


def _reached(values: set[str], takers: dict[str, set[str]]) -> set[str]:
    """`values`, and every one of `takers` that they flow into."""
    while more := {name for name, taken in takers.items() if taken & values} - values:
        values = values | more
    return values


def _carried(calls: list[re.Match[str]], phis: dict[str, set[str]], kept: set[str]) -> set[str]:
    """The sums that go round a loop, where a conversion would run in every step."""
    takers = {call["result"]: {call["sums"]} for call in calls}
    takers |= {name: taken for name, taken in phis.items() if name in kept}
    carried = set(takers)
    # Peeling off what has no source or no taker among the rest leaves the cycles.
    while True:
        taken = set().union(*(takers[name] for name in carried))
        inner = {name for name in carried & taken if takers[name] & carried}
        if inner == carried:
            return carried
        carried = inner


def _end(lines: list[str]) -> int:
    """The place of a block's branch."""
    return next(i for i, line in enumerate(lines) if line.lstrip().startswith(("br ", "switch ")))
