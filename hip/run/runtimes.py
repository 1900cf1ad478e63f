"""The native side of each back end: its runner, in a child process, and kernels lowered for it."""

import threading
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import TypeVar

from cktune.hip.builds.builder import Build
from cktune.hip.builds.code_object import read_kernels
from cktune.hip.cache import Cache, digest
from cktune.hip.emulation.intrinsics import EMULATION
from cktune.hip.emulation.retarget import retarget
from cktune.hip.processes import Processes
from cktune.hip.results import Backend, Failure, Outcome, SetupError
from cktune.hip.run.child_pool import Child
from cktune.hip.run.hip_api import Lowered, Session, is_emulated
from cktune.hip.toolchain.clang import LINK_SHARED, CompileError, run_compiler
from cktune.hip.toolchain.find import NATIVE, Toolchain
from cktune.hip.versions import native_sources

T = TypeVar("T")


_NVPTX = ["--target=nvptx64-nvidia-cuda", "-nogpulib", "-Xclang", "-fconvergent-functions"]
_HOST = ["-fPIC", "-march=x86-64-v3"]


class Runtimes:
    """`hip_runtime` is the library that runs machine code. `cuda` and `cpu` need none."""

    def __init__(
        self, toolchain: Toolchain, cache: Cache, processes: Processes, hip_runtime: Path | None
    ) -> None:
        self._toolchain, self._cache, self._processes = toolchain, cache, processes
        self._hip_runtime = hip_runtime
        self._sources = digest(native_sources(), toolchain.compiler)
        self._idle: dict[tuple[Backend, bool, str | None], list[Child]] = {}
        self._lowered: dict[object, Lowered] = {}
        self._locks: dict[object, threading.Lock] = {}

    def runner(self, backend: Backend) -> Path:
        """`hip_api.cpp`, linked against the real HIP runtime or together with the HIP shim."""
        if backend.runs_machine_code:
            assert self._hip_runtime
            hip = [str(self._hip_runtime), "-Xlinker", f"-rpath={self._hip_runtime.parent}"]
        else:
            hip = [
                str(EMULATION / "hip_shim.cpp"),
                str(EMULATION / f"hip_shim_{backend}.cpp"),
                "-ldl",
            ]
        return self._library("runner.so", "hip_api.cpp", hip)

    def cpu_driver(self) -> Path:
        """It defines none of HIP's functions, so it can be loaded beside a real HIP runtime."""
        more = [f"-I{EMULATION}", str(EMULATION / "hip_shim_cpu.cpp"), "-ldl"]
        return self._library("driver.so", "cpu_driver.cpp", more)

    def _library(self, name: str, source: str, more: list[str]) -> Path:
        arguments = [
            "--driver-mode=g++",
            *("-std=c++20", "-O1", "-fPIC", *LINK_SHARED, "-D__HIP_PLATFORM_AMD__"),
            *(self._toolchain.hip_include_flag, f"-I{NATIVE}"),
            str(Path(__file__).with_name(source)),
        ]
        return self._support(name, [*arguments, *more])

    def call(
        self,
        backend: Backend,
        pose_as: str,
        task: Callable[[Session], T],
        seconds: float,
        *,
        aside: bool = False,
        gpu: str | None = None,
    ) -> T | Failure:
        """Run `task` in a child process, where the HIP shim says that it is the GPU `pose_as`.

        Children are reused until they fail. An earlier kernel may have damaged one unseen, so a
        failure in a used child counts only if a new one repeats it. A task that is `aside` takes
        none of those that hold a problem's tensors. `gpu` is the one AMD GPU that the child sees,
        as HIP_VISIBLE_DEVICES names it: HIP refuses a build that lacks code for any visible GPU.
        """
        request = None if backend.runs_machine_code else pose_as, task, ceil(min(seconds, 10**6))
        idle = self._idle.setdefault((backend, aside, gpu), [])
        variables = {} if gpu is None else {"HIP_VISIBLE_DEVICES": gpu}
        if is_emulated():  # HIP's own memset kernel traps on the emulated gfx942 without this
            variables["DEBUG_CLR_BLIT_KERNARG_OPT"] = "0"
        while True:
            try:
                child = idle.pop()
            except IndexError:
                child = Child(self.runner(backend), self._cache, self._processes, variables)
            answer: T | Failure | Exception = child.ask(request)
            if isinstance(answer, Exception):
                raise SetupError(f"cannot run a kernel here: {str(answer) or 'out of memory'}")
            if not isinstance(answer, Failure) or answer.outcome is Outcome.UNSUPPORTED:
                idle.append(child)
                return answer
            child.dismiss()
            if child.tasks == 1 or answer.outcome is Outcome.HUNG:
                return answer
            idle = []

    def close(self) -> None:
        """Ends the idle children, which would hold their GPUs for a while yet."""
        for idle in self._idle.values():
            while idle:
                idle.pop().dismiss()

    def lower(self, backend: Backend, build: Build, kernel: str, aligned: bool = True) -> Lowered:
        """`aligned` says that no vector can start at an odd address, which NVIDIA needs to know."""
        key = backend, build.folder, kernel, aligned or backend is Backend.CPU
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._lowered or not self._lowered[key].path.exists():
                self._lowered[key] = self._lower(backend, build, kernel, key[-1])
        return self._lowered[key]

    def _lower(self, backend: Backend, build: Build, kernel: str, aligned: bool) -> Lowered:
        nvptx = backend is Backend.CUDA
        size = read_kernels(build.code_object)[kernel].argument_bytes
        code = retarget(build.ir.read_text(), kernel, nvptx=nvptx, argument_bytes=size)
        machine = [*_NVPTX, *code.nvidia_flags] if nvptx else _HOST
        options = [
            *machine,
            "-std=c++20",
            "-ffreestanding",
            f"-DCKTUNE_UNALIGNED={int(not aligned)}",
        ]
        arguments = [*machine, "-w"]
        for source in code.sources:
            bitcode = self._support(
                "code.bc", [*options, "-O2", "-emit-llvm", "-c", str(EMULATION / source)]
            )
            arguments += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(bitcode)]
        arguments += ["-O3", "-S"] if nvptx else ["-O1", "-shared", "-fuse-ld=lld"]
        name = "kernel.ptx" if nvptx else "kernel.so"

        def make(folder: Path) -> None:
            (folder / "kernel.ll").write_text(code.ir)
            command = [str(self._toolchain.clang), *arguments, "kernel.ll", f"-o{name}"]
            run_compiler(self._processes, command, folder)
            (folder / "kernel.ll").unlink()

        folder = self._cache.get(f"{backend}-{digest([], code.ir, *arguments)}", make)
        return Lowered(kernel, folder / name, code.lds_bytes)

    def _support(self, name: str, arguments: list[str]) -> Path:
        command = [str(self._toolchain.clang), *arguments, f"-o{name}"]
        try:
            key = f"support-{digest([], self._sources, *command)}"
            return self._cache.get(key, lambda f: run_compiler(self._processes, command, f)) / name
        except CompileError as error:
            raise SetupError(f"{self._toolchain.clang} cannot build {name}: {error}") from None
