"""AMD code objects: what they say of their kernels, and how host code carries them."""

import struct
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import msgpack
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection

from cktune.hip.results import Resources


@dataclass(frozen=True)
class KernelFacts:
    resources: Resources
    launch_bound: int
    argument_bytes: int
    arguments: tuple[tuple[int, int], ...]  # the offset and the size of each that the host passes


@lru_cache(maxsize=64)  # a path names its content
def read_kernels(path: Path) -> dict[str, KernelFacts]:
    """By mangled name, from the MessagePack note that the HIP runtime itself reads."""
    with path.open("rb") as file:
        (metadata,) = (
            msgpack.unpackb(note["n_descdata"])
            for section in ELFFile(file).iter_sections()
            if isinstance(section, NoteSection)
            for note in section.iter_notes()
            if note["n_name"] == "AMDGPU"
        )
    return {
        kernel[".name"]: KernelFacts(
            Resources(
                vgprs=kernel[".vgpr_count"],
                sgprs=kernel[".sgpr_count"],
                lds_bytes=kernel[".group_segment_fixed_size"],
                scratch_bytes=kernel[".private_segment_fixed_size"],
                vgpr_spills=kernel[".vgpr_spill_count"],
                sgpr_spills=kernel[".sgpr_spill_count"],
            ),
            launch_bound=kernel[".max_flat_workgroup_size"],
            argument_bytes=kernel[".kernarg_segment_size"],
            arguments=tuple(
                (argument[".offset"], argument[".size"])
                for argument in kernel.get(".args", ())
                if not argument[".value_kind"].startswith("hidden_")
            ),
        )
        for kernel in metadata["amdhsa.kernels"]
    }


def bundle(code_object: bytes, arch: str) -> bytes:
    """The offload bundle that the HIP runtime expects: an empty host entry, then the code.

    clang-offload-bundler writes the same bytes, but many installations of clang lack it.
    """
    start = 4096
    entries = {
        "host-x86_64-unknown-linux-gnu-": 0,
        f"hipv4-amdgcn-amd-amdhsa--{arch}": len(code_object),
    }
    head = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    for name, size in entries.items():
        head += struct.pack("<QQQ", start, size, len(name)) + name.encode()
    return head.ljust(start, b"\0") + code_object
