"""Whether a kernel matches PyTorch, and whether it is faster."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import sqrt
from statistics import median
from typing import TypeVar

import torch
from torch import Tensor

from cktune.service.ranking import least_gain
from cktune.torch.calls import activate, compute
from cktune.torch.capturing import Operands
from cktune.torch.examples import extent
from cktune.torch.ops import OPS, Kernel
from cktune.torch.sites import Site

T = TypeVar("T")
Run = Callable[[], object]

_ROUNDS, _FEWEST_ROUNDS, _ENOUGH_SECONDS = 50, 4, 2
_SCRATCH_BYTES = 512 * 2**20  # as in `timing`


def mismatch(kernel: Kernel, name: str, operands: Operands) -> str | None:
    """On the model's own values, and on random ones, since an example may be all zeros."""
    generator = torch.Generator(operands[0].device).manual_seed(0)

    def random(like: Tensor) -> Tensor:
        memory = like.new_empty(extent(like)).uniform_(-1, 1, generator=generator)
        return memory.as_strided(like.shape, like.stride())

    input, weight, bias = operands
    drawn = random(input), random(weight), None if bias is None else random(bias)
    for what, each in (("random values", drawn), ("the example", operands)):
        with torch.autocast(input.device.type, enabled=False):
            if complaint := _mismatch(kernel, name, each):
                return f"it does not match PyTorch on {what}: {complaint}"
    return None


def _mismatch(kernel: Kernel, name: str, operands: Operands) -> str | None:
    """The judge is PyTorch in a wider type, since its own result is no more exact than ours."""
    call, (input, weight, bias) = kernel.call, operands
    wide = torch.float64 if input.dtype is torch.float32 else torch.float32
    wide_bias = None if bias is None else bias.to(wide)
    sums = compute(call.function, call.options, input.to(wide), weight.to(wide), wide_bias)
    size = sum(_largest(each) for each in (sums, wide_bias) if each is not None)
    terms = weight.numel() // call.channels if call.options else input.shape[-1]
    info = torch.finfo(input.dtype)
    allowed = size * (2 * info.eps * sqrt(kernel.split) + 2**-23 * sqrt(terms)) + info.tiny
    judged = call.on_pytorch(*operands).isfinite()
    ours = OPS[call.function](*operands, name)
    errors = (ours - activate(call.activation, sums)).abs()[judged]
    error = errors.max().item() if errors.numel() else 0
    return None if error <= allowed else f"an output is off by {error:.3g}, past {allowed:.3g}"


def _largest(values: Tensor) -> float:
    return values.nan_to_num(0, 0, 0).abs().max().item()


@dataclass(frozen=True)
class Race:
    ours_us: float
    theirs_us: float
    noise: float

    @classmethod
    def of(cls, ours: Sequence[float], theirs: Sequence[float]) -> "Race":
        return cls(median(ours), median(theirs), least_gain(ours, theirs))

    @property
    def is_won(self) -> bool:
        return self.ours_us < self.theirs_us * (1 - self.noise)

    @property
    def is_lost(self) -> bool:
        return self.theirs_us < self.ours_us * (1 - self.noise)


def race_kernel(kernel: Kernel, name: str, operands: Operands) -> tuple[Race, Race]:
    """By the GPU's time with cold caches, as in tuning. And then by the pace of a row of such
    calls, which is the host's time where that is the longer."""
    call, device = kernel.call, operands[0].device
    site = Site(call.function, call.activation)
    site.kernels, site.device = [(call, name)], device
    runs = lambda: site.run(*operands, call.options), lambda: call.on_pytorch(*operands)
    if device.type == "cpu":
        return (result := race(runs, device)), result
    scratch = torch.empty(_SCRATCH_BYTES, dtype=torch.uint8, device=device)

    def on_gpu(run: Run) -> tuple[float, float]:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        scratch.zero_()  # it also keeps the GPU busy while the host queues the call
        start.record()
        host_us = _on_the_clock(run)
        stop.record()
        stop.synchronize()
        return (gpu_us := float(start.elapsed_time(stop)) * 1e3), max(gpu_us, host_us)

    with torch.cuda.device(device):
        ours, theirs = (list(zip(*each, strict=True)) for each in _turns(runs, on_gpu))
    return Race.of(ours[0], theirs[0]), Race.of(ours[1], theirs[1])


def race(runs: Sequence[Run], device: torch.device) -> Race:
    """Ours against PyTorch's, by the wall clock, which also counts the host's work."""

    def to_the_end(run: Run) -> None:
        run()
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    return Race.of(*_turns(runs, lambda run: _on_the_clock(partial(to_the_end, run))))


def _on_the_clock(run: Run) -> float:
    started = time.perf_counter()
    run()
    return (time.perf_counter() - started) * 1e6


def _turns(runs: Sequence[Run], sample: Callable[[Run], T]) -> tuple[list[T], list[T]]:
    """The samples of each of two runs. A run is faster after itself, while the host's caches hold
    its code, so each comes as often after either. In its first run, PyTorch picks its kernel."""
    for run in runs:
        sample(run)
    samples, started = (list[T](), list[T]()), time.perf_counter()
    for done in range(1, _ROUNDS + 1):
        for i in (1, 0) if done % 2 else (0, 1):
            samples[i].append(sample(runs[i]))
        if done >= _FEWEST_ROUNDS and time.perf_counter() - started > _ENOUGH_SECONDS:
            break
    return samples
