"""`hip_api.cpp` from Python. Only the child process uses this."""

import ctypes
from collections.abc import Callable, Mapping
from ctypes import byref, c_char, c_char_p, c_float, c_int, c_long, c_longlong, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cktune.hip.results import Failure, NvidiaResources, Outcome
from cktune.solver import Problem
from cktune.solver.model.problem import Enumerator

_NOWHERE = 4096  # an address that is never read, and is not null
_OnLaunch = ctypes.CFUNCTYPE(
    None, c_char_p, ctypes.POINTER(ctypes.c_uint), ctypes.c_uint, ctypes.POINTER(c_void_p)
)
_OnFill = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_size_t)


class RunError(Exception):
    """An error of the runtime, or an exception of CK's."""


class UnsupportedError(Exception):
    """CK's IsSupportedArgument said no."""


@dataclass(frozen=True)
class Lowered:
    """A kernel of a build, as the HIP shim loads it."""

    name: str
    path: Path
    lds_bytes: int


@dataclass(frozen=True)
class Program:
    """A build, with what its back end needs to launch it."""

    library: Path
    entry_point: str
    kernels: tuple[Lowered, ...] = ()
    split: int = 1  # KBatch, for the ops that have it
    rounded_shares: int = 1  # as in `Instance`
    truncates: bool = False  # a bf16 output
    launch_seconds: int | None = None  # after which one launch counts as hung


@dataclass(frozen=True)
class DeviceFacts:
    """The fields of `DeviceFacts` in hip_api.cpp, in their order, and `is_emulated`."""

    name: str
    arch: str
    address: str  # on the PCI bus
    multiprocessors: int
    clock_khz: int
    memory_clock_khz: int
    bus_bits: int
    free_bytes: int
    total_bytes: int
    registers: int
    lds_bytes: int
    max_threads: int
    is_integrated: int
    runtime_version: int
    is_emulated: bool


class _DeviceFacts(ctypes.Structure):
    _fields_ = (
        *(("name", c_char * 256), ("arch", c_char * 256), ("address", c_char * 32)),
        ("numbers", c_longlong * 11),
    )


def is_emulated() -> bool:
    """Whether rocjitsu, AMD's emulator, is loaded into this process. It poses as a real card."""
    return hasattr(ctypes.CDLL(None), "rj_vm_create")


class Session:
    """A session lasts as long as its child process, which may serve many tasks."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._bound: dict[str, tuple[Lowered, NvidiaResources]] = {}
        self.kept: dict[object, Any] = {}  # what a task leaves for later ones

    def pose_as(self, arch: str) -> None:
        self._library.cktune_pose_as(arch.encode())

    def _text(self, name: str, *arguments: object) -> str | None:
        function = getattr(self._library, f"cktune_{name}")
        function.restype = c_char_p
        text: bytes | None = function(*arguments)
        return None if text is None else text.decode(errors="replace")

    def _call(self, name: str, *arguments: object) -> None:
        if (error := self._text(name, *arguments)) is not None:
            raise RunError(error)

    def count_devices(self) -> int:
        count = c_int()
        self._call("count_devices", byref(count))
        return count.value

    def device(self) -> DeviceFacts:
        facts = _DeviceFacts()
        self._call("device", byref(facts))
        texts = (text.decode(errors="replace") for text in (facts.name, facts.arch, facts.address))
        fields: list[Any] = [*texts, *facts.numbers, is_emulated()]
        return DeviceFacts(*fields)

    def allocate(self, size: int) -> int:
        pointer = c_void_p()
        self._call("allocate", byref(pointer), c_size_t(size))
        return pointer.value or 0

    def free(self, device: int) -> None:
        self._call("free", c_void_p(device))

    def copy(self, device: int, source: int, size: int) -> None:
        self._call("copy", c_void_p(device), c_void_p(source), c_size_t(size))

    def fill(self, device: int, byte: int, size: int) -> None:
        self._call("fill", c_void_p(device), byte, c_size_t(size))

    def upload(self, device: int, host: int, size: int) -> None:
        self._call("upload", c_void_p(device), c_void_p(host), c_size_t(size))

    def download(self, host: int, device: int, size: int) -> None:
        self._call("download", c_void_p(host), c_void_p(device), c_size_t(size))

    def bind(self, kernel: Lowered) -> NvidiaResources:
        if self._bound.get(kernel.name, (None,))[0] != kernel:
            facts, size = (c_int * 2)(), c_size_t(kernel.lds_bytes)
            self._call("bind", kernel.name.encode(), bytes(kernel.path), size, facts)
            self._bound[kernel.name] = kernel, NvidiaResources(*facts)
        return self._bound[kernel.name][1]

    def prepare(self, program: Program, problem: Problem, tensors: Mapping[str, int]) -> c_void_p:
        entry = getattr(ctypes.CDLL(str(program.library)), program.entry_point)
        fields = (x.number if isinstance(x, Enumerator) else x for x in problem.launch_fields)
        shape = [n for x in (*fields, program.split) for n in (x if isinstance(x, tuple) else [x])]
        named, launch = {**tensors, "workspace_bytes": problem.workspace_bytes}, c_void_p()
        pointers = (c_void_p * len(problem.pointers))(*map(named.get, problem.pointers))
        self._call("prepare", byref(launch), entry, (c_long * len(shape))(*shape), pointers)
        if not launch:
            raise UnsupportedError
        return launch

    def run(self, launch: c_void_p) -> None:
        self._call("run", launch)

    def time(self, launch: c_void_p, scratch: int, size: int) -> float:
        milliseconds = c_float()
        self._call("time", launch, c_void_p(scratch), c_size_t(size), byref(milliseconds))
        return milliseconds.value

    def intercept(
        self,
        program: Program,
        problem: Problem,
        tensors: Mapping[str, int],
        on_launch: Callable[[bytes, Any, int, Any], object],
        on_fill: Callable[[int, int, int], object] = lambda *_: None,
    ) -> None:
        """Has CK's host code make its call, and runs nothing. See `cktune_record` in the shim."""
        callbacks = _OnLaunch(on_launch), _OnFill(on_fill)
        self._library.cktune_record(*callbacks)
        try:
            self.run(self.prepare(program, problem, tensors))
        finally:
            self._library.cktune_record(None, None)

    def dry_run(self, program: Program, problem: Problem) -> list[tuple[str, int]]:
        """The kernels that CK launches for `problem`, each with its threads per block."""
        launches = []

        def on_launch(name: bytes, _grid: object, threads: int, _arguments: object) -> None:
            launches.append((name.decode(), threads))

        self.intercept(program, problem, dict.fromkeys(problem.pointers, _NOWHERE), on_launch)
        return launches


def serve(session: Session, pose_as: str | None, task: Callable[[Session], object]) -> object:
    if pose_as:
        session.pose_as(pose_as)
    try:
        return task(session)
    except UnsupportedError:
        return Failure(Outcome.UNSUPPORTED, "CK's IsSupportedArgument refuses this problem")
    except RunError as error:
        return Failure(Outcome.CRASHED, str(error))
    except (OSError, MemoryError) as error:  # the machine's fault, not the instance's
        return error
