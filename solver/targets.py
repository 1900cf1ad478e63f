"""The AMD GPUs that CK compiles for, and the figures that the cost estimate needs of any GPU."""

import re
from dataclasses import dataclass, replace

from cktune.solver.errors import unknown

KIB = 1024


@dataclass(frozen=True, kw_only=True)
class Chip:
    """Data-sheet figures of one GPU. Counts are per compute unit (on NVIDIA, per SM)."""

    compute_units: int
    clock_ghz: float
    memory_gb_s: float
    wave: int
    lanes: int  # fp32 lanes that issue in one cycle
    simds: int
    max_waves: int
    registers: int  # 32-bit vector registers, over all lanes
    lds_bytes: int
    has_dot: bool = True  # one instruction multiplies and sums 32 bits of fp16 or int8
    thread_registers: int = 256  # the most that one thread can address
    matrix: str = ""  # the generation of its matrix cores, in `matrix_cores.GENERATIONS`
    matrix_rate: float = 0  # fp16 multiply-adds that they do in one cycle


@dataclass(frozen=True)
class Target:
    """One `--offload-arch`. `chip` describes the first of `products`."""

    name: str
    chip: Chip
    products: tuple[str, ...]

    @property
    def wave(self) -> int:
        return self.chip.wave

    @property
    def matrix(self) -> str:
        return self.chip.matrix

    @property
    def lds_bytes(self) -> int:
        """The most that one block may allocate."""
        return self.chip.lds_bytes


def _target(name: str, design: Chip, units: int, ghz: float, gb_s: float, products: str) -> Target:
    chip = replace(design, compute_units=units, clock_ghz=ghz, memory_gb_s=gb_s)
    return Target(name, chip, tuple(products.split()))


_GCN = Chip(
    compute_units=0,
    clock_ghz=0,
    memory_gb_s=0,
    wave=64,
    lanes=64,
    simds=4,
    max_waves=40,
    registers=64 * KIB,
    lds_bytes=64 * KIB,
)
_CDNA1 = replace(_GCN, registers=128 * KIB, thread_registers=512, matrix="gfx908", matrix_rate=512)
_CDNA2 = replace(_CDNA1, max_waves=32, matrix="gfx90a")
_CDNA3 = replace(_CDNA2, matrix="gfx942", matrix_rate=1024)
_CDNA4 = replace(_CDNA3, lds_bytes=160 * KIB, matrix="gfx950", matrix_rate=2048)
_RDNA2 = replace(_GCN, wave=32, simds=2, max_waves=32)
_RDNA3 = replace(_RDNA2, matrix="gfx11", matrix_rate=256)
_RDNA3_WIDE = replace(_RDNA3, registers=96 * KIB)
_RDNA4 = replace(_RDNA3_WIDE, matrix="gfx12", matrix_rate=512)

TARGETS = {
    target.name: target
    for target in (
        _target("gfx906", _GCN, 60, 1.7, 1024, "MI50 MI60"),
        _target("gfx908", _CDNA1, 120, 1.5, 1229, "MI100"),
        _target("gfx90a", _CDNA2, 104, 1.7, 1638, "MI210 MI250 MI250X"),
        _target("gfx942", _CDNA3, 304, 2.1, 5300, "MI300X MI300A MI308X MI325X"),
        _target("gfx950", _CDNA4, 256, 2.4, 8000, "MI355X MI350X"),
        _target("gfx1030", _RDNA2, 80, 2.2, 512, "RX6900XT RX6950XT RX6800XT RX6800 W6800 V620"),
        _target("gfx1031", _RDNA2, 40, 2.5, 384, "RX6700XT RX6750XT"),
        _target("gfx1032", _RDNA2, 32, 2.5, 256, "RX6600XT RX6600 W6600"),
        _target("gfx1034", _RDNA2, 16, 2.8, 144, "RX6500XT"),
        _target("gfx1035", _RDNA2, 12, 2.2, 102, "680M"),
        _target("gfx1036", _RDNA2, 2, 2.2, 83, "Raphael"),
        _target("gfx1100", _RDNA3_WIDE, 96, 2.5, 960, "RX7900XTX RX7900XT W7900 W7800"),
        _target("gfx1101", _RDNA3_WIDE, 60, 2.4, 624, "RX7800XT RX7700XT W7700"),
        _target("gfx1102", _RDNA3, 32, 2.6, 288, "RX7600 RX7600XT"),
        _target("gfx1103", _RDNA3, 12, 2.7, 120, "780M"),
        _target("gfx1150", _RDNA3, 16, 2.9, 120, "890M"),
        _target("gfx1151", _RDNA3_WIDE, 40, 2.9, 256, "8060S"),
        _target("gfx1152", _RDNA3, 8, 3.0, 120, "860M"),
        _target("gfx1200", _RDNA4, 32, 3.1, 320, "RX9060XT"),
        _target("gfx1201", _RDNA4, 64, 2.9, 640, "RX9070XT RX9070 R9700"),
    )
}
_NAMES = TARGETS | {product: target for target in TARGETS.values() for product in target.products}


def find_target(name: str | Target) -> Target:
    """The target of `gfx942`, `gfx942:sramecc+:xnack-` or `AMD Instinct MI300X`."""
    if isinstance(name, Target):
        return name
    bare = re.sub(r":.*|amd|instinct|radeon|pro|[\s_-]", "", name.lower())
    for known, target in _NAMES.items():
        if known.lower() == bare:
            return target
    raise unknown("arch", name, _NAMES if not bare.startswith("gfx") else TARGETS)
