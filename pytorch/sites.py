"""A site: a place in a model that computes a convolution, a Linear layer or a matmul."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from cktune.torch.calls import Call, Options, activate, compute, is_plain
from cktune.torch.ops import call_kernel

_LAYERS = {nn.Conv1d: "conv1d", nn.Conv2d: "conv2d", nn.Conv3d: "conv3d", nn.Linear: "linear"}


class Site:
    """`kernels` has each tuned call, with the name of its kernel. `torch.compile` traces `run`."""

    def __init__(self, function: str, activation: str) -> None:
        self.function, self.activation = function, activation
        self.kernels: list[tuple[Call, str]] = []
        self.device = torch.device("cpu")

    def run(self, input: Tensor, weight: Tensor, bias: Tensor | None, options: Options) -> Tensor:
        if (output := self._offer(input, weight, bias, options)) is not None:
            return output
        return activate(self.activation, compute(self.function, options, input, weight, bias))

    def run_layer(self, layer: Any, input: Tensor) -> Tensor:
        weight, bias = layer.weight, layer.bias
        if self.function == "linear":
            return self.run(input, weight, bias, ())
        if layer.padding_mode != "zeros":
            return activate(self.activation, layer._conv_forward(input, weight, bias))
        options = layer.stride, layer.padding, layer.dilation, layer.groups
        return self.run(input, weight, bias, options)

    def _offer(
        self, input: Tensor, weight: Tensor, bias: Tensor | None, options: Options
    ) -> Tensor | None:
        """None leaves the call to PyTorch."""
        if not (is_plain(input) and is_plain(weight) and (bias is None or is_plain(bias))):
            return None
        if forward_ad._current_level >= 0 or not self.expects(input):
            return None
        if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(self.device.type):
            dtype = torch.get_autocast_dtype(self.device.type)
            input, weight = _autocast(input, dtype), _autocast(weight, dtype)
            bias = None if bias is None else _autocast(bias, dtype)
        return self.launch(input, weight, bias, options)

    def expects(self, input: Tensor) -> bool:
        for call, _ in self.kernels:
            if input.shape == call.input.shape:
                return input.device == self.device
        return False

    def launch(
        self, input: Tensor, weight: Tensor, bias: Tensor | None, options: Options
    ) -> Tensor | None:
        for call, name in self.kernels:
            if call.options == options and call.fits(input, weight, bias):
                return call_kernel(self.function, input, weight, bias, name)
        return None


def _autocast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    is_cast = tensor.is_floating_point() and tensor.dtype is not torch.float64
    return tensor.to(dtype) if is_cast else tensor


def layer_function(module: nn.Module) -> str | None:
    """What the module computes, if that is one of PyTorch's layers with no code of its own."""
    kind = type(module)
    for layer, function in _LAYERS.items():
        if isinstance(module, layer):
            methods = ("forward", "_conv_forward")
            is_own = any(
                name in vars(module) or getattr(kind, name, None) is not getattr(layer, name, None)
                for name in methods
            )
            return (
                None if is_own or getattr(module, "padding_mode", "zeros") != "zeros" else function
            )
    return None
