"""Digests of cktune's own sources, so that what rests on a source expires when it changes."""

from functools import cache
from pathlib import Path

from cktune.hip.cache import digest
from cktune.solver import ops

_HIP, _OPS = Path(__file__).parent, Path(ops.__file__).parent


def native_sources() -> list[Path]:
    """All the C++ that goes into a build or runs one."""
    return [*sorted(_HIP.rglob("*.?pp")), *sorted(_OPS.rglob("*.hpp"))]


@cache
def emulation_version() -> str:
    """What a verdict of `cpu` or `cuda` rests on."""
    patterns = ("emulation/*.py", "emulation/native/*.?pp", "verify/*.py")
    files = sorted(file for pattern in patterns for file in _HIP.glob(pattern))
    return f"emulation {digest([*files, *sorted(_OPS.rglob('reference.py'))])[:12]}"
