"""What a model computes on its example inputs."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from cktune.solver import InputError, Problem
from cktune.solver.readers.workload import Layer, Refusal, Workload
from cktune.torch.calls import Call, Form, Options, activate, compute, is_plain
from cktune.torch.copying import install_sites, plain_copy
from cktune.torch.examples import Example
from cktune.torch.problems import arranged, problem_of
from cktune.torch.sites import Site
from cktune.torch.tracing import Arguments, Trace, UntraceableError, describe

Operands = tuple[Tensor, Tensor, Tensor | None]
_MOST_NAMES = 8  # of a layer, as in a job's request


@dataclass(frozen=True)
class Use:
    """A call at the site `name`. With an `obstacle`, the call has no site, and `name` is its
    module. `call` is None where a tensor is not plain."""

    name: str
    call: Call | None
    device: torch.device
    obstacle: str = ""

    def problem(self) -> Problem:
        if self.call is None:
            raise InputError(self.obstacle)
        return problem_of(arranged(self.call))


def capture(model: nn.Module, example_inputs: object) -> Workload:
    """The model's convolutions, Linear layers and matmuls, as it runs them on `example_inputs`.

    A layer's `line` is its place in the order of the calls. `refusals` has the calls that are no
    problem of cktune's. The model runs twice, and neither it nor the inputs are changed.
    """
    layers, refusals = [], []
    for line, (use, count) in enumerate(Capture(model, example_inputs).uses.items(), 1):
        try:
            layers.append(Layer(use.problem(), count, line, (use.name,)))
        except InputError as error:
            refusals.append(Refusal(line, f"{use.name}: {error}", count))
    return Workload(merge_layers(layers), tuple(refusals))


def merge_layers(layers: list[Layer]) -> tuple[Layer, ...]:
    merged: dict[Problem, Layer] = {}
    for layer in layers:
        first = merged.get(layer.problem, replace(layer, weight=0))
        names = tuple(dict.fromkeys(first.names + layer.names))[:_MOST_NAMES]
        merged[layer.problem] = replace(first, weight=first.weight + layer.weight, names=names)
    return tuple(merged.values())


class Capture:
    """`uses` counts the calls. `traced` is for `install_sites`."""

    def __init__(self, model: nn.Module, example_inputs: object) -> None:
        self.model, self.example = model, Example(example_inputs)
        self.traced: dict[str, Arguments] = {}
        self.uses: Counter[Use] = Counter()
        plain = plain_copy(model, own_buffers=True)
        for path, module in plain.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                module.register_forward_pre_hook(partial(self._note, path), with_kwargs=True)
        expected = self.example.run(plain, nullcontext())
        try:
            is_faithful = _are_alike(self._count(), expected)
        except Exception:  # if the traces are not the cause, the next run raises it again
            is_faithful = False
        if not is_faithful:
            self.traced = {}
            self._count()

    def _note(self, path: str, _: nn.Module, args: Any, kwargs: Any) -> None:
        self.traced.setdefault(path, describe(args, kwargs))

    def _count(self) -> list[Tensor]:
        self.uses.clear()
        return self.observe(lambda use, _: self.uses.update([use]))

    def observe(self, observer: Callable[[Use, Operands], object]) -> list[Tensor]:
        """Runs the model on PyTorch's kernels alone, and shows `observer` each call."""
        probe, watcher = plain_copy(self.model, own_buffers=True), _Watcher(self, observer)
        watcher.paths = {id(module): path for path, module in probe.named_modules()}
        install_sites(probe, self.traced, lambda *site: _Probe(watcher, *site[:3]))
        return self.example.run(probe, watcher)

    def obstacle(self, path: str) -> str:
        """Why a call in this module has no site."""
        if path not in self.traced:
            return "its module's forward gives another result when it is traced"
        try:
            Trace(plain_copy(self.model).get_submodule(path), self.traced[path])
        except UntraceableError as error:
            return f"its module's forward cannot be traced: {error}"
        return "it is inside a function such as einsum, or its module first got other arguments"


def _are_alike(ones: list[Tensor], others: list[Tensor]) -> bool:
    """Both come from PyTorch's kernels, some of which add in an order that varies."""

    def is_alike(one: Tensor, other: Tensor) -> bool:
        if not (one.is_floating_point() and one.numel()):
            return torch.equal(one, other)
        noise = 4 * torch.finfo(one.dtype).eps * other.nan_to_num(0, 0, 0).abs().max().item()
        return one.shape == other.shape and torch.allclose(one, other, 0, noise, equal_nan=True)

    return len(ones) == len(others) and all(map(is_alike, ones, others))


def _call(function: str, activation: str, options: Options, x: Operands, output: Tensor) -> Call:
    input, weight, bias = Form.of(x[0]), Form.of(x[1]), None if x[2] is None else Form.of(x[2])
    return Call(function, activation, options, input, weight, bias, Form.of(output))


class _Watcher(TorchDispatchMode):
    """Sees the calls that no site makes, such as those in `einsum` and in attention."""

    def __init__(self, capture: Capture, observer: Callable[[Use, Operands], object]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._capture, self.observer = capture, observer
        self.paths: Mapping[int, str] = {}
        self._obstacles: dict[str, str] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output, aten = func(*args, **kwargs or {}), torch.ops.aten
        options: Options = ()
        if func is aten.convolution.default:
            stride, padding, dilation, extra = (tuple(args[i]) for i in (3, 4, 5, 7))
            function, operands = f"conv{'_transpose' * args[6]}{args[1].dim() - 2}d", args[:3]
            groups = args[8]
            options = (
                stride,
                padding,
                *((extra, groups, dilation) if args[6] else (dilation, groups)),
            )
        elif func in (aten.mm.default, aten.bmm.default):
            function, operands = "matmul", (*args, None)
        elif func is aten.addmm.default and args[0].dim() == 1 and not kwargs:
            function, operands = "linear", (args[1], args[2].mT, args[0])
        elif func in (aten.addmm.default, aten.baddbmm.default):
            function, operands = "matmul", (*args[1:], None)
        else:
            return output
        path = next(self._running_modules(), "")
        call, obstacle = None, "an operand is sparse, is of a subclass, or needs a gradient"
        if all(each is None or is_plain(each) for each in operands):
            if path not in self._obstacles:
                self._obstacles[path] = self._capture.obstacle(path)
            call, obstacle = _call(function, "", options, operands, output), self._obstacles[path]
        self.observer(Use(path or function, call, output.device, obstacle), operands)
        return output

    def _running_modules(self) -> Iterator[str]:
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if (path := self.paths.get(id(frame.f_locals.get("self")))) is not None:
                yield path


class _Probe(Site):
    def __init__(self, watcher: _Watcher, name: str, function: str, activation: str) -> None:
        super().__init__(function, activation)
        self._watcher, self._name = watcher, name

    def expects(self, input: Tensor) -> bool:
        self.device = input.device
        return True

    def launch(
        self, input: Tensor, weight: Tensor, bias: Tensor | None, options: Options
    ) -> Tensor:
        with _disable_current_modes():
            output = activate(self.activation, compute(self.function, options, input, weight, bias))
            call = _call(self.function, self.activation, options, (input, weight, bias), output)
            self._watcher.observer(Use(self._name, call, input.device), (input, weight, bias))
        return output
