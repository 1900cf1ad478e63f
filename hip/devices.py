"""Which back end runs the kernels, and on what device."""

import ctypes
import os
from dataclasses import dataclass, replace
from pathlib import Path

from cktune.hip.outcomes import Failure, SetupError
from cktune.hip.runtimes import Backend, Runtimes
from cktune.hip.session import DeviceFacts, Session
from cktune.solver import InputError, Target, find_target
from cktune.solver.targets import Chip

NEEDS = {
    Backend.ROCM: "an AMD GPU, its amdgpu driver, and access to /dev/kfd",
    Backend.CUDA: "an NVIDIA GPU and its driver",
    Backend.CPU: "an x86-64 processor with AVX2",
}


@dataclass(frozen=True)
class Device:
    backend: Backend
    name: str
    target: Target  # what is compiled for
    chip: Chip  # what the estimate ranks for
    compute_units: int
    free_bytes: int


def likely_backends() -> list[Backend]:
    """Those whose driver is present, best first."""
    present = {
        Backend.ROCM: Path("/dev/kfd").exists() or Path("/dev/dxg").exists(),  # the latter on WSL
        Backend.CUDA: _has_nvidia_driver(),
        Backend.CPU: True,
    }
    return [backend for backend in Backend if present[backend]]


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def find_device(runtimes: Runtimes, backend: Backend, target: Target | None) -> Device:
    """Raises `SetupError` if this back end has no device that can run code for `target`."""
    facts = runtimes.call(backend, "", Session.device, seconds=120)
    if isinstance(facts, Failure):
        raise SetupError(f"the {backend} back end needs {NEEDS[backend]}: {facts.message}")
    if backend is Backend.ROCM:
        return amd_device(facts, target)
    assert target is not None, "only an AMD GPU names its own target"
    if backend is Backend.CUDA:
        chip = _nvidia_chip(facts, target)
        return Device(backend, facts.name, target, chip, facts.multiprocessors, facts.free_bytes)
    return Device(backend, "cpu", target, target.chip, 0, facts.free_bytes)


def amd_device(facts: DeviceFacts, wanted: Target | None) -> Device:
    name = facts.name or facts.arch
    try:
        target = find_target(facts.arch)
    except InputError:
        raise SetupError(f"CK's kernels do not run on this GPU, {name} ({facts.arch})") from None
    if wanted and wanted != target:
        raise SetupError(
            f"the GPU is {name} ({target.name}), which cannot run code for {wanted.name}; "
            "HIP_VISIBLE_DEVICES chooses another"
        )
    # On RDNA, HIP counts work-group processors, which have two compute units each.
    in_pairs = target.wave == 32 and os.environ.get("GPU_ENABLE_WGP_MODE") != "0"
    units = facts.multiprocessors * (2 if in_pairs else 1)
    clock_ghz = facts.clock_khz / 1e6 or target.chip.clock_ghz
    chip = replace(target.chip, compute_units=units, clock_ghz=clock_ghz)
    return Device(Backend.ROCM, name, target, chip, units, facts.free_bytes)


def _nvidia_chip(facts: DeviceFacts, target: Target) -> Chip:
    return Chip(
        compute_units=facts.multiprocessors,
        clock_ghz=facts.clock_khz / 1e6,
        memory_gb_s=2 * facts.memory_clock_khz * facts.bus_bits / 8e6 or 500,
        wave=32,
        lanes=128,
        simds=4,
        max_waves=facts.max_threads // 32,
        registers=facts.registers,
        lds_bytes=facts.lds_bytes,
        has_dot=False,
        matrix=target.matrix,
        matrix_rate=512,  # about what shared memory can feed to the tensor cores
    )
