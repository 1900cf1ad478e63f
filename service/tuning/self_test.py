"""`cktune doctor --test`: one kernel from source to a verified result, step by step."""

import os
import shlex
import time
from collections.abc import Iterator

from cktune.codegen import compile_flags, instance_line
from cktune.hip.executor import LocalExecutor
from cktune.hip.results import Backend, Failure, Measurement, SetupError
from cktune.hip.run.devices import backends_with_drivers
from cktune.hip.settings import BuildSettings
from cktune.hip.toolchain.rocm import driver_archs
from cktune.solver import CktuneError, Target, find_target, read_problem, solve

_PROBLEM = read_problem("gemm fp16 M=128 N=128 K=256 layout=rrr")
_TILE = {"MPerBlock": 32, "NPerBlock": 32}  # quick to build
_VARIABLES = ("HIP_", "ROCR_", "ROCM_", "HSA_", "GPU_", "CUDA_VISIBLE", "LD_PRELOAD", "LD_LIBRARY")

Finding = tuple[str, str]


def self_test(
    settings: BuildSettings, target: Target | None, backend: str | None
) -> tuple[list[Finding], bool]:
    """The findings as far as the test got, and whether it passed. Where there is a GPU's driver, no
    lesser back end can pass in its place."""
    variables = (f"{name}={os.environ[name]}" for name in os.environ if name.startswith(_VARIABLES))
    findings = [
        ("variables", shlex.join(sorted(variables)) or "none"),
        ("the driver's targets", ", ".join(sorted(driver_archs())) or "none"),
    ]
    backend = backend or backends_with_drivers()[0]
    target = target or (None if backend == Backend.ROCM else find_target("gfx942"))
    try:
        with LocalExecutor.open(target, backend, ops=[_PROBLEM.op], settings=settings) as executor:
            for finding in _steps(executor):
                findings.append(finding)
    except CktuneError as error:
        return [*findings, ("result", f"FAILED: {'; '.join(str(error).splitlines())}")], False
    return [*findings, ("result", f"passed on the {executor.device.backend} back end")], True


def _steps(executor: LocalExecutor) -> Iterator[Finding]:
    device, where = executor.device, executor.environment
    (instance,) = solve(_PROBLEM, arch=device.target, pins=_TILE, limit=1)
    addresses = "".join(f", at {gpu.address}" for gpu in device.gpus)
    yield "device", f"{device.name}, for {where.arch}{addresses}"
    yield "runtime", where.runtime
    yield "flags", shlex.join(compile_flags(device.target, shlex.split(where.flags)))
    yield "problem", str(_PROBLEM)
    yield "instance", instance_line(instance)

    started = time.monotonic()
    (build,) = executor.build([instance])
    plan = build if isinstance(build, Failure) else executor.plan(build, _PROBLEM)
    if not isinstance(plan, Failure):
        yield "build", f"{time.monotonic() - started:.0f} s, {plan.resources.vgprs} VGPRs"
    result = (
        Measurement.failed(instance, plan) if isinstance(plan, Failure) else executor.measure(plan)
    )
    if not result.ok:
        raise SetupError(f"{result.outcome}: {result.message}")
    yield "verification", f"right, with {result.error:.2f} times the error of one rounding"
    caveat = "" if device.backend is Backend.ROCM else f" on {device.name}: not an AMD time"
    yield "time", f"{result.time_ms:.4g} ms{caveat}" if result.time_ms else "not timed"
