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
    calibration: str = ""  # the architecture whose fitted constants the estimate takes


@dataclass(frozen=True)
class Target:
    """One `--offload-arch`. `chip` describes `product`, or by default the first of `products`."""

    name: str
    chip: Chip
    products: tuple[str, ...]
    product: str | None = None

    def __hash__(self) -> int:  # it keys the solver's caches, where hashing `chip` would be slow
        return hash(self.name)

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
_CDNA3 = replace(_CDNA2, matrix="gfx942", matrix_rate=1024, calibration="gfx942")
_CDNA4 = replace(
    _CDNA3, lds_bytes=160 * KIB, matrix="gfx950", matrix_rate=2048, calibration="gfx950"
)
_RDNA2 = replace(_GCN, wave=32, simds=2, max_waves=32)
_RDNA3 = replace(_RDNA2, matrix="gfx11", matrix_rate=256)
_RDNA3_WIDE = replace(_RDNA3, registers=96 * KIB)
_RDNA4 = replace(_RDNA3_WIDE, matrix="gfx12", matrix_rate=512)

# Each product's compute units, boost clock in GHz and memory bandwidth in GB/s, from AMD's and
# TechPowerUp's tables. Where those have no figure, the target's first product supplies it. An
# integrated GPU's bandwidth is that of typical system memory. An MI250's figures are one die's.
# The MI308X's clock is in no data sheet, and is unconfirmed. The fit to that GPU's times of 8-bit
# GEMMs makes up for an error in it, but the estimate of a convolution rests on it.
_Figures = tuple[int, float, float]
_PRODUCTS: dict[str, tuple[Chip, dict[str, _Figures]]] = {
    "gfx906": (_GCN, {"MI50": (60, 1.7, 1024), "MI60": (64, 1.8, 1024), "VII": (60, 1.75, 1024)}),
    "gfx908": (_CDNA1, {"MI100": (120, 1.5, 1229)}),
    "gfx90a": (
        _CDNA2,
        {"MI210": (104, 1.7, 1638), "MI250": (104, 1.7, 1600), "MI250X": (110, 1.7, 1638)},
    ),
    "gfx942": (
        _CDNA3,
        {
            "MI300X": (304, 2.1, 5300),
            "MI300A": (228, 2.1, 5300),
            "MI308X": (80, 1.42, 5300),
            "MI325X": (304, 2.1, 6000),
        },
    ),
    "gfx950": (_CDNA4, {"MI355X": (256, 2.4, 8000), "MI350X": (256, 2.2, 8000)}),
    "gfx1030": (
        _RDNA2,
        {
            "RX6900XT": (80, 2.2, 512),
            "RX6950XT": (80, 2.31, 576),
            "RX6800XT": (72, 2.25, 512),
            "RX6800": (60, 2.1, 512),
            "W6800": (60, 2.32, 512),
            "V620": (72, 2.2, 512),
        },
    ),
    "gfx1031": (
        _RDNA2,
        {"RX6700XT": (40, 2.5, 384), "RX6750XT": (40, 2.6, 432), "RX6700": (36, 2.45, 320)},
    ),
    "gfx1032": (
        _RDNA2,
        {
            "RX6600XT": (32, 2.5, 256),
            "RX6650XT": (32, 2.64, 280),
            "RX6600": (28, 2.49, 224),
            "W6600": (28, 2.58, 224),
        },
    ),
    "gfx1034": (_RDNA2, {"RX6500XT": (16, 2.8, 144)}),
    "gfx1035": (_RDNA2, {"680M": (12, 2.2, 102)}),
    "gfx1036": (_RDNA2, {"Raphael": (2, 2.2, 83), "610M": (2, 2.2, 83)}),
    "gfx1100": (
        _RDNA3_WIDE,
        {
            "RX7900XTX": (96, 2.5, 960),
            "RX7900XT": (84, 2.39, 800),
            "RX7900GRE": (80, 2.25, 576),
            "W7900": (96, 2.5, 864),
            "W7800": (70, 2.53, 576),
        },
    ),
    "gfx1101": (
        _RDNA3_WIDE,
        {
            "RX7800XT": (60, 2.4, 624),
            "RX7700XT": (54, 2.54, 432),
            "RX7700": (40, 2.6, 622),
            "W7700": (48, 2.6, 576),
            "V710": (54, 2.0, 504),
        },
    ),
    "gfx1102": (_RDNA3, {"RX7600": (32, 2.6, 288), "RX7600XT": (32, 2.76, 288)}),
    "gfx1103": (_RDNA3, {"780M": (12, 2.7, 120), "760M": (8, 2.6, 120), "740M": (4, 2.5, 120)}),
    "gfx1150": (_RDNA3, {"890M": (16, 2.9, 120), "880M": (12, 2.9, 120)}),
    "gfx1151": (
        _RDNA3_WIDE,
        {
            "8060S": (40, 2.9, 256),
            "8065S": (40, 2.9, 256),
            "8050S": (32, 2.8, 256),
            "8040S": (16, 2.8, 256),
        },
    ),
    "gfx1152": (_RDNA3, {"860M": (8, 3.0, 120), "840M": (4, 3.0, 120)}),
    "gfx1200": (_RDNA4, {"RX9060XT": (32, 3.1, 320), "RX9060": (28, 2.99, 320)}),
    "gfx1201": (
        _RDNA4,
        {
            "RX9070XT": (64, 2.9, 640),
            "RX9070": (56, 2.52, 640),
            "RX9070GRE": (48, 2.79, 432),
            "R9700": (64, 2.92, 640),
            "R9700S": (64, 2.92, 640),
            "R9600D": (48, 2.9, 640),
        },
    ),
}
PRODUCTS = {
    product: Target(
        name,
        replace(design, compute_units=units, clock_ghz=ghz, memory_gb_s=gb_s),
        tuple(products),
        product,
    )
    for name, (design, products) in _PRODUCTS.items()
    for product, (units, ghz, gb_s) in products.items()
}
TARGETS = {
    target.name: replace(target, product=None)
    for target in PRODUCTS.values()
    if target.product == target.products[0]
}
_NAMES = {name.lower(): target for name, target in (TARGETS | PRODUCTS).items()}
_BRANDING = r":.*|amd|instinct|radeon|pro|graphics|\(tm\)|\b(ai|oam|vf|hf)\b|[\s_-]"


def named_target(name: str) -> Target | None:
    """The target of `gfx942`, `gfx942:sramecc+:xnack-` or `AMD Instinct MI300X`."""
    return _NAMES.get(re.sub(_BRANDING, "", name.lower()))


def product_of(target: Target, name: str, compute_units: int) -> Target:
    """The target's product with this name, or else the most similar, with these compute units."""
    named = named_target(name)
    if not (named and named.name == target.name):
        products = (PRODUCTS[each].chip for each in target.products)
        chip = min(products, key=lambda each: abs(each.compute_units - compute_units))
        named = replace(target, chip=chip)
    return replace(
        named, chip=replace(named.chip, compute_units=compute_units or named.chip.compute_units)
    )


def find_target(name: str | Target) -> Target:
    """As `named_target`, but an unknown name is an error."""
    if found := name if isinstance(name, Target) else named_target(name):
        return found
    is_arch = str(name).strip().lower().startswith("gfx")
    raise unknown("arch", str(name), TARGETS if is_arch else TARGETS | PRODUCTS)
