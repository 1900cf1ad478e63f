"""Finding a compiler, HIP and CK: the machine's own where they serve, and otherwise pinned ones."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cktune.hip import provision
from cktune.hip.cache import digest
from cktune.hip.outcomes import SetupError
from cktune.hip.provision import Part
from cktune.hip.settings import BuildSettings
from cktune.solver import Target

NATIVE = Path(__file__).parent / "native"
PINNED_CK = "4fbfe2a1b5a49d324b3cc718"  # the digest of the pinned CK's headers
_USUAL_CLANGS = ("clang++-21", "clang++-20", "clang++-19", "clang++")
_USUAL_VERSIONS = range(19, 22)  # those known to compile CK with the pinned HIP headers
_DEVICE_LIBRARY_FOLDERS = ("amdgcn/bitcode", "lib/amdgcn/bitcode")


@dataclass(frozen=True)
class Toolchain:
    """Where each part is, or will be once those in `missing` are set up."""

    cache: Path
    clang: Path
    ck: Path
    hip: Path  # holds include/hip
    device_libraries: Path | None  # None where they come with the compiler
    missing: tuple[Part, ...]

    def set_up(self) -> "Toolchain":
        for part in self.missing:
            part.install(self.cache)
        return Toolchain(self.cache, self.clang, self.ck, self.hip, self.device_libraries, ())

    @cached_property
    def hip_version(self) -> str:
        text = (self.hip / "include/hip/hip_version.h").read_text()
        return ".".join(re.findall(r"define HIP_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", text))

    @cached_property
    def compiler(self) -> str:
        version = _ask(self.clang, "--version").stdout.splitlines()[0]
        # A download address says nothing; the revision after it does.
        return f"{re.sub(r'[a-z]+://[^ ]+ ', '', version)}, HIP {self.hip_version}"

    @cached_property
    def ck_digest(self) -> str:
        return digest(sorted(p for p in (self.ck / "include/ck").rglob("*") if p.is_file()))

    @property
    def search_flags(self) -> list[str]:
        """Where clang finds HIP and CK."""
        flags = [f"--rocm-path={self.hip}", f"--hip-version={self.hip_version}"]
        if self.device_libraries:
            flags.append(f"--rocm-device-lib-path={self.device_libraries}")
        return [*flags, f"-I{self.ck}/include", f"-I{NATIVE}", f"-isystem{self.hip}/include"]

    def runtime_folder(self) -> Path:
        """The folder of `libamdhip64.so`, which only the rocm back end needs."""
        if (self.hip / "lib/libamdhip64.so").exists():
            return self.hip / "lib"
        return provision.HIP_RUNTIME.install(self.cache) / "lib"


def find_toolchain(
    settings: BuildSettings, target: Target | None = None, *, nvptx: bool = False
) -> Toolchain:
    """Looks, and downloads nothing. The compiler must know `target`, and NVPTX if asked."""
    if sys.platform != "linux":
        raise SetupError("building kernels needs Linux; `solve` and `check` work anywhere")
    cache = settings.cache.absolute()
    pinned: list[Part] = []

    def pin(part: Part) -> Path:
        pinned.append(part)
        return part.folder(cache)

    if settings.ck and not (settings.ck / "include/ck/ck.hpp").exists():
        raise SetupError(f"CKTUNE_CK is {settings.ck}, which has no include/ck/ck.hpp")
    ck = settings.ck.absolute() if settings.ck else pin(provision.CK)

    rocm = _find_rocm(settings)
    clang = _find_clang(settings, rocm, target, nvptx) or pin(provision.CLANG) / "bin/clang++-21"
    own = (
        [rocm / name for name in _DEVICE_LIBRARY_FOLDERS if (rocm / name).is_dir()] if rocm else []
    )
    if own:
        libraries = own[0]
    elif rocm and clang.is_relative_to(rocm):
        libraries = None
    else:
        libraries = pin(provision.DEVICE_LIBRARIES) / "lib/amdgcn/bitcode"
    hip = rocm or pin(provision.HIP_HEADERS)
    missing = tuple(part for part in pinned if not part.is_installed(cache))
    return Toolchain(cache, clang, ck, hip, libraries, missing)


def _find_rocm(settings: BuildSettings) -> Path | None:
    def has_hip(root: Path) -> bool:
        return (root / "include/hip/hip_version.h").exists()

    if settings.rocm and not has_hip(settings.rocm):
        raise SetupError(f"CKTUNE_ROCM is {settings.rocm}, which has no include/hip/hip_version.h")
    root = settings.rocm or Path(os.environ.get("ROCM_PATH") or "/opt/rocm")
    return root.absolute() if has_hip(root) else None


def _find_clang(
    settings: BuildSettings, rocm: Path | None, target: Target | None, nvptx: bool
) -> Path | None:
    if settings.clang:
        found = shutil.which(settings.clang)
        if flaw := _flaw(Path(found), target, nvptx) if found else "is not a program":
            raise SetupError(
                f"CKTUNE_CLANG is {settings.clang}, which {flaw}. Name a clang++, "
                "or unset it to let cktune set one up."
            )
        return Path(str(found)).absolute()
    candidates = [rocm / "llvm/bin/clang++"] if rocm else []
    for found in filter(None, map(shutil.which, _USUAL_CLANGS)):
        if major_version(Path(found)) in _USUAL_VERSIONS:
            candidates.append(Path(found).absolute())
    return next((c for c in candidates if c.exists() and not _flaw(c, target, nvptx)), None)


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
