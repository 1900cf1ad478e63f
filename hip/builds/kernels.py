"""Building only some of an instance's kernels. CK compiles one for each way through its loop, and
a problem launches one or two of them."""

import re
from pathlib import Path

Kernels = frozenset[str]  # by mangled name
ALL = Kernels()
_KERNEL = re.compile(rb"define [a-z_ ]*?amdgpu_kernel void @([\w.$]+)(\(.*)", re.S)


def keep_only(kernels: Kernels, source: Path, result: Path) -> None:
    """Copies unoptimised IR. Each other kernel becomes internal, so that the optimiser drops it
    first. An empty kernel takes its name, since CK asks HIP about kernels that it never runs."""
    with source.open("rb") as lines, result.open("wb") as kept:
        for line in lines:
            if (kernel := _KERNEL.match(line)) and kernel[1].decode() not in kernels:
                name, rest = kernel[1], kernel[2].replace(b" comdat", b"")
                kept.write(b"define amdgpu_kernel void @%b() {\nret void\n}\n" % name)
                kept.write(b"define internal amdgpu_kernel void @%b.dropped%b" % (name, rest))
            else:
                kept.write(line)
