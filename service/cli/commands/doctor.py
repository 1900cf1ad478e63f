"""`cktune doctor`."""

import platform
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from cktune.service.cli import options
from cktune.service.reports.table import table
from cktune.solver import Target, find_target

if TYPE_CHECKING:
    from cktune.hip.run.devices import Device
    from cktune.hip.settings import BuildSettings
    from cktune.hip.toolchain.find import Toolchain


def doctor(
    arch: Annotated[str | None, Option(help=options.ARCH_HELP)] = None,
    setup: Annotated[bool, Option("--setup", help="Download what is missing, now.")] = False,
    test: Annotated[
        bool, Option("--test", help="Build, run and verify one kernel, and report on it.")
    ] = False,
    backend: options.Backend = None,
) -> None:
    """Show the toolchain and the back ends, and what to do about any that are missing."""
    from importlib.metadata import version

    from cktune.hip.processes import Processes
    from cktune.hip.settings import load_settings
    from cktune.hip.toolchain.find import set_up_toolchain
    from cktune.hip.toolchain.stock import set_up_aiter

    settings, target = load_settings(), None if arch is None else find_target(arch)
    toolchain = set_up_toolchain(settings, target, Processes(), may_download=setup or test)
    if setup:
        set_up_aiter()
    own = f"{version('cktune')}, Python {platform.python_version()}, {platform.platform()}"
    rows = [
        ("cktune", own),
        *_parts(toolchain),
        ("cache", f"{toolchain.cache}"),
        ("compilers", f"{settings.compilers} at once"),
    ]
    if not toolchain.missing:
        rows += _backends(settings, toolchain, target)
    print(table({"part": name, "found": found} for name, found in rows))
    if toolchain.missing:
        size = sum(part.megabytes for part in toolchain.missing)
        print(f"\nThe first build, or `cktune doctor --setup`, downloads the rest ({size} MB).")
        raise Exit(1)
    if test:
        from cktune.service.tuning.self_test import self_test

        print(flush=True)
        report, has_passed = self_test(settings, target, backend)
        print(table({"test": name, "found": found} for name, found in report))
        raise Exit(0 if has_passed else 1)
    print("\nTo compile an exported header, add its flags to:")
    print(shlex.join([str(toolchain.clang), *toolchain.search_flags]))
    folder = toolchain.clang.resolve().parent
    if not any(folder.glob("clang-offload-bundler*")):
        print("This clang has no offload bundler: for a whole program, give ROCm's the -I folders.")


def _parts(toolchain: "Toolchain") -> Iterator[tuple[str, str]]:
    from cktune.hip.toolchain.find import PINNED_CK

    for name, path in (
        ("clang", toolchain.clang),
        ("HIP headers", toolchain.hip),
        ("device libraries", toolchain.device_libraries or toolchain.clang),
        ("CK", toolchain.ck),
    ):
        missing = [p for p in toolchain.missing if path.is_relative_to(p.folder(toolchain.cache))]
        advice = (f"missing: cktune will set up {each.what}, or {each.instead}" for each in missing)
        yield name, next(advice, str(path))
    if not toolchain.missing:
        is_pinned = toolchain.ck_digest == PINNED_CK
        ck = "the pinned CK" if is_pinned else "not the pinned CK, so its results are kept apart"
        yield "versions", f"{toolchain.compiler}; {ck}"


def _backends(
    settings: "BuildSettings", toolchain: "Toolchain", target: Target | None
) -> Iterator[tuple[str, str]]:
    from cktune.hip.processes import Processes
    from cktune.hip.results import Backend, SetupError
    from cktune.hip.run.devices import NEEDS, find_device, likely_backends

    likely = likely_backends(settings)
    for backend, needs in NEEDS.items():
        found = f"not available: it needs {needs}"
        if backend in likely:
            # The other back ends run code for any target.
            wanted = target or (None if backend is Backend.ROCM else find_target("gfx1030"))
            try:
                found = _describe(find_device(settings, toolchain, Processes(), backend, wanted))
            except SetupError as error:
                found = f"not available: {'; '.join(str(error).splitlines())}"
        yield f"{backend} back end", found


def _describe(device: "Device") -> str:
    runtime = f"{device.runtime} ({device.hip_runtime})"
    amd = f"{device.name}, {device.target.name}, {device.compute_units} compute units"
    return {
        "rocm": f"{len(device.gpus)} x {amd}; {runtime}",
        "emulator": f"an emulated {device.target.name}, which verifies and cannot time; {runtime}",
        "cuda": f"{device.name}; verifies, but its times are not AMD's",
        "cpu": "verifies, and cannot time",
    }[device.backend]
