"""The ops `cktune::conv`, `cktune::linear` and `cktune::matmul`, and the kernels behind them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from cktune.hip.results import Backend
from cktune.hip.run.drivers import CpuDriver, CudaDriver, Driver, HipDriver
from cktune.hip.run.recording import Step, code_digest
from cktune.hip.run.replay import Replay
from cktune.solver import InputError, find_target
from cktune.torch.calls import Call, activate

CPU_DRIVER = "cpu-driver"  # its key among the kernels' code
_ALIGNMENT = 16  # of the widest load


@dataclass(frozen=True)
class Kernel:
    """PyTorch adds whatever of the call's bias and activation `epilogue` leaves out."""

    call: Call
    epilogue: str
    steps: tuple[Step, ...]
    workspace_bytes: int
    split: int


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


class _Loaded:
    def __init__(self, kernel: Kernel, replay: Replay, device: torch.device) -> None:
        self.kernel, self.replay, self.device = kernel, replay, device
        self.gpu = device.index if device.type == "cuda" else None
        self.is_whole = kernel.epilogue == kernel.call.epilogue

    def finish(self, output: Tensor, bias: Tensor) -> Tensor:
        call = self.kernel.call
        if self.kernel.epilogue == "none":
            output += bias.view(-1, *[1] * (len(call.weight.shape) - 2))
        return output.copy_(activate(call.activation, output))


# A compiled graph knows a kernel only by its name, so none is ever unloaded.
_LOADED: dict[str, _Loaded] = {}


def load_kernel(kernel: Kernel, code: Mapping[str, bytes], arch: str, device: torch.device) -> str:
    """Gives the name by which the ops know the kernel."""
    name = f"{device}/{code_digest(repr(kernel).encode())}"
    if name not in _LOADED:
        driver = _driver(device, code.get(CPU_DRIVER, b""), find_target(arch).wave)
        _LOADED[name] = _Loaded(kernel, Replay(driver, kernel.steps, code), device)
    return name


def call_kernel(
    function: str, input: Tensor, weight: Tensor, bias: Tensor | None, name: str
) -> Tensor:
    """For tensors that fit the kernel's call. A trip through PyTorch's dispatcher and back into
    Python costs as much as the launch, so the op is called only where something could see it."""
    if (
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._autograd._profiler_enabled()
        or torch._C._is_tracing()
    ):
        output: Tensor = OPS[function](input, weight, bias, name)
        return output
    return _run(input, weight, bias, name, fits=True)


def _run(
    input: Tensor, weight: Tensor, bias: Tensor | None, name: str, fits: bool = False
) -> Tensor:
    """A compiled graph cannot know where its tensors will start, so the last word is here."""
    loaded = _LOADED[name]
    kernel, device = loaded.kernel, loaded.device
    call = kernel.call
    output = input.new_empty_strided(call.output.shape, call.output.strides)
    a, b, d = input.data_ptr(), weight.data_ptr(), 0 if bias is None else bias.data_ptr()
    if (
        (a | b | d) % _ALIGNMENT
        or not (fits or call.fits(input, weight, bias))
        or not input.device == weight.device == device
        or (bias is not None and bias.device != device)
        or (kernel.split > 1 and torch.are_deterministic_algorithms_enabled())  # it adds atomically
    ):
        return output.copy_(call.on_pytorch(input, weight, bias).view(call.output.shape))
    size, stream = kernel.workspace_bytes, 0
    workspace = input.new_empty(size, dtype=torch.uint8) if size else output
    if loaded.gpu is not None:
        stream = torch._C._cuda_getCurrentRawStream(loaded.gpu)
    loaded.replay.run(stream, a, b, d, output.data_ptr(), workspace.data_ptr())
    return output if bias is None or loaded.is_whole else loaded.finish(output, bias)


def _fake(input: Tensor, weight: Tensor, bias: Tensor | None, name: str) -> Tensor:
    output = _LOADED[name].kernel.call.output
    return input.new_empty_strided(output.shape, output.strides)


_LIBRARY = torch.library.Library("cktune", "DEF")
for _name in ("conv", "linear", "matmul"):
    _schema = f"{_name}(Tensor input, Tensor weight, Tensor? bias, str kernel) -> Tensor"
    _LIBRARY.define(_schema, tags=(torch.Tag.needs_exact_strides, torch.Tag.pt2_compliant_tag))
    _LIBRARY.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"cktune::{_name}", _fake, lib=_LIBRARY)

OPS = {
    **{f"conv{ndim}d": torch.ops.cktune.conv.default for ndim in (1, 2, 3)},
    "linear": torch.ops.cktune.linear.default,
    "matmul": torch.ops.cktune.matmul.default,
}
