"""Running a model on its example inputs, with no lasting effect."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from cktune.torch.calls import is_plain

_LOCK = threading.RLock()  # on the settings of PyTorch that all threads share


class Example:
    """A tuple or a list is the model's arguments, a mapping its keywords, and anything else its
    one argument."""

    def __init__(self, inputs: object) -> None:
        self._args: Any = inputs if isinstance(inputs, tuple | list) else (inputs,)
        self._kwargs: Any = {}
        if isinstance(inputs, Mapping):
            self._args, self._kwargs = (), dict(inputs)

    def fresh(self) -> tuple[Any, Any]:
        """A model may overwrite its inputs."""
        with torch.no_grad():
            copies: tuple[Any, Any] = tree_map_only(Tensor, _clone, (self._args, self._kwargs))
        return copies

    def run(self, model: nn.Module, mode: AbstractContextManager[object]) -> list[Tensor]:
        """The tensors of the output. Every run draws the same random numbers."""
        with inference():
            (args, kwargs), was_fast = self.fresh(), torch.backends.mha.get_fastpath_enabled()
            torch.backends.mha.set_fastpath_enabled(False)  # it would hide a Transformer's layers
            try:
                with mode:
                    output = model(*args, **kwargs)
            finally:
                torch.backends.mha.set_fastpath_enabled(was_fast)
        return [each for each in tree_leaves(output) if isinstance(each, Tensor)]


@contextmanager
def inference() -> Iterator[None]:
    """Takes no gradients, and leaves the random generators as they were."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with _LOCK, torch.random.fork_rng(gpus), torch.inference_mode(False), torch.no_grad():
        yield


def _clone(tensor: Tensor) -> Tensor:
    """With the tensor's strides, even where it has gaps."""
    if not is_plain(tensor) or not tensor.numel():
        return tensor.clone()
    memory = tensor.as_strided((extent(tensor),), (1,)).clone()
    return memory.as_strided(tensor.shape, tensor.stride())


def extent(tensor: Tensor) -> int:
    """The elements from a tensor's first to its last."""
    return 1 + sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
