"""Running the compiler."""

import os
import re
import subprocess
from pathlib import Path

from cktune.hip.processes import Command, Processes
from cktune.hip.results import SetupError

TIME_LIMIT_SECONDS = 1800
# The pinned clang links its C++ library statically. Exported, that copy would mix with the
# machine's own, and crash where the two differ.
LINK_SHARED = ("-shared", "-fuse-ld=lld", "-Wl,--exclude-libs,ALL")
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # they spare clang most page faults


class CompileError(Exception):
    """The compiler refused the code."""


def run_compiler(processes: Processes, command: Command, cwd: Path) -> None:
    try:
        env = {**_HUGE_PAGES, **os.environ}
        done = processes.run(command, timeout=TIME_LIMIT_SECONDS, cwd=cwd, env=env)
    except subprocess.TimeoutExpired:
        raise CompileError(f"the compiler took over {TIME_LIMIT_SECONDS} s") from None
    if done.returncode == 0:
        return
    if "No space left on device" in done.stdout:
        raise SetupError(f"the disk that holds {cwd} is full; CKTUNE_CACHE moves the cache")
    errors = [line for line in done.stdout.splitlines() if "error: " in line]
    first = errors[0] if errors else f"the compiler ended with status {done.returncode}"
    # The driver's own complaints are about the flags, and would be the same for every instance.
    if re.search(r"unknown argument|unsupported option|Unknown command line", done.stdout):
        raise SetupError(f"the compiler refuses its flags: {done.stdout.splitlines()[0]}")
    raise CompileError(re.sub(r"^\S*/", "", first)[:500])
