"""How a problem's tensors lie in memory."""

from dataclasses import dataclass
from math import prod

from cktune.solver import Conv


@dataclass(frozen=True)
class Tensor:
    """`lengths` are in CK's order: group, batch (for the weight, K), channel, then space."""

    lengths: tuple[int, ...]
    order: tuple[int, ...]  # those dimensions in memory, slowest first

    @property
    def stored_lengths(self) -> tuple[int, ...]:
        return tuple(self.lengths[dim] for dim in self.order)

    @property
    def strides(self) -> tuple[int, ...]:
        stored = self.stored_lengths
        return tuple(prod(stored[self.order.index(dim) + 1 :]) for dim in range(len(stored)))


def tensors(p: Conv) -> tuple[Tensor, Tensor, Tensor]:
    """Input, weight and output."""

    def tensor(name: str, letters: str, space: str, *lengths: int) -> Tensor:
        return Tensor(lengths, tuple((letters + space[-p.ndim :]).index(letter) for letter in name))

    a, b, e = p.layout.split("_")
    return (
        tensor(a, "GNC", "DHW", p.G, p.N, p.C, *p.input),
        tensor(b, "GKC", "ZYX", p.G, p.K, p.C, *p.filter),
        tensor(e, "GNK", "DHW", p.G, p.N, p.K, *p.output),
    )


def shape_argument(p: Conv) -> list[int]:
    """The numbers that `native/conv_fwd.hpp` reads."""
    a, b, e = tensors(p)
    bias_strides = (p.K, 0, 1, *[0] * p.ndim)
    d_strides = e.strides if p.epilogue == "residual_relu" else bias_strides
    return [
        *(*a.lengths, *a.strides, *b.lengths, *b.strides),
        *(*e.lengths, *d_strides, *e.lengths, *e.strides),
        *(*p.strides, *p.dilations, *p.left_pads, *p.right_pads),
    ]
