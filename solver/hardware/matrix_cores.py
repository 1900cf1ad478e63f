"""The matrix instructions that CK picks on each generation of GPU.

An instruction multiplies an M x K piece of A by a K x N piece of B. The lanes of a wave come in
groups; each group holds one stretch of K, with a lane for each row or column.
"""

from typing import NamedTuple

WMMA_GENERATIONS = ("gfx11", "gfx12")

# For each generation and type: the elements of K in one lane, and the speed relative to fp16.
GENERATIONS: dict[str, dict[str, tuple[int, float]]] = {
    "gfx908": {"fp16": (4, 1), "bf16": (2, 1 / 2), "fp32": (1, 1 / 4), "int8": (4, 1)},
    "gfx90a": {"fp16": (4, 1), "bf16": (4, 1), "fp32": (1, 1 / 4), "int8": (4, 1)},
    "gfx942": {"fp16": (4, 1), "bf16": (4, 1), "fp32": (1, 1 / 8), "int8": (8, 2), "fp8": (8, 2)},
    "gfx950": {
        "fp16": (8, 1),
        "bf16": (8, 1),
        "fp32": (1, 1 / 16),
        "int8": (16, 2),
        "fp8": (32, 2),
    },
    "gfx11": {"fp16": (16, 1), "bf16": (16, 1), "int8": (16, 1)},
    "gfx12": {"fp16": (8, 1), "bf16": (8, 1), "int8": (8, 2), "fp8": (8, 2)},
}
for _types in GENERATIONS.values():  # the same instructions take bf8
    _types |= {"bf8": _types["fp8"]} if "fp8" in _types else {}


class Instruction(NamedTuple):
    groups: int
    k_per_lane: int


def sizes(generation: str, dtype: str) -> tuple[tuple[int, int], ...]:
    """The M x N of the instructions that CK's kernels can use."""
    if dtype not in GENERATIONS.get(generation, {}):
        return ()
    if generation in WMMA_GENERATIONS:
        return ((16, 16),)
    return ((16, 16), (32, 32), *([(4, 64)] if dtype in ("fp16", "fp32") else []))


def instruction(generation: str, dtype: str, n: int, k1: int) -> Instruction:
    """The one with `n` columns. On gfx950, CK takes gfx942's if K1 is too short for its own."""
    if generation in WMMA_GENERATIONS:
        return Instruction(1 if generation == "gfx11" else 2, GENERATIONS[generation][dtype][0])
    own = GENERATIONS[generation][dtype][0]
    is_older = generation == "gfx950" and (k1 < own or n == 64)
    return Instruction(64 // n, GENERATIONS["gfx942"][dtype][0] if is_older else own)
