"""One module's own `forward` as a graph, in which its children stay calls.

`torch.fx.symbolic_trace` would freeze whatever Python state the code reads, and drop its side
effects. Here the code gets a stand-in for `self`, which notes each attribute that is read, so that
the graph can be guarded. Code that could depend on anything else is refused.
"""

import builtins
import dis
import inspect
import math
import operator
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, fx, nn
from torch.fx.proxy import GraphAppendingTracer

Path = tuple[str, ...]  # from a module to one of its descendants
# The positional and the named arguments of a call. A tensor is `TENSOR`.
Constant = bool | int | float | str | None
Arguments = tuple[tuple[Constant, ...], tuple[tuple[str, Constant], ...]]
TENSOR, OTHER = "<tensor>", "<object>"
CHILDREN, HOOKS = "<children>", "<hooks>"  # read like attributes

_PURE_MODULES = ("torch", "math", "operator", "functools", "itertools")
_PURE_BUILTINS = {"abs", "dict", "enumerate", "float", "getattr", "int", "len", "list", "max"}
_PURE_BUILTINS |= {"min", "range", "reversed", "slice", "sum", "super", "tuple", "zip"}
_GLOBAL_STATE = re.compile("grad|autocast|inference|rand|^is_tensor$|^backends$|^cuda$|^sdpa_")


class UntraceableError(Exception):
    pass


def describe(args: Sequence[object], kwargs: Mapping[str, object]) -> Arguments:
    named = tuple([(name, _describe(value)) for name, value in kwargs.items()])
    return tuple([_describe(value) for value in args]), named


def _describe(value: object) -> Constant:
    if isinstance(value, Tensor):
        return TENSOR
    return value if value is None or isinstance(value, (bool, int, float, str)) else OTHER


def read(module: nn.Module, path: Path, name: str) -> object:
    """As much of an attribute as a trace can depend on."""
    for step in path:
        module = module._modules[step]  # type: ignore[assignment]
    if name == CHILDREN:
        return [(key, type(child)) for key, child in module._modules.items()]
    if name == HOOKS:
        everywhere = nn.modules.module
        return bool(
            module._forward_hooks
            or module._forward_pre_hooks
            or module._backward_hooks
            or module._backward_pre_hooks
            or everywhere._global_forward_hooks
            or everywhere._global_forward_pre_hooks
        )
    value = getattr(module, name, OTHER)
    return TENSOR if isinstance(value, Tensor) else value


class Trace(GraphAppendingTracer):
    """The graph takes the call's tensors. It holds while each of `reads` stays as it is."""

    def __init__(self, module: nn.Module, arguments: Arguments) -> None:
        super().__init__(fx.Graph())
        self.reads: dict[tuple[Path, str], None] = {}  # a parent's come before its children's
        positional, named = arguments
        if OTHER in (*positional, *dict(named).values()):
            raise UntraceableError("it takes an argument that is no tensor, number or text")
        if "forward" in vars(module):
            raise UntraceableError("it is set on the instance")

        def given(value: Constant) -> object:
            name = f"tensor{len(self.graph.nodes)}"
            return self.create_proxy("placeholder", name, (), {}) if value == TENSOR else value

        args, kwargs = list(map(given, positional)), {name: given(x) for name, x in named}
        try:
            with _MATH_LOCK, patch.multiple(math, **_SYMBOLIC_MATH):
                output = _StandIn(self, module, ()).forward(*args, **kwargs)
            self.graph.output(self.create_arg(output))
        except fx.proxy.TraceError:
            raise UntraceableError("its control flow depends on a tensor") from None
        except Exception as error:  # the user's code, on objects that it was not written for
            raise UntraceableError(str(error).partition("\n")[0]) from None

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Value(node, self)


def _symbolic(function: Callable[..., object]) -> Callable[..., object]:
    """For a scale such as `math.sqrt(q.size(-1))`. To other threads it is the same function."""

    @wraps(function)
    def call(*args: object) -> object:
        for each in args:
            if isinstance(each, _Value):
                return each.tracer.create_proxy("call_function", function, args, {})
        return function(*args)

    return call


_SYMBOLIC_MATH: dict[str, Any] = {
    name: _symbolic(getattr(math, name)) for name in ("sqrt", "pow", "log")
}
_MATH_LOCK = threading.RLock()


