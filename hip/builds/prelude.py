"""What builds of the pinned CK start with, to be quicker: shortcuts, and a precompiled header."""

import os
import re
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cktune.hip.cache import Cache, digest
from cktune.hip.processes import Processes
from cktune.hip.toolchain.clang import CompileError, run_compiler
from cktune.hip.toolchain.find import NATIVE, Toolchain, major_version

HEADERS = ("prelude.hpp", "fast_descriptors.hpp", "fast_sequences.hpp")
# Older clangs take a host and a device overload in a precompiled header for one function.
FIRST_TO_PRECOMPILE = 21
# By file and by declaration, the new body. `{}` stands for CK's own.
_BODIES = {
    "ck/tensor_description/tensor_descriptor.hpp": {
        "GetNumOfHiddenDimension()": "CKTUNE_COUNT_DIMENSIONS",
        "GetTransformAndItsUpperDimension(Number<IDim>)": "CKTUNE_FIND_DIMENSION",
        "CalculateOffset(const Idx& idx) const": "CKTUNE_CONSTANT_OFFSET {}",
    },
    "ck/tensor_description/tensor_space_filling_curve.hpp": {
        "GetIndex(Number<AccessIdx1d>)": "CKTUNE_CURVE_INDEX",
    },
}


class Prelude:
    def __init__(self, toolchain: Toolchain, cache: Cache, processes: Processes) -> None:
        self._toolchain, self._cache, self._processes = toolchain, cache, processes
        self._locks: dict[object, threading.Lock] = {}
        self._ready: dict[object, list[str]] = {}

    def added_to(self, flags: Sequence[str]) -> list[str]:
        """`flags` are those of one side of a HIP compile."""
        key = tuple(flags)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._ready:
                self._ready[key] = self._prepare(flags)
        return self._ready[key]

    def _prepare(self, flags: Sequence[str]) -> list[str]:
        changed = self._cache.get(f"bodies-{digest([], str(_BODIES))}", self._change_bodies)
        flags = [f"-I{changed}", *flags]
        headers = [NATIVE / name for name in HEADERS]
        key = f"prelude-{digest(headers, self._toolchain.compiler, *flags)}"
        # The second try is for one whose headers have been written since, which clang refuses.
        for _ in range(2 if major_version(self._toolchain.clang) >= FIRST_TO_PRECOMPILE else 0):
            try:
                folder = self._cache.get(key, partial(self._precompile, flags))
                including = [*flags, "-Xclang", "-include-pch", "-Xclang", f"{folder}/prelude.pch"]
                check = ["-Xclang", "-fmodules-validate-system-headers", "-fsyntax-only"]
                self._run([*including, *check, os.devnull], changed)
                return including
            except CompileError:
                self._cache.forget(key)
        return [*flags, "-include", "fast_descriptors.hpp"]

    def _precompile(self, flags: Sequence[str], folder: Path) -> None:
        emit = ["-S", "-Xclang", "-emit-pch", "-Xclang", "-fpch-instantiate-templates"]
        self._run([*flags, *emit, str(NATIVE / "prelude.hpp"), "-oprelude.pch"], folder)

    def _run(self, arguments: list[str], folder: Path) -> None:
        run_compiler(self._processes, [self._toolchain.clang, *arguments], folder)

    def _change_bodies(self, folder: Path) -> None:
        for name, bodies in _BODIES.items():
            text = (self._toolchain.ck / "include" / name).read_text(encoding="utf-8")
            for declaration, body in bodies.items():
                definition = rf"( {re.escape(declaration)}\n    {{\n)(.*?)(\n    }})"
                text, found = re.subn(
                    definition, r"\1" + body.format(r"\2") + r"\3", text, flags=re.S
                )
                assert found == 1, declaration
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
