"""A machine with AMD GPUs, as the fake HIP runtime plays it."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from cktune.hip.executor import LocalExecutor
from cktune.hip.processes import Processes
from cktune.hip.run import gpu_lock
from cktune.hip.toolchain import rocm
from cktune.hip.toolchain.find import NATIVE, set_up_toolchain
from cktune.solver import find_target


@pytest.fixture(scope="session")
def built(build_settings, tmp_path_factory):
    """Two installations with a runtime alone, under its soname, and two libraries of kernels."""
    folder = tmp_path_factory.mktemp("rocm")
    toolchain = set_up_toolchain(build_settings, None, Processes())
    soname = ["-Wl,-soname,libamdhip64.so.6", "-D__HIP_PLATFORM_AMD__", toolchain.hip_include_flag]
    for source, library, options in (
        ("fake_runtime.cpp", "real/lib/libamdhip64.so.6", soname),
        ("fake_runtime.cpp", "emulated/lib/libamdhip64.so.6", [*soname, "-DEMULATED"]),
        ("misbehaving.cpp", "candidates.so", [f"-I{NATIVE}"]),
        ("scripted.cpp", "scripted.so", [f"-I{NATIVE}"]),
    ):
        (folder / library).parent.mkdir(parents=True, exist_ok=True)
        shared = ["-std=c++20", "-shared", "-fPIC", "-fuse-ld=lld", f"-o{folder / library}"]
        subprocess.run(
            [toolchain.clang, *shared, *options, Path(__file__).with_name(source)], check=True
        )
    return folder


@pytest.fixture
def machine(built, build_settings, monkeypatch, tmp_path):
    """Opens an executor on a machine with these GPUs."""
    for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_ENABLE_WGP_MODE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(gpu_lock, "MACHINE_FOLDER", tmp_path)
    monkeypatch.setattr(rocm, "KFD_NODES", tmp_path)
    with ExitStack() as stack:

        def machine(*gpus, arch=None, backend="rocm", kind="real"):
            monkeypatch.setenv("FAKE_GPUS", "\n".join(gpus))
            settings = build_settings.model_copy(update={"rocm": built / kind})
            target = arch and find_target(arch)
            return stack.enter_context(LocalExecutor.open(target, backend, settings=settings))

        yield machine
