"""Which back end runs the kernels, and on which devices."""

import ctypes
import logging
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from cktune.hip.cache import Cache
from cktune.hip.processes import Processes
from cktune.hip.results import Backend, Failure, SetupError
from cktune.hip.run.hip_api import DeviceFacts, Session, is_emulated
from cktune.hip.run.runtimes import Runtimes
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain import rocm
from cktune.hip.toolchain.find import Toolchain, set_up_toolchain
from cktune.hip.versions import emulation_version
from cktune.solver import InputError, Target, find_target
from cktune.solver.hardware.targets import TARGETS, Chip, named_target, product_of

log = logging.getLogger(__name__)

NEEDS = {
    Backend.ROCM: "an AMD GPU, its amdgpu driver, and access to /dev/kfd",
    Backend.CUDA: "an NVIDIA GPU and its driver",
    Backend.CPU: "an x86-64 processor with AVX2",
}
_MOST_HIDDEN = 8  # GPUs that have an index, but that the runtime does not list


@dataclass(frozen=True)
class Gpu:
    address: str  # on the PCI bus
    free_bytes: int
    selector: str | None = None  # the HIP_VISIBLE_DEVICES that shows only this GPU


@dataclass(frozen=True)
class Device:
    """One kind of device. A machine may have several `gpus` of that kind."""

    backend: Backend
    name: str
    target: Target  # what is compiled for
    compute_units: int = 0
    timed_chip: Chip | None = None  # None where nothing is timed
    gpus: tuple[Gpu, ...] = ()
    runtime: str = ""
    hip_runtime: Path | None = None

    @property
    def is_timed(self) -> bool:
        return self.timed_chip is not None

    @property
    def chip(self) -> Chip:
        """The chip that the estimate ranks for."""
        return self.timed_chip or self.target.chip

    def asked_for(self, backend: str | None) -> "Device":
        """NVIDIA's times mislead about an AMD GPU, so they are taken only when `cuda` is named."""
        is_unasked = self.backend is Backend.CUDA and backend != Backend.CUDA
        return replace(self, timed_chip=None) if is_unasked else self


def choose_device(
    settings: BuildSettings, backend: str | None, target: Target | None, processes: Processes
) -> tuple[Toolchain, Device]:
    """With no `backend`, the first of rocm, cuda and cpu that works."""
    choices = [Backend(backend)] if backend else likely_backends(settings)
    set_up = cache(partial(set_up_toolchain, settings, target, processes))
    for choice in choices:
        if target is None and choice is not Backend.ROCM:
            raise InputError("there is no AMD GPU here to take the target from; give --arch")
        toolchain = set_up(nvptx=choice is Backend.CUDA)
        try:
            device = find_device(settings, toolchain, processes, choice, target)
        except SetupError as error:
            if choice is choices[-1]:
                raise
            if choice is not Backend.ROCM or has_amd_driver():
                log.warning("Not using %s: %s", choice, error)
        else:
            break
    if not (target or toolchain.knows(device.target)):
        toolchain = set_up_toolchain(settings, device.target, processes)
    return toolchain, device


def likely_backends(settings: BuildSettings) -> list[Backend]:
    """The back ends worth trying, best first. An installed HIP runtime is tried in any case."""
    has_runtime = bool(rocm.installed_runtimes(settings))
    return list(dict.fromkeys([*[Backend.ROCM] * has_runtime, *backends_with_drivers()]))


def backends_with_drivers() -> list[Backend]:
    present = {Backend.ROCM: has_amd_driver(), Backend.CUDA: _has_nvidia_driver()}
    return [*(backend for backend, is_present in present.items() if is_present), Backend.CPU]


def has_amd_driver() -> bool:
    return is_emulated() or any(map(os.path.exists, ("/dev/kfd", "/dev/dxg")))  # the latter on WSL


def _has_nvidia_driver() -> bool:
    with suppress(OSError):
        return bool(ctypes.CDLL("libcuda.so.1"))
    return False


def find_device(
    settings: BuildSettings,
    toolchain: Toolchain,
    processes: Processes,
    backend: Backend,
    target: Target | None,
) -> Device:
    """Raises `SetupError` if this back end has no device that can run code for `target`."""
    if backend is Backend.ROCM:
        return _find_amd_device(settings, toolchain, processes, target)
    assert target is not None, "only an AMD GPU names its own target"
    with closing(Runtimes(toolchain, Cache(toolchain.cache), processes, None)) as runtimes:
        facts = runtimes.call(backend, "", Session.device, seconds=120)
    if isinstance(facts, Failure):
        raise SetupError(f"the {backend} back end needs {NEEDS[backend]}: {facts.message}")
    if backend is Backend.CPU:
        return Device(backend, "cpu", target, runtime=emulation_version())
    chip, gpu = _nvidia_chip(facts, target), Gpu(facts.address, facts.free_bytes)
    return Device(
        backend, facts.name, target, chip.compute_units, chip, (gpu,), emulation_version()
    )


