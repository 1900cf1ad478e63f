"""What a verdict of `cpu` or `cuda` rests on, so that it expires when any of that changes."""

from functools import cache
from pathlib import Path

from cktune.hip.cache import digest
from cktune.solver import ops

_SOURCES = ("emulation/*.py", "verify/*.py", "native/*.cpp")
_HEADERS = ("native/instructions.hpp", "native/matrix.hpp", "native/standin.hpp")


@cache
def emulation_version() -> str:
    patterns = (*_SOURCES, *_HEADERS)
    files = sorted(file for pattern in patterns for file in Path(__file__).parent.glob(pattern))
    references = sorted(Path(ops.__file__).parent.rglob("reference.py"))
    return f"emulation {digest([*files, *references])[:12]}"
