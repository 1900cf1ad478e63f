"""Running a user's whole HIP program on the cpu back end."""

import ctypes
import os
from functools import partial
from pathlib import Path

from cktune.hip.builds.builder import Build
from cktune.hip.builds.code_object import read_kernels
from cktune.hip.results import Backend


def run_program(executor, source, folder):
    """Its exit status and its output. The child process must be able to import this module."""
    (folder / "harness.hip").write_text(source)
    executor.drafter._compile(folder, executor.drafter._prelude.added_to)
    build, runtimes = Build(None, folder, "main"), executor.runtimes
    kernels = [
        runtimes.lower(Backend.CPU, build, name, aligned=True)
        for name in read_kernels(build.code_object)
        if "flush_icache" not in name  # for CK's own timing, which nothing launches
    ]
    task = partial(_call_main, library=build.library, kernels=kernels, output=folder / "output")
    status = runtimes.call(Backend.CPU, executor.device.target.name, task, seconds=300)
    return status, (folder / "output").read_text()


def _call_main(session, library, kernels, output):
    for kernel in kernels:
        session.bind(kernel)
    with Path(output).open("w") as file:
        os.dup2(file.fileno(), 1)
        status = ctypes.CDLL(str(library)).main()
    ctypes.CDLL(None).fflush(None)
    return status
