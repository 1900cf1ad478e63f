"""How a problem's tensors lie in memory."""

from dataclasses import dataclass
from math import prod
from typing import Any

from numpy.typing import NDArray

from cktune.solver import Conv, Gemm, Problem
from cktune.solver.ops.conv.layouts import as_operands


@dataclass(frozen=True)
class Tensor:
    """`lengths` are in CK's order. For a convolution that is group, batch (for the weight, K),
    channel, then space; for a matrix, rows and columns."""

    lengths: tuple[int, ...]
    order: tuple[int, ...]  # those dimensions in memory, slowest first
    gap: int = 0  # unused elements after each run of the fastest

    @property
    def stored_lengths(self) -> tuple[int, ...]:
        *slower, fastest = (self.lengths[dim] for dim in self.order)
        return (*slower, fastest + self.gap)

    @property
    def strides(self) -> tuple[int, ...]:
        stored = self.stored_lengths
        return tuple(prod(stored[self.order.index(dim) + 1 :]) for dim in range(len(stored)))

    def logical(self, stored: NDArray[Any]) -> NDArray[Any]:
        """A view of its memory, in CK's order and without the gaps."""
        used = stored.reshape(self.stored_lengths)[..., : self.lengths[self.order[-1]]]
        return used.transpose([self.order.index(dim) for dim in range(len(self.order))])


def tensors(problem: Problem) -> tuple[Tensor, ...]:
    """A, B, the epilogue's D, and the output."""
    if isinstance(problem, Gemm):
        m, n, k = problem.gemm
        shapes = zip(((m, k), (k, n), (m, n)), problem.layout, strict=True)
        gaps = (s - used for s, used in zip(problem.strides, problem.contiguous, strict=True))
        a, b, c = (Tensor(shape, (0, 1) if x == "r" else (1, 0), next(gaps)) for shape, x in shapes)
        return a, b, Tensor((1, n), (0, 1)), c
    assert isinstance(problem, Conv)
    p = problem

    def tensor(name: str, letters: str, space: str, *lengths: int) -> Tensor:
        return Tensor(lengths, tuple((letters + space[-p.ndim :]).index(letter) for letter in name))

    image, weight, output = p.layout.split("_")
    a, b, e = as_operands(
        p.direction,
        tensor(image, "GNC", "DHW", p.G, p.N, p.C, *p.input),
        tensor(weight, "GKC", "ZYX", p.G, p.K, p.C, *p.filter),
        tensor(output, "GNK", "DHW", p.G, p.N, p.K, *p.output),
    )
    bias = Tensor((p.G, 1, e.lengths[2], *[1] * p.ndim), e.order)
    return a, b, e if p.epilogue == "residual_relu" else bias, e


def workspace_bytes(problem: Problem) -> int:
    """With channels first, CK transposes all three tensors, and aligns two of them to 128."""
    return sum(problem.tensor_bytes) + 256 if problem.layout.startswith("NGC") else 0


def shape_argument(p: Problem) -> list[int]:
    """The numbers that `native/gemm.hpp` and `native/conv.hpp` read."""
    if isinstance(p, Gemm):
        return [*p.gemm, *p.strides]
    assert isinstance(p, Conv)
    a, b, _, e = tensors(p)
    bias_strides = (e.lengths[2], 0, 1, *[0] * p.ndim)
    d_strides = bias_strides if p.epilogue.startswith("bias") else e.strides
    return [
        *(*a.lengths, *a.strides, *b.lengths, *b.strides),
        *(*e.lengths, *d_strides, *e.lengths, *e.strides),
        *(*p.strides, *p.dilations, *p.left_pads, *p.right_pads),
    ]
