"""On an NVIDIA GPU: the best DL and the best WMMA instance for the convolution of CK's README,
beside cuDNN, and how well their times repeat. None of it predicts an AMD GPU.

    python benchmarks/tensor_cores.py [--trials 24]

It needs PyTorch, for cuDNN.
"""

import argparse
import tempfile
import time
from statistics import median

import torch

from cktune.hip.executor import LocalExecutor
from cktune.service.request import Request
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.tuning.tuner import tune
from cktune.solver import Instance, Target, find_target, read_problem

PROBLEM = read_problem("conv-fwd fp16 N=128 C=192 K=256 input=71x71 filter=3 stride=2 pad=1")
JOBS = {"dl": "gfx1030", "wmma": "gfx1100"}
REPEATS = 3


def time_again(instance: Instance, target: Target) -> list[float]:
    with LocalExecutor.open(target, "cuda") as executor:
        plan = executor.plan(executor.builder.cached(instance), PROBLEM)
        return [executor.measure(plan).time_ms for _ in range(REPEATS)]


def cudnn_ms() -> float:
    """As cktune times: by events, with the caches emptied before each run."""
    torch.backends.cudnn.benchmark = True
    image, weight = (
        torch.rand(shape, dtype=torch.half, device="cuda").to(memory_format=torch.channels_last)
        for shape in ((PROBLEM.N, PROBLEM.C, *PROBLEM.input), (PROBLEM.K, PROBLEM.C, 3, 3))
    )
    scratch, samples = torch.empty(2**29, dtype=torch.int8, device="cuda"), []
    for _ in range(33):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        scratch.zero_()
        start.record()
        torch.nn.functional.conv2d(image, weight, stride=PROBLEM.strides, padding=PROBLEM.left_pads)
        stop.record()
        stop.synchronize()
        samples.append(start.elapsed_time(stop))
    return median(samples[3:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=24)
    trials, times = parser.parse_args().trials, {}
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Database(f"{folder}/results.db"))
        for family, arch in JOBS.items():
            target, started = find_target(arch), time.monotonic()
            request = Request.of(
                PROBLEM, target=target, family=family, backend="cuda", trials=trials
            )
            answer = tune(request, store).layers[0].answer
            print(f"{family} for {arch}, in {time.monotonic() - started:.0f} s")
            for name, result in (("CK's best", answer.stock), ("tuned", answer.best)):
                print(f"  {name}: {result.time_ms:.4g} ms, {result.nvidia}: {result.instance.row}")
            times[family] = answer.best.time_ms
            again = time_again(answer.best.instance, target)
            print("  timed again:", *(f"{each / times[family] - 1:+.1%}" for each in again))
    times["cuDNN"] = cudnn_ms()
    for name, ms in times.items():
        rate = PROBLEM.flops / ms / 1e9
        print(f"{name}: {ms:.4g} ms, {rate:.1f} TFLOP/s, {times['dl'] / ms:.2f}x the speed of dl")


if __name__ == "__main__":
    main()
