"""A problem's tensors, and how they lie in memory."""

from dataclasses import dataclass
from math import prod

DTYPE_BYTES = {"fp16": 2, "bf16": 2, "fp32": 4, "int8": 1, "fp8": 1, "bf8": 1}


@dataclass(frozen=True)
class Tensor:
    """`lengths` are in CK's order. For a convolution that is group, batch (for the weight, K),
    channel, then space; for a matrix, rows and columns."""

    name: str  # of its pointer, in the op's launch.hpp
    dtype: str
    lengths: tuple[int, ...]
    order: tuple[int, ...]  # those dimensions in memory, slowest first
    gap: int = 0  # unused elements after each run of the fastest
    is_in_place: bool = False  # an input that the output overwrites
    is_scale: bool = False  # holds factors of another input

    @property
    def stored_lengths(self) -> tuple[int, ...]:
        *slower, fastest = (self.lengths[dim] for dim in self.order)
        return (*slower, fastest + self.gap)

    @property
    def bytes(self) -> int:
        return prod(self.stored_lengths) * DTYPE_BYTES[self.dtype]
