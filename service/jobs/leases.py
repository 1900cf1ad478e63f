"""Names for those who claim jobs. On one machine, a name shows whether its process has died."""

import os
import uuid
from functools import cache
from pathlib import Path

import psutil


def new_holder() -> str:
    return f"{_machine()} {os.getpid()} {uuid.uuid4().hex}"


def is_dead(holder: str) -> bool:
    """True only if that is certain. Of a process elsewhere, only its lease can tell."""
    machine, *rest = holder.split()
    if machine != _machine():
        return False
    try:
        return psutil.Process(int(rest[0])).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


@cache
def _machine() -> str:
    """The same for processes that see each other's ids: one boot, one container, one user."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').readlink()}/{os.getuid()}"
    except OSError:
        return uuid.uuid4().hex
