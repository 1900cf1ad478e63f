"""What CK's host code asks of the GPU for one problem, as data. `replay` repeats it on any tensors,
with no compiler and none of that host code."""

import ctypes
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cktune.hip.run.hip_api import Program, RunError, Session
from cktune.solver import Problem

TENSORS = ("a", "b", "d", "e", "workspace")
WORD = 8
# CK makes its call twice, on tensors that are said to lie at these addresses. They differ in every
# byte, so that a number beside what is left of an address in a struct's padding is no address.
_BASES, _SPAN = (0x1111_1011_1111_1100, 0x2222_2022_2222_2280), 2**40


@dataclass(frozen=True)
class Address:
    """The word at `index` of a step's data is `offset` bytes into one of `TENSORS`."""

    index: int
    tensor: int
    offset: int


@dataclass(frozen=True)
class Fill:
    """A memset. `data` holds where it starts."""

    data: bytes
    addresses: tuple[Address, ...]
    byte: int
    size: int


@dataclass(frozen=True)
class Launch:
    """`data` holds the kernel's arguments, which start at `offsets`."""

    data: bytes
    addresses: tuple[Address, ...]
    offsets: tuple[int, ...]
    name: str
    grid: tuple[int, int, int]
    threads: int
    code: str = ""  # the digest of the code object, of the PTX or of the host's library
    lds_bytes: int = 0  # of a lowered kernel
    is_persistent: bool = False  # its grid is then as many blocks as the GPU holds


Step = Fill | Launch
Layouts = Mapping[str, tuple[tuple[int, int], ...]]  # each kernel's `KernelFacts.arguments`


def code_digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()[:24]


def record(
    session: Session, program: Program, problem: Problem, layouts: Layouts
) -> tuple[Step, ...]:
    """A task for a child process that has the HIP shim."""
    first, second = (_steps(session, program, problem, layouts, base) for base in _BASES)
    steps = tuple(
        replace(one, addresses=_addresses(one.data, other.data))
        for one, other in zip(first, second, strict=True)
    )
    if not all(step.addresses for step in steps):
        raise RunError("CK's call has a step that names none of its tensors")
    return steps


def _steps(
    session: Session, program: Program, problem: Problem, layouts: Layouts, base: int
) -> list[Step]:
    steps: list[Step] = []

    def on_launch(name: bytes, grid: Any, threads: int, arguments: Any) -> None:
        data, layout = b"", layouts[name.decode()]
        for i, (offset, size) in enumerate(layout):
            data = data.ljust(offset, b"\0") + ctypes.string_at(arguments[i], size)
        data += bytes(-len(data) % WORD)
        offsets = tuple(offset for offset, _ in layout)
        steps.append(Launch(data, (), offsets, name.decode(), (grid[0], grid[1], grid[2]), threads))

    def on_fill(start: int, byte: int, size: int) -> None:
        steps.append(Fill(start.to_bytes(WORD, "little"), (), byte, size))

    tensors = {name: base + i * _SPAN for i, name in enumerate(TENSORS)}
    session.intercept(program, problem, tensors, on_launch, on_fill)
    return steps


def _addresses(one: bytes, other: bytes) -> tuple[Address, ...]:
    words = zip(memoryview(one).cast("Q"), memoryview(other).cast("Q"), strict=True)
    return tuple(
        Address(index, *divmod(first - _BASES[0], _SPAN))
        for index, (first, second) in enumerate(words)
        if 0 <= first - _BASES[0] == second - _BASES[1] < len(TENSORS) * _SPAN
    )
