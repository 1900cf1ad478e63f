"""A copy of a model's modules, some of which run sites. The model itself is never changed."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from cktune.solver import InputError
from cktune.torch.fusion import Rewritten, SiteMaker
from cktune.torch.sites import layer_function
from cktune.torch.tracing import Arguments, UntraceableError


def plain_copy(model: nn.Module, *, own_buffers: bool = False) -> nn.Module:
    """The copy has the model's parameters, whatever is later done to either. It shares the buffers
    too, unless it is to be run without a trace of that in the model."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not a {type(model).__name__}")
    is_compiled = isinstance(model, torch.jit.ScriptModule) or "_orig_mod" in model._modules
    if is_compiled or any(vars(each).get("_compiled_call_impl") for each in model.modules()):
        raise InputError("give the model as it was before it was compiled, and compile the result")
    if any(map(nn.parameter.is_lazy, model.parameters())):
        raise InputError("the model has lazy modules; run it once first")
    copies: dict[int, nn.Module] = {}

    def copied(module: nn.Module | None) -> nn.Module | None:
        if module is None or isinstance(module, torch.jit.ScriptModule):
            return module
        if id(module) not in copies:
            kind: Any = vars(type(module)).get("_cktune_base", type(module))
            new = copies[id(module)] = object.__new__(kind)
            for name, value in vars(module).items():
                if not name.startswith("_cktune"):
                    vars(new)[name] = copy(value) if name in _HOOKS else value
            children = {name: copied(child) for name, child in module._modules.items()}
            vars(new)["_modules"] = children
            if own_buffers:
                buffers = module._buffers.items()
                vars(new)["_buffers"] = {k: v if v is None else v.clone() for k, v in buffers}
        return copies[id(module)]

    copied(model)
    return copies[id(model)]


_HOOKS = {name for name in vars(nn.Module()) if "hooks" in name}


def install_sites(model: nn.Module, traced: Mapping[str, Arguments], make_site: SiteMaker) -> None:
    """Changes `model`, which is a plain copy. `traced` has the modules whose own code may be
    rewritten, each with the arguments that it is called with."""
    changes: list[tuple[nn.Module, object]] = []
    for path, module in model.named_modules():
        if function := layer_function(module):
            if site := make_site(path or function, function, "", module):
                changes.append((module, site))
        elif path in traced:
            with suppress(UntraceableError):
                if (rewritten := Rewritten(module, path, traced[path], make_site)).sites:
                    changes.append((module, rewritten))
    for module, own in changes:
        vars(module)["_cktune"] = own
        base: Any = type(module)
        module.__class__ = _subclass(base, isinstance(own, Rewritten))
    for module, own in changes:
        if isinstance(own, Rewritten):
            own.guard(module)
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer) and any(
            "_cktune" in vars(each) for each in module.children()
        ):  # its fast path, which this turns off, would take the children's weights and call none
            module.activation_relu_or_gelu = 0


@cache
def _subclass(base: Any, is_rewritten: bool) -> Any:
    """A slice of a Sequential has its class too, and has no sites."""

    def of_layer(self: Any, input: Tensor) -> Any:
        own = self._cktune
        return base.forward(self, input) if own is None else own.run_layer(self, input)

    def of_transposed(self: Any, input: Tensor, output_size: object = None) -> Any:
        if output_size is None:
            return of_layer(self, input)
        return base.forward(self, input, output_size)

    def reduce(self: Any, _: int) -> object:
        """For `deepcopy`, and so that `pickle` gets as far as a site, which says what to do."""
        return _blank, (base, is_rewritten), self.__getstate__()

    def of_rewritten(self: Any, *args: object, **kwargs: object) -> Any:
        own = self._cktune
        if own is None or not own.applies(self, args, kwargs):
            return base.forward(self, *args, **kwargs)
        return own.forward(self, *[x for x in (*args, *kwargs.values()) if isinstance(x, Tensor)])

    is_transposed = issubclass(base, nn.modules.conv._ConvTransposeNd)
    forward: Any = of_rewritten if is_rewritten else of_transposed if is_transposed else of_layer
    forward.__signature__ = inspect.signature(base.forward)
    members = {"forward": forward, "__reduce_ex__": reduce, "_cktune": None, "_cktune_base": base}
    return type(base)(base.__name__, (base,), members)


def _blank(base: Any, is_rewritten: bool) -> Any:
    return object.__new__(_subclass(base, is_rewritten))
