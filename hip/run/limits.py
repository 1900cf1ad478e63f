"""The memory that a problem may take, and the time after which a kernel counts as hung."""

import shutil
from math import ceil
from pathlib import Path

import psutil

from cktune.hip.results import Backend, SetupError
from cktune.hip.run import timing
from cktune.hip.run.devices import Device
from cktune.solver import Instance, Problem

_MOST_HOST_BYTES, _MOST_HOST_FLOPS = 2**30, 10**11  # on the CPU and on the emulator
_LEAST_LAUNCH_SECONDS = 20  # a first launch also loads the code
# Of one compute unit, or of the whole host. On a GPU it is under 1% of the slowest unit's peak.
_SLOWEST_FLOPS = {Backend.ROCM: 1e9, Backend.CUDA: 1e9, Backend.CPU: 2e7, Backend.EMULATOR: 2e5}


def check_room(problem: Problem, device: Device, cache: Path) -> None:
    size, memory = sum(problem.tensor_bytes), min(gpu.free_bytes for gpu in device.gpus)
    for what, needed, free in (
        (f"{device.name}'s memory", timing.device_bytes(problem), memory),
        ("host memory for its reference", 10 * size, psutil.virtual_memory().available),
        (f"disk under {cache}", 10 * size, shutil.disk_usage(cache).free),
    ):
        if needed > free:
            raise SetupError(
                f"the problem needs {needed / 2**30:.1f} GiB of {what}, "
                f"and {free / 2**30:.1f} GiB is free"
            )


def needs_gpu(problem: Problem) -> bool:
    return sum(problem.tensor_bytes) > _MOST_HOST_BYTES or problem.flops > _MOST_HOST_FLOPS


def launch_seconds(instance: Instance, problem: Problem, device: Device) -> int:
    """The time for the padded work at a rate that only a hang falls below."""
    m, n, k = (-(-whole // part) for whole, part in zip(problem.gemm, instance.tile, strict=True))
    blocks = problem.gemms * m * n
    busy_units = max(min(blocks * instance.split, device.compute_units), 1)
    rate = _SLOWEST_FLOPS[device.backend] * busy_units
    step = instance.tile.m * instance.tile.k * (instance.tile.n + problem.inner_k)
    return ceil(_LEAST_LAUNCH_SECONDS + 2 * blocks * k * step / rate)


def task_seconds(instance: Instance, problem: Problem, device: Device) -> float:
    """For a whole task: its launches, and its work on the host."""
    return 60 + 10 * launch_seconds(instance, problem, device) + sum(problem.tensor_bytes) / 1e7
