"""Compiling instances for their AMD target, several to a translation unit."""

import json
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from cktune.codegen import compile_flags, entry_point, harness
from cktune.codegen.flags import backend_flags, draft_flags
from cktune.hip.builds import prelude
from cktune.hip.builds.code_object import bundle
from cktune.hip.builds.kernels import ALL, Kernels, keep_only
from cktune.hip.cache import Cache, digest
from cktune.hip.processes import Processes
from cktune.hip.results import Failure, Outcome
from cktune.hip.toolchain.clang import LINK_SHARED, CompileError, run_compiler
from cktune.hip.toolchain.find import NATIVE, PINNED_CK, Toolchain
from cktune.solver import Instance, Target

log = logging.getLogger(__name__)

LARGEST_BATCH = 8
_HARNESS_HEADERS = ("ck/config.h", "launch.hpp", "op_launch.hpp")
# Newer clangs default to version 6, which HIP 6.2 cannot load. The machine code is the same.
CODE_OBJECT = "-mcode-object-version=5"
# The host side compiles beside the device side, with this text in place of the code object.
_PLACEHOLDER = "CKTUNE_CODE_OBJECT"
_RECIPE = "5"  # raise this when `_compile` changes what it makes


@dataclass(frozen=True)
class Build:
    """One instance within a compiled batch. A build serves every back end, and every problem whose
    kernels it has."""

    instance: Instance
    folder: Path
    entry_point: str

    @property
    def ir(self) -> Path:
        """Optimised amdgcn IR."""
        return self.folder / "device.ll"

    @property
    def code_object(self) -> Path:
        return self.folder / "device.co"

    @property
    def library(self) -> Path:
        """CK's host code with the code object inside. It takes HIP from whoever loads it."""
        return self.folder / "host.so"


