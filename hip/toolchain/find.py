"""Finding a compiler, HIP and CK: the machine's own where they serve, and otherwise pinned ones."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from cktune.codegen.flags import ck_options, compile_flags
from cktune.hip.cache import Cache, digest
from cktune.hip.processes import Processes
from cktune.hip.results import SetupError
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain import download
from cktune.hip.toolchain.clang import CompileError, run_compiler
from cktune.hip.toolchain.download import Package
from cktune.hip.toolchain.rocm import find_rocms, hip_version
from cktune.solver import Target, find_target

log = logging.getLogger(__name__)

NATIVE = Path(__file__).parents[1] / "native"
PINNED_CK = "4fbfe2a1b5a49d324b3cc718"  # the digest of the pinned CK's include/ck
_PINNED_TILE = "7a01ab4ae90f2f3336e695c1"  # and of its include/ck_tile
_USUAL_CLANGS = ("clang++-21", "clang++-20", "clang++-19", "clang++")
_USUAL_VERSIONS = range(19, 22)  # those known to compile CK with the pinned HIP headers


@dataclass(frozen=True)
class Toolchain:
    """Where each part is, or will be once those in `missing` are set up."""

    cache: Path
    clang: Path
    ck: Path
    hip: Path  # holds include/hip
    device_libraries: Path | None  # None where they come with the compiler
    missing: tuple[Package, ...]
    needs_probe: bool = False  # it has a part that is not known to compile CK

    def set_up(self) -> "Toolchain":
        for part in self.missing:
            part.install(self.cache)
        return replace(self, missing=())

    @cached_property
    def hip_version(self) -> str:
        return hip_version(self.hip)

    @cached_property
    def compiler(self) -> str:
        version = _ask(self.clang, "--version").stdout.splitlines()[0]
        # A download address says nothing; the revision after it does.
        return f"{re.sub(r'[a-z]+://[^ ]+ ', '', version)}, HIP {self.hip_version}"

    @cached_property
    def ck_digest(self) -> str:
        """The digest of include/ck, followed by include/ck_tile's where that is not the pinned
        one."""
        classic, tile = (
            digest(sorted(p for p in (self.ck / "include" / name).rglob("*") if p.is_file()))
            for name in ("ck", "ck_tile")
        )
        return classic if tile == _PINNED_TILE else f"{classic}+{tile}"

    @property
    def hip_include_flag(self) -> str:
        """As a system folder, /usr/include would come before the C++ library's, and break it."""
        return f"{'-idirafter' if self.hip == Path('/usr') else '-isystem'}{self.hip}/include"

    @property
    def search_flags(self) -> list[str]:
        """Where clang finds HIP and CK."""
        flags = [f"--rocm-path={self.hip}", f"--hip-version={self.hip_version}"]
        if self.device_libraries:
            flags.append(f"--rocm-device-lib-path={self.device_libraries}")
        return [*flags, f"-I{self.ck}/include", f"-I{NATIVE}", self.hip_include_flag]

    def knows(self, target: Target) -> bool:
        return not _flaw(self.clang, target, nvptx=False)

    def ck_flags(self, ops: Collection[str]) -> list[str]:
        """The options of CK's own build that this compiler takes."""
        taken = (option for option in ck_options(ops) if _takes(self.clang, option))
        return [flag for option in taken for flag in option]


def set_up_toolchain(
    settings: BuildSettings,
    target: Target | None,
    processes: Processes,
    *,
    nvptx: bool = False,
    may_download: bool = True,
) -> Toolchain:
    """The first toolchain that compiles CK, or that lacks packages which may not be downloaded."""
    reason = ""
    for candidate in find_toolchains(settings, target, nvptx=nvptx):
        if reason:
            log.warning("Not using %s", reason)
        if candidate.missing and not may_download:
            return candidate
        toolchain = candidate.set_up()
        try:
            if toolchain.needs_probe:
                _probe(toolchain, target or find_target("gfx1030"), processes)
            return toolchain
        except CompileError as error:
            reason = f"{toolchain.clang} with the HIP headers of {toolchain.hip}: {error}"
    raise SetupError(
        f"CK does not compile on {reason}\nUnset CKTUNE_CLANG to let cktune set up a compiler."
    )


def _probe(toolchain: Toolchain, target: Target, processes: Processes) -> None:
    command = [str(toolchain.clang), *compile_flags(target, []), *toolchain.search_flags, "-w"]
    command += ["--cuda-device-only", "-emit-llvm", "-c", str(NATIVE / "probe.hip"), "-oprobe.bc"]
    key = f"probe-{digest([], toolchain.compiler, toolchain.ck_digest, *command)}"
    Cache(toolchain.cache).get(key, lambda folder: run_compiler(processes, command, folder))