def _find_amd_device(
    settings: BuildSettings, toolchain: Toolchain, processes: Processes, target: Target | None
) -> Device:
    archs = {target.name} if target else rocm.driver_archs() & TARGETS.keys()
    library = rocm.find_runtime(settings, archs)
    advice = ""
    if unknown := rocm.unknown_archs(library, archs):
        advice = (
            f"the HIP runtime {library} is too old for {', '.join(unknown)}; "
            "install a newer ROCm, or name one with CKTUNE_ROCM"
        )
    try:
        with closing(Runtimes(toolchain, Cache(toolchain.cache), processes, library)) as runtimes:
            device = amd_device(dict(_visible_gpus(runtimes)), target)
    except SetupError as error:
        raise SetupError("\n".join(filter(None, [str(error), advice]))) from None
    if advice:
        log.warning("Using %s (%s): %s.", device.name, device.target.name, advice)
    return replace(device, hip_runtime=library)


def _visible_gpus(runtimes: Runtimes) -> Iterator[tuple[str, DeviceFacts]]:
    """Each GPU with its selector, which cannot be derived from HIP's own numbering: HIP leaves out
    the GPUs that it cannot use."""
    count = runtimes.call(Backend.ROCM, "", Session.count_devices, seconds=120)
    if isinstance(count, Failure):
        raise SetupError(f"the rocm back end needs {NEEDS[Backend.ROCM]}: {count.message}")
    listed = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    selectors = listed.split(",") if listed else map(str, range(count + _MOST_HIDDEN))
    for selector in dict.fromkeys(filter(None, selectors)):
        facts = runtimes.call(Backend.ROCM, "", Session.device, seconds=120, gpu=selector)
        if not isinstance(facts, Failure):
            yield selector, facts
            if not (count := count - 1):
                return


def amd_device(gpus: dict[str, DeviceFacts], wanted: Target | None) -> Device:
    """The best kind among `gpus`: the product asked for, a discrete GPU, and then the largest."""
    kinds = {selector: _kind(facts) for selector, facts in gpus.items()}
    usable = {s: k for s, k in kinds.items() if k and (not wanted or k.target.name == wanted.name)}
    if not usable:
        seen = ", ".join(dict.fromkeys(f"{f.name} ({f.arch})".strip() for f in gpus.values()))
        cause = f"cannot run code for {wanted.name}" if wanted else "CK's kernels do not run on"
        raise SetupError(f"the HIP runtime has {seen or 'no GPU that opens'}, which {cause}")

    def merit(selector: str) -> tuple[bool, bool, int]:
        kind = usable[selector]
        is_named = bool(wanted and wanted.product and wanted.product == kind.target.product)
        return is_named, not gpus[selector].is_integrated, kind.compute_units

    best = usable[max(usable, key=merit)]
    if others := {kind.name for kind in usable.values() if kind != best}:
        log.info("Using %s and not %s; HIP_VISIBLE_DEVICES chooses.", best.name, ", ".join(others))
    alike = (Gpu(gpus[s].address, gpus[s].free_bytes, s) for s in usable if usable[s] == best)
    # An emulated GPU has no figures that matter, so the product that was asked for gives them.
    target = wanted if wanted and best.backend is Backend.EMULATOR else best.target
    return replace(best, target=target, gpus=tuple(alike))


def _kind(facts: DeviceFacts) -> Device | None:
    """None for a GPU that CK does not compile for."""
    if not named_target(facts.arch):
        return None
    target, version = find_target(facts.arch), facts.runtime_version
    runtime = f"HIP {version // 10**7}.{version // 10**5 % 100}.{version % 10**5}"
    if facts.is_emulated:
        return Device(Backend.EMULATOR, "rocjitsu", target, runtime=runtime)
    # On RDNA, HIP counts work-group processors, which have two compute units each.
    in_pairs = target.wave == 32 and os.environ.get("GPU_ENABLE_WGP_MODE") != "0"
    units = facts.multiprocessors * (2 if in_pairs else 1)
    name, named = facts.name, named_target(facts.name)
    if not any(map(str.isdigit, name)) and not named:  # as in AMD's containers
        figures = f"{facts.total_bytes / 2**30:.0f} GiB, {facts.clock_khz // 1000} MHz"
        name = f"{name or 'AMD GPU'} ({target.name}, {figures})"
    target = product_of(target, facts.name, units)  # HIP's figures do not give the bandwidth
    clock_ghz = facts.clock_khz / 1e6 or target.chip.clock_ghz
    chip = replace(target.chip, compute_units=units, clock_ghz=clock_ghz)
    return Device(Backend.ROCM, name, replace(target, chip=chip), units, chip, runtime=runtime)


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
