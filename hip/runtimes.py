"""The native side of each back end: its runner, in a child process, and kernels lowered for it."""

import pickle
import signal
import sys
from collections.abc import Callable
from enum import StrEnum
from math import ceil
from pathlib import Path
from typing import TypeVar

from cktune.hip.builder import Build
from cktune.hip.cache import Cache, digest
from cktune.hip.clang import CompileError, run_compiler
from cktune.hip.outcomes import Failure, Outcome, SetupError
from cktune.hip.processes import Processes
from cktune.hip.retarget import retarget
from cktune.hip.session import Lowered, Session
from cktune.hip.toolchain import NATIVE, Toolchain

T = TypeVar("T")


class Backend(StrEnum):
    ROCM = "rocm"
    CUDA = "cuda"
    CPU = "cpu"


# PTX for Volta runs on every later GPU.
_NVPTX = ["--target=nvptx64-nvidia-cuda", "-march=sm_70", "--cuda-feature=+ptx70", "-nogpulib"]
_HOST = ["-fPIC", "-march=x86-64-v3"]


class Runtimes:
    def __init__(self, toolchain: Toolchain, cache: Cache, processes: Processes) -> None:
        self._toolchain, self._cache, self._processes = toolchain, cache, processes
        self._sources = digest(sorted(NATIVE.glob("*.?pp")), toolchain.compiler)

    def runner(self, backend: Backend) -> Path:
        """`runner.cpp`, linked against the real HIP runtime or together with the stand-in."""
        if backend is Backend.ROCM:
            folder = self._toolchain.runtime_folder()
            hip = [f"-L{folder}", "-lamdhip64", "-Xlinker", f"-rpath={folder}"]
        else:
            hip = [str(NATIVE / "standin.cpp"), str(NATIVE / f"standin_{backend}.cpp"), "-ldl"]
        arguments = [
            "--driver-mode=g++",
            *("-std=c++20", "-O1", "-fPIC", "-shared", "-fuse-ld=lld", "-D__HIP_PLATFORM_AMD__"),
            *(f"-isystem{self._toolchain.hip}/include", str(NATIVE / "runner.cpp"), *hip),
        ]
        return self._support("runner.so", arguments)

    def call(
        self, backend: Backend, pose_as: str, task: Callable[[Session], T], seconds: float
    ) -> T | Failure:
        """Run `task` in a child process, where the stand-in says that it is the GPU `pose_as`."""
        seconds = ceil(min(seconds, 10**6))
        runner = self.runner(backend)
        with self._cache.scratch() as folder:
            request, result = folder / "task", folder / "result"
            request.write_bytes(pickle.dumps((None if backend is Backend.ROCM else pose_as, task)))
            child = [sys.executable, "-P", "-m", "cktune.hip.child", str(runner), str(seconds)]
            done = self._processes.run([*child, request, result])
            if done.returncode == -signal.SIGALRM:
                return Failure(Outcome.HUNG, f"no result after {seconds} s")
            if done.returncode:
                cause = signal.strsignal(-done.returncode) if done.returncode < 0 else None
                last_line = done.stdout.strip().splitlines()[-1:]
                return Failure(Outcome.CRASHED, ": ".join(filter(None, [cause, *last_line]))[:500])
            answer: T | Failure | Exception = pickle.loads(result.read_bytes())
        if isinstance(answer, Exception):
            raise SetupError(f"cannot run a kernel here: {str(answer) or 'out of memory'}")
        return answer

    def lower(self, backend: Backend, build: Build, kernel: str) -> Lowered:
        nvptx = backend is Backend.CUDA
        machine = _NVPTX if nvptx else _HOST
        source = ["-std=c++20", "-ffreestanding", str(NATIVE / "instructions.cpp")]
        stand_ins = self._support("instructions.bc", [*machine, "-O2", "-emit-llvm", "-c", *source])
        code = retarget(build.ir.read_text(), kernel, nvptx=nvptx)
        arguments = [*machine, "-w", "-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(stand_ins)]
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
