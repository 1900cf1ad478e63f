"""The ROCm installations of this machine, and the choice of a HIP runtime among them."""

import logging
import mmap
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cktune.hip.results import SetupError
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain import download

log = logging.getLogger(__name__)

SYSTEM_ROOTS = (Path("/opt/rocm"), Path("/usr"))
KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
_OLDEST_MAJOR = 6  # HIP 6 changed the layout of the device's properties


@dataclass(frozen=True)
class Rocm:
    """An installation from AMD, from pip or from a distribution. Any part may be absent."""

    root: Path

    def _first(self, *patterns: str) -> Path | None:
        return next((path for each in patterns for path in sorted(self.root.glob(each))), None)

    @property
    def has_headers(self) -> bool:
        return int(hip_version(self.root).partition(".")[0] or 0) >= _OLDEST_MAJOR

    @property
    def clang(self) -> Path | None:
        return self._first("llvm/bin/clang++", "lib/llvm/bin/clang++")

    @property
    def device_libraries(self) -> Path | None:
        return self._first("amdgcn/bitcode", "lib/amdgcn/bitcode", "lib/llvm/amdgcn/bitcode")

    @property
    def runtime(self) -> Path | None:
        """By its soname, since pip's packages and a distribution's runtime have no other name."""
        folders = ("lib", "lib64", "lib/x86_64-linux-gnu")
        return self._first(*(f"{each}/libamdhip64.so.[{_OLDEST_MAJOR}-9]" for each in folders))


def hip_version(root: Path) -> str:
    """Of the headers under `root`. Empty if there are none."""
    header = root / "include/hip/hip_version.h"
    text = header.read_text(encoding="utf-8") if header.exists() else ""
    return ".".join(re.findall(r"define HIP_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", text))


def find_rocms(settings: BuildSettings) -> list[Rocm]:
    """The preferred one first."""
    roots = [settings.rocm] if settings.rocm else dict.fromkeys(_usual_roots())
    found = [rocm for root in roots if (rocm := Rocm(root.absolute())).has_headers or rocm.runtime]
    if settings.rocm and not found:
        raise SetupError(
            f"CKTUNE_ROCM is {settings.rocm}, which has neither include/hip/hip_version.h nor "
            f"libamdhip64 of HIP {_OLDEST_MAJOR} or later"
        )
    return found


def _usual_roots() -> Iterator[Path]:
    if named := os.environ.get("ROCM_PATH"):
        yield Path(named)
    if sdk := shutil.which("rocm-sdk"):  # it has a root only with pip's `rocm[devel]`
        asked = subprocess.run([sdk, "path", "--root"], capture_output=True, text=True)
        yield from map(Path, asked.stdout.splitlines()[-1:] if asked.returncode == 0 else ())
    if core := find_spec("_rocm_sdk_core"):
        yield from map(Path, core.submodule_search_locations or ())
    yield from SYSTEM_ROOTS


def driver_archs() -> set[str]:
    """Of the GPUs that the kernel driver has, whether or not a runtime can use them."""
    archs = set()
    for file in KFD_NODES.glob("*/properties"):
        try:
            (number,) = re.findall(r"gfx_target_version (\d+)", file.read_text(encoding="utf-8"))
        except (OSError, ValueError):  # a container may not read the nodes of others' GPUs
            continue
        if version := int(number):
            archs.add(f"gfx{version // 10000}{version // 100 % 100}{version % 100:x}")
    return archs


def unknown_archs(runtime: Path, archs: Collection[str]) -> list[str]:
    """A runtime has a table of the targets that it knows, and hides a GPU of any other."""
    with runtime.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as code:
        return sorted(arch for arch in archs if code.find(arch.encode() + b"\0") < 0)


def installed_runtimes(settings: BuildSettings) -> list[Path]:
    """The machine's own, then the pinned one if it has been set up."""
    rocms, cache = find_rocms(settings), settings.cache.absolute()
    if download.HIP_RUNTIME.is_installed(cache):
        rocms.append(Rocm(download.HIP_RUNTIME.folder(cache)))
    return [rocm.runtime for rocm in rocms if rocm.runtime]


def find_runtime(settings: BuildSettings, archs: Collection[str]) -> Path:
    """The first runtime that knows the most of `archs`. With none installed, the pinned runtime is
    set up."""
    if not (runtimes := installed_runtimes(settings)):
        log.info("No ROCm of HIP %d or later was found; CKTUNE_ROCM names one.", _OLDEST_MAJOR)
        download.HIP_RUNTIME.install(settings.cache.absolute())
        runtimes = installed_runtimes(settings)
    return min(runtimes, key=lambda runtime: len(unknown_archs(runtime, archs)))
