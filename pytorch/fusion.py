"""A traced `forward`, with sites in place of its functional calls and of its layers that have an
activation to fuse."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from cktune.torch.calls import FUNCTIONS, Options
from cktune.torch.sites import Site, layer_function
from cktune.torch.tracing import HOOKS, Arguments, Trace, describe, read

# Takes a site's name, its function, its activation, and its layer if it has one. With None, the
# place stays as it is.
SiteMaker = Callable[[str, str, str, nn.Module | None], Site | None]

_RELUS = (functional.relu, torch.relu, torch.relu_, "relu", "relu_")
_MATMULS = (operator.matmul, torch.matmul, torch.bmm, torch.mm, "matmul", "bmm", "mm")
_CONV_DEFAULTS = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
_TRANSPOSED_DEFAULTS = {"stride": 1, "padding": 0, "output_padding": 0, "groups": 1, "dilation": 1}


class Rewritten:
    """`forward` takes the module and the call's tensors, wherever `applies` allows."""

    def __init__(
        self, module: nn.Module, path: str, arguments: Arguments, make_site: SiteMaker
    ) -> None:
        trace = Trace(module, arguments)
        self.arguments, self.sites = arguments, list[Site]()
        for node in list(trace.graph.nodes):
            self._replace(trace, module, path, node, make_site)
        code = trace.graph.python_code("self")
        exec(code.src, code.globals)
        self.forward: Callable[..., Any] = code.globals["forward"]
        self._guards = [(steps, name, read(module, steps, name)) for steps, name in trace.reads]

    def guard(self, copy: nn.Module) -> None:
        """`copy` is the module that will run, whose children may be of other classes."""
        self._guards = [(steps, name, read(copy, steps, name)) for steps, name, _ in self._guards]

    def applies(
        self, module: nn.Module, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> bool:
        if describe(args, kwargs) != self.arguments:
            return False
        for steps, name, value in self._guards:  # noqa: SIM110, as a generator is slower
            if read(module, steps, name) != value:
                return False
        return True

    def _replace(
        self, trace: Trace, module: nn.Module, path: str, node: fx.Node, make_site: SiteMaker
    ) -> None:
        layer = _child(trace, module, node)
        function, operands = _layer_call(layer, node) if layer is not None else _function_call(node)
        if not function:
            return
        has_bias = (operands[2] if layer is None else layer.bias) is not None
        activation = _activation(trace, module, node) if has_bias else ""
        if activation == "gelu" and function != "linear":
            activation = ""
        if layer is not None and not activation:  # the layer has a site of its own
            return
        name = ".".join(filter(None, [path, function if layer is None else str(node.target)]))
        name += f"+{activation}" * bool(activation)
        if not (site := make_site(name, function, activation, layer)):
            return
        graph, last = trace.graph, next(iter(node.users)) if activation else node
        for each in (node, last):
            if each.op == "call_module":  # the fused call passes over both modules' hooks
                trace.reads[tuple(str(each.target).split(".")), HOOKS] = None
        with graph.inserting_before(node):
            sites = graph.create_node("get_attr", "_cktune.sites")
            own = graph.call_function(operator.getitem, (sites, len(self.sites)))
            if layer is None:
                fused = graph.call_function(_run_function, (own, *operands))
            else:
                child = graph.create_node("get_attr", node.target)
                fused = graph.call_method("run_layer", (own, child, *operands))
        self.sites.append(site)
        last.replace_all_uses_with(fused)
        for each in dict.fromkeys([last, node]):
            graph.erase_node(each)


def _child(trace: Trace, module: nn.Module, node: fx.Node) -> nn.Module | None:
    """The module that `node` calls, unless it has hooks, which must see its input and output."""
    if node.op != "call_module":
        return None
    child = module.get_submodule(str(node.target))
    return None if read(child, (), HOOKS) or "forward" in vars(child) else child


def _layer_call(layer: nn.Module, node: fx.Node) -> tuple[str | None, tuple[Any, ...]]:
    return None if node.kwargs or len(node.args) != 1 else layer_function(layer), node.args


def _function_call(node: fx.Node) -> tuple[str | None, tuple[Any, ...]]:
    """The function, and its operands and options."""
    if node.op not in ("call_function", "call_method"):
        return None, ()
    if node.target in _MATMULS and len(node.args) == 2 and not node.kwargs:
        return "matmul", (*node.args, None)
    if node.target is torch.addmm and len(node.args) == 3 and not node.kwargs:
        with node.graph.inserting_before(node):
            weight = node.graph.call_function(torch.t, (node.args[2],))
        return "linear", (node.args[1], weight, node.args[0])
    for name, function in FUNCTIONS.items():
        own = _TRANSPOSED_DEFAULTS if "transpose" in name else _CONV_DEFAULTS
        given: dict[str, Any] = {"input": None, "weight": None, "bias": None}
        given |= {} if name == "linear" else own
        if node.target is function and node.kwargs.keys() <= given.keys():
            given |= dict(zip(given, node.args, strict=False)) | node.kwargs
            return name, tuple(given.values())
    return None, ()


def _activation(trace: Trace, module: nn.Module, node: fx.Node) -> str:
    """The activation that is the only use of `node`, if CK has it."""
    if len(node.users) != 1 or (user := next(iter(node.users))).args[:1] != (node,):
        return ""
    if user.op in ("call_function", "call_method"):
        if user.target is functional.gelu and user.kwargs == {"approximate": "tanh"}:
            return "gelu"
        return "relu" if user.target in _RELUS else ""
    child = _child(trace, module, user)
    if type(child) is nn.GELU and child.approximate == "tanh":
        trace.reads[tuple(str(user.target).split(".")), "approximate"] = None
        return "gelu"
    return "relu" if type(child) is nn.ReLU else ""


def _run_function(
    site: Site, input: Tensor, weight: Tensor, bias: Tensor | None, *given: Any
) -> Tensor:
    options: Options = tuple([tuple(x) if isinstance(x, list) else x for x in given])
    return site.run(input, weight, bias, options)
