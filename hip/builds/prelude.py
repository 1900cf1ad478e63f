"""What builds of the pinned CK start with, to be quicker: shortcuts, and a precompiled header."""

import os
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cktune.hip.builds import shortcuts
from cktune.hip.cache import Cache, digest
from cktune.hip.processes import Processes
from cktune.hip.toolchain.clang import CompileError, run_compiler
from cktune.hip.toolchain.find import NATIVE, Toolchain, major_version

_HEADERS = ("prelude.hpp", "fast_calls.hpp", "fast_descriptors.hpp", "fast_sequences.hpp")
SOURCES = (Path(shortcuts.__file__), *(NATIVE / name for name in _HEADERS))
# Older clangs take a host and a device overload in a precompiled header for one function.
FIRST_TO_PRECOMPILE = 21


class Prelude:
    def __init__(
        self, toolchain: Toolchain, cache: Cache, processes: Processes, *, draft: bool
    ) -> None:
        self._toolchain, self._cache, self._processes = toolchain, cache, processes
        self._draft = draft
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
        write = partial(shortcuts.write_headers, self._toolchain.ck, draft=self._draft)
        changed = self._cache.get(f"headers-{digest(SOURCES, str(self._draft))}", write)
        flags = [f"-I{changed}", *flags]
        key = f"prelude-{digest([], self._toolchain.compiler, *flags)}"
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
