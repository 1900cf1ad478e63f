"""A call of a convolution, a Linear layer or a matmul, with all that its kernel depends on."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch.nn import functional

DTYPES = {torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32"}
FUNCTIONS: dict[str, Any] = {
    name: getattr(functional, name)
    for name in ("linear", *(f"{kind}{n}d" for kind in ("conv", "conv_transpose") for n in "123"))
}
# A convolution's arguments after the bias, in PyTorch's order. Otherwise empty.
Options = tuple[int | str | tuple[int, ...], ...]


def is_plain(tensor: object) -> bool:
    """Whether a tensor is no more than its memory: no subclass, and no gradient to follow."""
    return (
        isinstance(tensor, Tensor)
        and (type(tensor) is Tensor or type(tensor) is nn.Parameter or _stands_for_plain(tensor))
        and tensor.layout is torch.strided
        and not tensor.is_nested
        and not (tensor.requires_grad and torch.is_grad_enabled())
    )


def _stands_for_plain(tensor: Tensor) -> bool:
    """While `torch.export` traces. A length that is left open is not the tuned one."""
    is_traced = type(tensor) is FakeTensor and torch.compiler.is_exporting()
    return is_traced and all(type(each) is int for each in tensor.shape)


@dataclass(frozen=True)
class Form:
    """A tensor without its values."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, tensor: Tensor) -> "Form":
        dtype = DTYPES.get(tensor.dtype, str(tensor.dtype))
        return cls(tuple(tensor.shape), tensor.stride(), dtype)

    def fits(self, tensor: Tensor) -> bool:
        if tensor.shape != self.shape or DTYPES.get(tensor.dtype) != self.dtype:
            return False
        return (strides := tensor.stride()) == self.strides or self.has_strides(strides)

    def has_strides(self, strides: tuple[int, ...]) -> bool:
        """The stride of a length of 1 means nothing."""
        for i, length in enumerate(self.shape):
            if length != 1 and strides[i] != self.strides[i]:
                return False
        return True


@dataclass(frozen=True)
class Call:
    """`function` is one of `FUNCTIONS` or "matmul", whose second operand counts as the weight.
    `activation` is "relu", "gelu" in its tanh form, or empty."""

    function: str
    activation: str
    options: Options
    input: Form
    weight: Form
    bias: Form | None
    output: Form

    @property
    def epilogue(self) -> str:
        return "_".join(filter(None, ["bias", self.activation])) if self.bias else "none"

    @property
    def is_transposed(self) -> bool:
        return self.function.startswith("conv_transpose")

    @property
    def channels(self) -> int:
        """Of a convolution's or a Linear layer's output."""
        return self.output.shape[1 - len(self.weight.shape)]

    def fits(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
        if not (self.input.fits(input) and self.weight.fits(weight)):
            return False
        return self.bias is None if bias is None else self.bias is not None and self.bias.fits(bias)

    def on_pytorch(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return activate(self.activation, compute(self.function, self.options, input, weight, bias))


def compute(
    function: str, options: Options, input: Tensor, weight: Tensor, bias: Tensor | None
) -> Tensor:
    if function == "matmul":
        return input @ weight
    output: Tensor = FUNCTIONS[function](input, weight, bias, *options)
    return output


def activate(activation: str, fresh: Tensor) -> Tensor:
    """`fresh` may be overwritten."""
    if activation == "relu":
        return fresh.relu() if fresh.requires_grad else fresh.relu_()
    return functional.gelu(fresh, approximate="tanh") if activation == "gelu" else fresh
