"""What a verdict of `cpu` or `cuda` rests on, so that it expires when any of that changes."""

from functools import cache
from pathlib import Path

from cktune.hip.cache import digest

_EMULATION = ("retarget.py", "instructions.py", "accumulators.py", "native/*.cpp")
_HEADERS = ("native/instructions.hpp", "native/matrix.hpp", "native/standin.hpp")
_VERIFICATION = ("reference.py", "truth.py", "numbers.py", "layout.py")


@cache
def emulation_version() -> str:
    patterns = (*_EMULATION, *_HEADERS, *_VERIFICATION)
    files = sorted(file for pattern in patterns for file in Path(__file__).parent.glob(pattern))
    return f"emulation {digest(files)[:12]}"
