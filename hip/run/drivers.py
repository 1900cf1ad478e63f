"""Loading and launching kernels inside another program's process, on that program's GPU."""

import ctypes
import os
import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from cktune.hip.results import SetupError
from cktune.hip.run.recording import Launch

_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8  # a CUfunction_attribute
_CPU_LOCK = threading.Lock()


class Driver(ABC):
    """One device. Its functions take the arguments of HIP's, and return 0 on success."""

    launch: Any  # hipModuleLaunchKernel
    fill: Any  # hipMemsetD8Async
    get_current: Any  # hipGetDevice
    set_current: Any  # hipSetDevice
    own: c_int | c_void_p  # what makes this device a thread's current one

    @abstractmethod
    def load(self, step: Launch, code: bytes) -> tuple[c_void_p, tuple[int, int, int], int]:
        """The kernel, its grid and its dynamic LDS. The device must be current."""

    @abstractmethod
    def explain(self, status: int) -> bytes | None: ...

    def check(self, status: int) -> None:
        if status:
            cause = (self.explain(status) or b"unknown").decode(errors="replace")
            raise SetupError(f"cannot run a kernel here: {cause} (error {status})")

    def lock(self) -> threading.Lock:
        """For one replay, which holds it while it launches."""
        return threading.Lock()

    @contextmanager
    def current(self) -> Iterator[None]:
        previous = type(self.own)()
        self.check(self.get_current(byref(previous)))
        self.check(self.set_current(self.own))
        try:
            yield
        finally:
            self.set_current(previous)


class HipDriver(Driver):
    """Uses the HIP runtime that the process has loaded, and never loads another."""

    def __init__(self, index: int, multiprocessors: int) -> None:
        paths = {Path(each.path) for each in psutil.Process().memory_maps()}
        found = sorted(str(path) for path in paths if path.name.startswith("libamdhip64.so"))
        if len(found) != 1:
            raise SetupError(f"one HIP runtime must be loaded, not {', '.join(found) or 'none'}")
        hip = self._hip = ctypes.CDLL(found[0], os.RTLD_NOLOAD)
        hip.hipGetErrorString.restype = c_char_p
        self.launch, self.fill = hip.hipModuleLaunchKernel, hip.hipMemsetD8Async
        self.get_current, self.set_current = hip.hipGetDevice, hip.hipSetDevice
        self.own, self._multiprocessors = c_int(index), multiprocessors
        self._modules: dict[bytes, c_void_p] = {}  # HIP may go on reading the code

    def load(self, step: Launch, code: bytes) -> tuple[c_void_p, tuple[int, int, int], int]:
        hip, module, function = self._hip, c_void_p(), c_void_p()
        if code not in self._modules:
            self.check(hip.hipModuleLoadData(byref(module), code))
            self._modules[code] = module
        name = step.name.encode()
        self.check(hip.hipModuleGetFunction(byref(function), self._modules[code], name))
        if not step.is_persistent:
            return function, step.grid, 0
        resident, occupancy = c_int(), hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
        self.check(occupancy(byref(resident), function, step.threads, c_size_t(0)))
        return function, (self._multiprocessors * resident.value, 1, 1), 0

    def explain(self, status: int) -> bytes | None:
        text: bytes | None = self._hip.hipGetErrorString(status)
        return text


class CudaDriver(Driver):
    """Works in the device's primary context, which is the one that CUDA's runtime uses."""

    def __init__(self, index: int, multiprocessors: int) -> None:
        cuda = self._cuda = ctypes.CDLL("libcuda.so.1")
        self.launch, self.fill = cuda.cuLaunchKernel, cuda.cuMemsetD8Async
        self.get_current, self.set_current = cuda.cuCtxGetCurrent, cuda.cuCtxSetCurrent
        self.own, self._multiprocessors, device = c_void_p(), multiprocessors, c_int()
        self.check(cuda.cuInit(0))
        self.check(cuda.cuDeviceGet(byref(device), index))
        self.check(cuda.cuDevicePrimaryCtxRetain(byref(self.own), device))

    def load(self, step: Launch, code: bytes) -> tuple[c_void_p, tuple[int, int, int], int]:
        """A lowered kernel reads its grid from a constant of its module. So each launch has a
        module of its own, and launching copies nothing."""
        if b"cktune_large" in code:
            raise SetupError("the kernel's arguments exceed NVIDIA's parameter space")
        cuda, module, function, constant = self._cuda, c_void_p(), c_void_p(), c_void_p()
        grid = (self._multiprocessors, 1, 1) if step.is_persistent else step.grid
        implicit = struct.pack("<3I6H", *grid, step.threads, 1, 1, 0, 0, 0)  # see hip_shim.hpp
        self.check(cuda.cuModuleLoadData(byref(module), code))  # bytes end in a null
        self.check(cuda.cuModuleGetFunction(byref(function), module, b"cktune_kernel"))
        self.check(
            cuda.cuFuncSetAttribute(function, _MAX_DYNAMIC_SHARED_SIZE_BYTES, step.lds_bytes)
        )
        size = byref(c_size_t())
        self.check(cuda.cuModuleGetGlobal_v2(byref(constant), size, module, b"cktune_implicit"))
        self.check(cuda.cuMemcpyHtoD_v2(constant, implicit, c_size_t(len(implicit))))
        self.check(cuda.cuStreamSynchronize(None))  # the copy may have been only staged
        return function, grid, step.lds_bytes

    def explain(self, status: int) -> bytes | None:
        text = c_char_p()
        self._cuda.cuGetErrorString(status, byref(text))
        return text.value


class CpuDriver(Driver):
    """`code` is `Runtimes.cpu_driver`. A launch ends before it returns, and one runs at a time."""

    def __init__(self, code: bytes, wave: int) -> None:
        try:  # global, because kernels take their thread's index from it
            cpu = self._cpu = ctypes.CDLL(_as_file(code), ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise SetupError(f"cannot load the cpu back end: {error}") from None
        cpu.cktune_cpu_error.restype = c_char_p
        self.launch, self.fill = cpu.cktune_cpu_launch, cpu.cktune_cpu_fill
        self.get_current = self.set_current = lambda _: 0
        self.own, self._wave = c_int(), wave

    def load(self, step: Launch, code: bytes) -> tuple[c_void_p, tuple[int, int, int], int]:
        function, path, size = c_void_p(), _as_file(code).encode(), c_size_t(step.lds_bytes)
        self.check(self._cpu.cktune_cpu_load(byref(function), path, size, self._wave))
        return function, step.grid, 0

    def explain(self, status: int) -> bytes | None:
        text: bytes | None = self._cpu.cktune_cpu_error()
        return text

    def lock(self) -> threading.Lock:
        return _CPU_LOCK


@cache
def _as_file(code: bytes) -> str:
    """In memory. It stays open, because the loader knows a library by its path."""
    path = f"/proc/self/fd/{os.memfd_create('cktune')}"
    Path(path).write_bytes(code)
    return path
