"""A site: a place in a model that computes a convolution, a Linear layer or a matmul."""

from collections.abc import Callable
from pickle import PicklingError
from typing import Any, NoReturn, Self

import torch
from torch import Tensor, nn
from torch._C._dynamo.guards import TensorGuards
from torch.autograd import forward_ad

from cktune.torch import ops
from cktune.torch.calls import Call, Options, activate, compute, is_plain

_LAYERS = {
    nn.Linear: "linear",
    nn.Conv1d: "conv1d",
    nn.Conv2d: "conv2d",
    nn.Conv3d: "conv3d",
    **{getattr(nn, f"ConvTranspose{n}d"): f"conv_transpose{n}d" for n in "123"},
}


class Site:
    """`kernels` has each tuned call, with the name of its kernel. `torch.compile` traces `run`."""

    def __init__(self, function: str, activation: str) -> None:
        self.function, self.activation = function, activation
        self.kernels: list[tuple[Call, str]] = []
        self.device = torch.device("cpu")
        # For each kernel, the last call that ran it: its `_state`, and a check of its tensors.
        self._repeats: dict[ops.Loaded, tuple[object, Callable[..., bool]]] = {}

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise PicklingError(
            "an optimized model cannot be pickled; save its state_dict, and its kernels with "
            "cktune.torch.save"
        )

    def run(self, input: Tensor, weight: Tensor, bias: Tensor | None, options: Options) -> Tensor:
        if not ops.is_watched():
            state = _state(bias, options)
            for loaded, (known, check) in self._repeats.items():
                if known == state and (
                    check(input, weight) if bias is None else check(input, weight, bias)
                ):
                    return loaded.run(input, weight, bias)
        if (output := self._offer(input, weight, bias, options)) is not None:
            return output
        return activate(self.activation, compute(self.function, options, input, weight, bias))

    def run_layer(self, layer: Any, input: Tensor) -> Tensor:
        own = layer._parameters  # several times as fast as `Module.__getattr__`
        weight = own["weight"] if "weight" in own else layer.weight  # noqa: SIM401
        bias = own["bias"] if "bias" in own else layer.bias  # noqa: SIM401
        if self.function == "linear":
            return self.run(input, weight, bias, ())
        if layer.padding_mode != "zeros":  # since the site was made
            return activate(self.activation, layer._conv_forward(input, weight, bias))
        options: Options = layer.stride, layer.padding, layer.dilation, layer.groups
        if layer.transposed:
            options = *options[:2], layer.output_padding, layer.groups, layer.dilation
        return self.run(input, weight, bias, options)

    def _offer(
        self, input: Tensor, weight: Tensor, bias: Tensor | None, options: Options
    ) -> Tensor | None:
        """None leaves the call to PyTorch."""
        if not (is_plain(input) and is_plain(weight) and (bias is None or is_plain(bias))):
            return None
        if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
            return None
        if not self.expects(input):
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
                if ops.is_watched():
                    output: Tensor = ops.OPS[self.function](input, weight, bias, name)
                    return output
                if (loaded := ops.LOADED[name]).is_beside(input, weight, bias):
                    self._remember(loaded, input, weight, bias, options)
                    return loaded.run(input, weight, bias)
        return None

    def _remember(
        self,
        loaded: ops.Loaded,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        options: Options,
    ) -> None:
        """Dynamo's guard compares the classes, types, devices, shapes, strides, `requires_grad` and
        dispatch keys in one call. The keys tell whether autocast is on, but not to which type."""
        if not torch._C._is_any_autocast_enabled():
            tensors = (input, weight) if bias is None else (input, weight, bias)
            guard = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
            repeat = _state(bias, options), guard.check
            self._repeats = self._repeats | {loaded: repeat}  # another thread may be in the loop


def _state(bias: Tensor | None, options: Options) -> object:
    """What else decides whether a call goes to a kernel."""
    return options, bias is None, torch.is_grad_enabled(), forward_ad._current_level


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