def find_toolchains(
    settings: BuildSettings, target: Target | None = None, *, nvptx: bool = False
) -> Iterator[Toolchain]:
    """The preferred one first: all of ROCm's parts, its headers alone, and then none of it.

    It looks, and downloads nothing. The compiler must know `target`, and NVPTX if asked.
    """
    if sys.platform != "linux":
        raise SetupError("building kernels needs Linux; `solve` and `check` work anywhere")
    if settings.ck and not (settings.ck / "include/ck/ck.hpp").exists():
        raise SetupError(f"CKTUNE_CK is {settings.ck}, which has no include/ck/ck.hpp")
    cache = settings.cache.absolute()

    def toolchain(clang: Path | None, hip: Path | None, libraries: Path | None) -> Toolchain:
        """A pinned part takes the place of each `None`."""
        pinned: list[Package] = []

        def pin(part: Package) -> Path:
            pinned.append(part)
            return part.folder(cache)

        has_own_libraries = clang and hip and clang == rocms_clang
        if not (libraries or has_own_libraries):
            libraries = pin(download.DEVICE_LIBRARIES) / "lib/amdgcn/bitcode"
        return Toolchain(
            cache,
            clang or pin(download.CLANG) / "bin/clang++-21",
            settings.ck.absolute() if settings.ck else pin(download.CK),
            hip or pin(download.HIP_HEADERS),
            libraries,
            tuple(part for part in pinned if not part.is_installed(cache)),
            needs_probe=bool(hip or settings.clang),
        )

    rocm = next((each for each in find_rocms(settings) if each.has_headers), None)
    rocms_clang = rocm.clang if rocm else None
    if rocm and rocms_clang and not settings.clang:
        if flaw := _flaw(rocms_clang, target, nvptx):
            log.warning("Not using %s, which %s.", rocms_clang, flaw)
        else:
            yield toolchain(rocms_clang, rocm.root, rocm.device_libraries)
    clang = _find_clang(settings, target, nvptx)
    if rocm:
        yield toolchain(clang, rocm.root, rocm.device_libraries)
    yield toolchain(clang, None, None)


def _find_clang(settings: BuildSettings, target: Target | None, nvptx: bool) -> Path | None:
    if settings.clang:
        found = shutil.which(settings.clang)
        if flaw := _flaw(Path(found), target, nvptx) if found else "is not a program":
            raise SetupError(
                f"CKTUNE_CLANG is {settings.clang}, which {flaw}. Name a clang++, "
                "or unset it to let cktune set one up."
            )
        return Path(str(found)).absolute()
    on_path = (Path(found).absolute() for found in map(shutil.which, _USUAL_CLANGS) if found)
    usual = (clang for clang in on_path if major_version(clang) in _USUAL_VERSIONS)
    return next((clang for clang in usual if not _flaw(clang, target, nvptx)), None)


@lru_cache(maxsize=64)
def _takes(clang: Path, option: tuple[str, ...]) -> bool:
    empty = ("-xhip", "--cuda-device-only", "-nogpuinc", "-nogpulib", "-fsyntax-only", os.devnull)
    return _ask(clang, "--offload-arch=gfx906", *option, *empty).returncode == 0


def major_version(clang: Path) -> int:
    """0 if it does not say."""
    major = _ask(clang, "-dumpversion").stdout.partition(".")[0]
    return int(major) if major.isdigit() else 0


def _flaw(clang: Path, target: Target | None, nvptx: bool) -> str | None:
    """Why this compiler cannot serve, if it cannot."""
    syntax = ("-fsyntax-only", "-xc++", os.devnull)
    amd = f"-mcpu={target.name if target else 'gfx906'}"
    if _ask(clang, "--target=amdgcn-amd-amdhsa", amd, "-nogpulib", *syntax).returncode:
        return f"cannot compile for {target.name if target else 'AMD GPUs'}"
    if _ask(clang, "-std=c++20", "-include", "span", *syntax).returncode:
        return "finds no C++20 standard library"
    if nvptx and "nvptx64" not in _ask(clang, "-print-targets").stdout:
        return "cannot compile for NVIDIA GPUs"
    if not shutil.which(_ask(clang, "-print-prog-name=ld.lld").stdout.strip()):
        return "has no ld.lld"
    return None


def _ask(clang: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [clang, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
