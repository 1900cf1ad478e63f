"""Whether a kernel matches PyTorch, and whether it is faster."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import median

import torch
from torch import Tensor

from cktune.service.ranking import least_gain
from cktune.torch.calls import activate, compute
from cktune.torch.capturing import Operands
from cktune.torch.examples import extent
from cktune.torch.ops import OPS, Kernel

_ROUNDS, _FEWEST_ROUNDS, _ENOUGH_SECONDS = 25, 3, 2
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
    terms = weight[0].numel() if call.options else input.shape[-1]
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

    @property
    def is_won(self) -> bool:
        return self.ours_us < self.theirs_us * (1 - self.noise)

    @property
    def is_lost(self) -> bool:
        return self.theirs_us < self.ours_us * (1 - self.noise)


def race_kernel(kernel: Kernel, name: str, operands: Operands) -> Race:
    """By the GPU's time with cold caches, as in tuning."""
    call, device = kernel.call, operands[0].device
    runs = lambda: OPS[call.function](*operands, name), lambda: call.on_pytorch(*operands)
    if device.type == "cpu":
        return race(runs, device)
    scratch = torch.empty(_SCRATCH_BYTES, dtype=torch.uint8, device=device)

    def on_gpu(run: Callable[[], object]) -> float:
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        scratch.zero_()  # it also keeps the GPU busy while the host queues the call
        start.record()
        run()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) * 1e3

    with torch.cuda.device(device):
        return _race(runs, on_gpu)


def race(runs: Sequence[Callable[[], object]], device: torch.device) -> Race:
    """Ours and then PyTorch's, by the wall clock, which also counts the host's work."""

    def on_the_clock(run: Callable[[], object]) -> float:
        started = time.perf_counter()
        run()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - started) * 1e6

    return _race(runs, on_the_clock)


def _race(
    runs: Sequence[Callable[[], object]], sample: Callable[[Callable[[], object]], float]
) -> Race:
    """The two take turns. The first round is a warm-up, in which PyTorch picks its kernel."""
    rounds = []
    for done in range(_ROUNDS + 1):
        rounds.append([sample(run) for run in runs])
        if done >= _FEWEST_ROUNDS and sum(map(sum, rounds[1:])) > _ENOUGH_SECONDS * 1e6:
            break
    ours, theirs = zip(*rounds[1:], strict=True)
    return Race(median(ours), median(theirs), least_gain(ours, theirs))