class Builder:
    def __init__(
        self,
        toolchain: Toolchain,
        target: Target,
        flags: Sequence[str],
        cache: Cache,
        processes: Processes,
        *,
        draft: bool,
    ) -> None:
        """A `draft` leaves CK's inlining options out of `flags`, and takes more shortcuts."""
        flags, self._draft = draft_flags(flags) if draft else flags, draft
        self._toolchain, self._target, self._flags = toolchain, target, flags
        self._cache, self._processes = cache, processes
        self._prelude = prelude.Prelude(toolchain, cache, processes, draft=draft)
        self._salt = digest(
            [*(NATIVE / name for name in _HARNESS_HEADERS), *prelude.SOURCES],
            *(_RECIPE, str(draft), toolchain.ck_digest, toolchain.compiler),
            *compile_flags(target, flags),
        )

    def _key(self, kind: str, instances: Sequence[Instance], kernels: Kernels) -> str:
        return f"{kind}-{digest([], self._salt, harness(instances), *sorted(kernels))}"

    def cached(self, instance: Instance, kernels: Kernels = ALL) -> Build | None:
        key = self._key("instance", [instance], kernels)
        if pointer := self._cache.find(key):
            batch, index = json.loads((pointer / "batch.json").read_text())
            if folder := self._cache.find(batch):
                return Build(instance, folder, entry_point(index))
            self._cache.forget(key)
        return self.cached(instance) if kernels else None

    def build(
        self, instances: Sequence[Instance], uses: Sequence[Kernels] = ()
    ) -> list[Build | Failure]:
        """`uses` has the kernels that each instance needs, if not all. Drafts that are not cached
        share runs of the compiler, `LARGEST_BATCH` to a run."""
        # Instances that differ only at run time have one source.
        sources = [harness([instance]) for instance in instances]
        types = dict(zip(sources, instances, strict=True))
        wanted = list(zip(sources, uses or [ALL] * len(sources), strict=True))
        found: dict[tuple[str, Kernels], Build | Failure] = {}
        missing: dict[str, list[Kernels]] = {}
        for source, use in dict.fromkeys(wanted):
            if build := self.cached(types[source], use):
                found[source, use] = build
            else:
                missing.setdefault(source, []).append(use)
        # Inlining takes up to 3 GiB for one instance, and a batch of them takes the sum.
        size = LARGEST_BATCH if self._draft else 1
        for start in range(0, len(missing), size):
            batch = list(missing)[start : start + size]
            needs = [use for source in batch for use in missing[source]]
            builds = self._build_batch([types[source] for source in batch], needs)
            for source, built in zip(batch, builds, strict=True):
                found |= {(source, use): built for use in missing[source]}
        return [
            replace(built, instance=instance) if isinstance(built, Build) else built
            for instance, built in zip(instances, map(found.__getitem__, wanted), strict=True)
        ]

    def _build_batch(self, instances: list[Instance], uses: list[Kernels]) -> list[Build | Failure]:
        kernels = ALL if ALL in uses else Kernels().union(*uses)
        key = self._key("batch", instances, kernels)
        try:
            folder = self._cache.get(key, partial(self._make, instances, kernels))
        except CompileError as error:
            if len(instances) == 1:
                return [Failure(Outcome.COMPILE_ERROR, str(error))]
            halves = instances[: len(instances) // 2], instances[len(instances) // 2 :]
            return [build for half in halves for build in self._build_batch(half, uses)]
        for (index, instance), use in product(enumerate(instances), set(uses)):
            self._point(instance, use, key, index)
        return [Build(each, folder, entry_point(index)) for index, each in enumerate(instances)]

    def _point(self, instance: Instance, kernels: Kernels, batch: str, index: int) -> None:
        key, to = self._key("instance", [instance], kernels), json.dumps([batch, index])
        self._cache.get(key, lambda folder: (folder / "batch.json").write_text(to))

    def _make(self, instances: list[Instance], kernels: Kernels, folder: Path) -> None:
        """An instance has failed only if it fails without the prelude too."""
        (folder / "harness.hip").write_text(harness(instances))
        if self._toolchain.ck_digest != PINNED_CK:
            return self._compile(folder, list, kernels)
        try:
            self._compile(folder, self._prelude.added_to, kernels)
        except CompileError as error:
            if len(instances) > 1:
                raise
            self._compile(folder, list, kernels)
            log.warning("This compiler refuses cktune's shortcuts, so builds are slow: %s", error)

    def _compile(
        self, folder: Path, complete: Callable[[list[str]], list[str]], kernels: Kernels = ALL
    ) -> None:
        """The steps of a plain HIP compile, taken one by one to keep the IR between them."""
        hip = [*compile_flags(self._target, self._flags), *self._toolchain.search_flags]
        hip += [CODE_OBJECT, "-w"]

        def run(*arguments: str) -> None:
            run_compiler(self._processes, [self._toolchain.clang, *arguments], folder)

        def compile_host() -> str:
            """The host side only fills in the kernel's arguments, so it is not worth optimising."""
            (folder / "placeholder").write_text(_PLACEHOLDER)
            embed = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", "placeholder", "-fno-lto"]
            host = complete([*hip, "--cuda-host-only", "-O0", "-fPIC"])
            run(*host, *embed, "-S", "harness.hip", "-ohost.s")
            return (folder / "host.s").read_text("utf-8")

        with ThreadPoolExecutor(1) as beside:
            assembly = beside.submit(compile_host)
            self._compile_device(run, complete([*hip, "--cuda-device-only"]), folder, kernels)
        code = bundle((folder / "device.co").read_bytes(), self._target.name)
        (folder / "device.hipfb").write_bytes(code)
        before, after = assembly.result().split(f'.ascii\t"{_PLACEHOLDER}"')
        (folder / "host.s").write_text(f'{before}.incbin "device.hipfb"{after}', "utf-8")
        run("--driver-mode=g++", *LINK_SHARED, "-s", "host.s", "-ohost.so")
        for name in ("all.ll", "some.ll", "device.bc", "device.hipfb", "placeholder", "host.s"):
            (folder / name).unlink(missing_ok=True)

    def _compile_device(
        self, run: Callable[..., None], flags: list[str], folder: Path, kernels: Kernels
    ) -> None:
        # The order of use lists decides ties in code generation, so the IR keeps it.
        as_ir = ["-emit-llvm", "-Xclang", "-emit-llvm-uselists"]
        unoptimised, source = ["-Xclang", "-disable-llvm-passes"], [*flags, "harness.hip"]
        amdgcn = ["--target=amdgcn-amd-amdhsa", f"-mcpu={self._target.name}", "-nogpulib", "-O3"]
        amdgcn += [CODE_OBJECT, *backend_flags(self._target, self._flags), "-w"]
        if kernels:
            run(*source, *as_ir, *unoptimised, "-S", "-oall.ll")
            keep_only(kernels, folder / "all.ll", folder / "some.ll")
            source = [*amdgcn, "-mllvm", "-amdgpu-internalize-symbols", "some.ll"]
        run(*source, *as_ir, "-c", "-odevice.bc")
        run(*amdgcn, *unoptimised, "device.bc", "-odevice.co")
        run(*amdgcn, *unoptimised, "device.bc", "-emit-llvm", "-S", "-odevice.ll")
