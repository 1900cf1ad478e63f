"""`cktune doctor`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from cktune.service.cli.options import ARCH_HELP
from cktune.service.cli.output import print_table
from cktune.solver import Target, find_target

if TYPE_CHECKING:
    from cktune.hip.toolchain import Toolchain


def doctor(
    arch: Annotated[str | None, Option(help=ARCH_HELP)] = None,
    setup: Annotated[bool, Option("--setup", help="Download what is missing, now.")] = False,
) -> None:
    """Show the toolchain and the back ends, and what to do about any that are missing."""
    from cktune.hip.settings import load_settings
    from cktune.hip.toolchain import find_toolchain

    settings, target = load_settings(), None if arch is None else find_target(arch)
    toolchain = find_toolchain(settings, target)
    if setup:
        toolchain = toolchain.set_up()
    rows = [
        *_parts(toolchain),
        ("cache", f"{toolchain.cache}"),
        ("compilers", f"{settings.compilers} at once"),
    ]
    if not toolchain.missing:
        rows += _backends(toolchain, target)
    print_table(("part", "found"), rows)
    if toolchain.missing:
        size = sum(part.megabytes for part in toolchain.missing)
        print(f"\nThe first build, or `cktune doctor --setup`, downloads the rest ({size} MB).")
        raise Exit(1)
    print("\nTo compile an exported header, add its flags to:")
    print(shlex.join([str(toolchain.clang), *toolchain.search_flags]))
    folder = toolchain.clang.resolve().parent
    if not any(folder.glob("clang-offload-bundler*")):
        print("This clang has no offload bundler: for a whole program, give ROCm's the -I folders.")


def _parts(toolchain: "Toolchain") -> Iterator[tuple[str, str]]:
    from cktune.hip.toolchain import PINNED_CK

    for name, path in (
        ("clang", toolchain.clang),
        ("HIP headers", toolchain.hip),
        ("device libraries", toolchain.device_libraries or toolchain.clang),
        ("CK", toolchain.ck),
    ):
        missing = [p for p in toolchain.missing if path.is_relative_to(p.folder(toolchain.cache))]
        yield (
            name,
            f"missing: cktune will set up {missing[0].what}, or {missing[0].instead}"
            if missing
            else str(path),
        )
    if not toolchain.missing:
        is_pinned = toolchain.ck_digest == PINNED_CK
        ck = "the pinned CK" if is_pinned else "not the pinned CK, so its results are kept apart"
        yield "versions", f"{toolchain.compiler}; {ck}"


def _backends(toolchain: "Toolchain", target: Target | None) -> Iterator[tuple[str, str]]:
    from cktune.hip.cache import Cache
    from cktune.hip.devices import NEEDS, find_device, likely_backends
    from cktune.hip.outcomes import SetupError
    from cktune.hip.processes import Processes
    from cktune.hip.runtimes import Backend, Runtimes

    runtimes = Runtimes(toolchain, Cache(toolchain.cache), Processes())
    for backend in Backend:
        found = f"not available: it needs {NEEDS[backend]}"
        if backend in likely_backends():
            # The stand-ins run code for any target.
            wanted = target or (None if backend is Backend.ROCM else find_target("gfx1030"))
            try:
                device = find_device(runtimes, backend, wanted)
            except SetupError as error:
                found = f"not available: {error}"
            else:
                units = f"{device.compute_units} compute units"
                found = {
                    Backend.ROCM: f"{device.name}, {device.target.name}, {units}",
                    Backend.CUDA: f"{device.name}; verifies, but its times are not AMD's",
                    Backend.CPU: "verifies, and cannot time",
                }[backend]
        yield f"{backend} back end", found