def _in_place(name: str, *operands: object) -> object:
    return getattr(operator, name)(*operands)


class _Value(fx.Proxy):
    """A plain proxy takes `x += y` for `x = x + y`, which leaves the aliases of `x` unchanged."""

    def __setattr__(self, name: str, value: object) -> None:
        if name not in ("node", "tracer"):
            raise UntraceableError(f"it sets a tensor's {name}")
        super().__setattr__(name, value)


def _in_place_method(name: str) -> Callable[[fx.Proxy, object], fx.Proxy]:
    return lambda x, y: x.tracer.create_proxy("call_function", _in_place, (name, x, y), {})


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(_Value, f"__i{_name}__", _in_place_method(f"i{_name}"))


class _StandIn:
    def __init__(self, trace: Trace, module: nn.Module, path: Path) -> None:
        vars(self).update(_cktune=(trace, module, path))

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `super()`
        return type(self._cktune[1])

    def __setattr__(self, name: str, value: object) -> None:
        raise UntraceableError(f"it sets self.{name}")

    def __getattr__(self, name: str) -> Any:
        trace, module, path = self._cktune
        if name in module._modules:
            return _children(self)[name]
        if isinstance(inspect.getattr_static(type(module), name, None), FunctionType):
            if name in vars(module):
                raise UntraceableError(f"{name} is set on the instance")
            for kind in type(module).__mro__:  # `super()` may reach any of them
                if kind is not nn.Module and name in vars(kind):
                    _require_pure(vars(kind)[name], set())
            return MethodType(getattr(type(module), name), self)
        trace.reads[path, name] = None
        if isinstance(value := getattr(module, name), Tensor):
            return trace.create_proxy("get_attr", ".".join((*path, name)), (), {})
        for each in value if type(value) is tuple else (value,):
            if _describe(each) in (TENSOR, OTHER):
                _require_pure(each, set(), f"self.{name}")
        return value

    def __call__(self, *args: object, **kwargs: object) -> Any:
        trace, _, path = self._cktune
        return trace.create_proxy("call_module", ".".join(path), args, kwargs)

    def __iter__(self) -> Iterator[Any]:
        return iter(_items(self))

    def __len__(self) -> int:
        return len(_items(self))

    def __bool__(self) -> bool:
        return not hasattr(self._cktune[1], "__len__") or len(self) > 0

    def __getitem__(self, index: int) -> Any:
        return _items(self)[index]


def _children(stand_in: _StandIn) -> dict[str, _StandIn | None]:
    trace, module, path = stand_in._cktune
    trace.reads[path, CHILDREN] = None
    return {
        name: None if child is None else _StandIn(trace, child, (*path, name))
        for name, child in module._modules.items()
    }


def _items(stand_in: _StandIn) -> list[_StandIn | None]:
    kind = type(stand_in._cktune[1])
    if getattr(kind, "__iter__", None) not in (nn.Sequential.__iter__, nn.ModuleList.__iter__):
        raise UntraceableError(f"it looks into a {kind.__name__}")
    return list(_children(stand_in).values())


def _require_pure(value: object, seen: set[object], name: str = "") -> None:
    """`value` is something that the traced code uses, and that no guard looks into."""
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    is_library = str(home).partition(".")[0].lstrip("_") in _PURE_MODULES
    is_code = isinstance(value, ModuleType | FunctionType | BuiltinFunctionType | type)
    if isinstance(value, torch.dtype | torch.device) or (name and is_library and is_code):
        return
    if isinstance(value, type) and issubclass(value, nn.Module | Exception):
        return
    if not isinstance(value, FunctionType):
        raise UntraceableError(f"it uses {name or value}, which could change unseen")
    if value in seen:
        return
    seen.add(value)
    for variable, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
        _require_pure(cell.cell_contents, seen, variable)
    for step in _instructions(value.__code__):
        if step.opcode not in dis.hasname:
            continue
        used = step.argval
        if _GLOBAL_STATE.search(used) or step.opname in ("STORE_GLOBAL", "IMPORT_NAME"):
            raise UntraceableError(f"it uses {used}")
        if step.opname == "LOAD_GLOBAL" and (
            used in value.__globals__ or used not in _PURE_BUILTINS
        ):
            found = value.__globals__.get(used, getattr(builtins, used, None))
            _require_pure(found, seen, used)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
