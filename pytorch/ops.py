"""The ops `cktune::conv`, `cktune::linear` and `cktune::matmul`, and the kernels behind them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch._C._dynamo.guards import (  # type: ignore[attr-defined]
    _empty_strided_cpu,
    _empty_strided_cuda,
)

from cktune.hip.results import Backend
from cktune.hip.run.drivers import CpuDriver, CudaDriver, Driver, HipDriver
from cktune.hip.run.recording import Step, code_digest
from cktune.hip.run.replay import Replay
from cktune.solver import InputError, find_target
from cktune.torch.calls import FUNCTIONS, Call, Form, activate

CPU_DRIVER = "cpu-driver"  # its key among the kernels' code
_ALIGNMENT = 16  # of the widest load


@dataclass(frozen=True)
class Kernel:
    """PyTorch adds whatever of the call's bias and activation `epilogue` leaves out. `copies` has
    the form that the input, and then the weight, is first copied to, or None."""

    call: Call
    epilogue: str
    steps: tuple[Step, ...]
    workspace_bytes: int
    split: int
    copies: tuple[Form | None, Form | None] = (None, None)


def backend_of(device: torch.device) -> Backend:
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"cktune runs no kernel on the device {device}")
    return Backend.CPU if device.type == "cpu" else Backend("rocm" if torch.version.hip else "cuda")


def arch_of(device: torch.device) -> str | None:
    """None for a device that is no AMD GPU."""
    if backend_of(device) is not Backend.ROCM:
        return None
    return find_target(torch.cuda.get_device_properties(device).gcnArchName).name


@cache
def _driver(device: torch.device, cpu_code: bytes, wave: int) -> Driver:
    if (backend := backend_of(device)) is Backend.CPU:
        return CpuDriver(cpu_code, wave)
    units = torch.cuda.get_device_properties(device).multi_processor_count
    return (HipDriver if backend is Backend.ROCM else CudaDriver)(device.index, units)


class Loaded:
    """A kernel on a device."""

    def __init__(self, kernel: Kernel, replay: Replay, device: torch.device) -> None:
        self.kernel, self.replay, self.device = kernel, replay, device
        self._gpu = device.index if device.type == "cuda" else None
        self._has_copies = any(kernel.copies)
        self._is_whole = kernel.epilogue == kernel.call.epilogue

    def is_beside(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
        device = self.device
        return input.device == weight.device == device and (bias is None or bias.device == device)

    def run(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """For tensors that fit the kernel's call, and are on its device."""
        kernel, x, w = self.kernel, input, weight
        if self._has_copies:
            x, w = map(_copied, (x, w), kernel.copies)
        a, b, d = x.data_ptr(), w.data_ptr(), 0 if bias is None else bias.data_ptr()
        if (a | b | d) % _ALIGNMENT or (  # split-K adds atomically
            kernel.split > 1 and torch.are_deterministic_algorithms_enabled()
        ):
            return self.on_pytorch(input, weight, bias)
        gpu, stream, allocate = self._gpu, 0, _empty_strided_cpu  # as Inductor's code allocates
        if gpu is not None:
            if torch._C._cuda_getDevice() != gpu:
                with torch.cuda.device(gpu):
                    return self.run(input, weight, bias)
            stream, allocate = torch._C._cuda_getCurrentRawStream(gpu), _empty_strided_cuda
        form, size = kernel.call.output, kernel.workspace_bytes
        output = allocate(form.shape, form.strides, input.dtype)
        workspace = allocate((size,), (1,), torch.uint8) if size else output
        self.replay.run(stream, a, b, d, output.data_ptr(), workspace.data_ptr())
        return output if bias is None or self._is_whole else self.finish(output, bias)

    def on_pytorch(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """With the kernel's strides, on which a compiled graph counts."""
        call = self.kernel.call
        result, form = call.on_pytorch(input, weight, bias), call.output
        return result if Form.of(result) == form else _copied(result.view(form.shape), form)

    def finish(self, output: Tensor, bias: Tensor) -> Tensor:
        call = self.kernel.call
        if self.kernel.epilogue == "none":
            output += bias.view(-1, *[1] * (len(call.weight.shape) - 2))
        return output.copy_(activate(call.activation, output))


def _copied(tensor: Tensor, form: Form | None) -> Tensor:
    return tensor.new_empty_strided(form.shape, form.strides).copy_(tensor) if form else tensor


# A compiled graph knows a kernel only by its name, so none is ever unloaded.
LOADED: dict[str, Loaded] = {}


def load_kernel(kernel: Kernel, code: Mapping[str, bytes], arch: str, device: torch.device) -> str:
    """Gives the name by which the ops know the kernel."""
    name = f"{device}/{code_digest(repr(kernel).encode())}"
    if name not in LOADED:
        driver = _driver(device, code.get(CPU_DRIVER, b""), find_target(arch).wave)
        LOADED[name] = Loaded(kernel, Replay(driver, kernel.steps, code), device)
    return name


def is_watched() -> bool:
    """Whether anything could see an op. A trip through PyTorch's dispatcher and back into Python
    costs as much as the launch, so a layer calls its op only then."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._autograd._profiler_enabled()
        or torch._C._is_tracing()
    )


def _find(name: str) -> Loaded:
    if name not in LOADED:  # as for an exported program, in another process
        raise InputError(f"the kernel {name} is not loaded; call cktune.torch.load first")
    return LOADED[name]


def _run(input: Tensor, weight: Tensor, bias: Tensor | None, name: str) -> Tensor:
    """A graph may be given other tensors than it was made with, so the last word is here."""
    loaded = _find(name)
    fits = loaded.kernel.call.fits(input, weight, bias) and loaded.is_beside(input, weight, bias)
    return (loaded.run if fits else loaded.on_pytorch)(input, weight, bias)


def _fake(input: Tensor, weight: Tensor, bias: Tensor | None, name: str) -> Tensor:
    output = _find(name).kernel.call.output
    return input.new_empty_strided(output.shape, output.strides)


_LIBRARY = torch.library.Library("cktune", "DEF")
for _name in ("conv", "linear", "matmul"):
    _schema = f"{_name}(Tensor input, Tensor weight, Tensor? bias, str kernel) -> Tensor"
    _LIBRARY.define(_schema, tags=(torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag))
    _LIBRARY.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"cktune::{_name}", _fake, lib=_LIBRARY)

OPS = {
    **{name: torch.ops.cktune.conv.default for name in FUNCTIONS if name != "linear"},
    "linear": torch.ops.cktune.linear.default,
    "matmul": torch.ops.cktune.matmul.default,
}
