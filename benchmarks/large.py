"""The convolutions for tensors beyond 2 GiB, at full size, against PyTorch on the same GPU.

python benchmarks/large.py    # each image is 3.1 GiB, and a tensor has over 2^31 elements
python benchmarks/large.py --device cpu --input 5x6x7 --channels 8
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from types import SimpleNamespace

import torch
from torch.nn import functional

from cktune.hip.executor import LocalExecutor
from cktune.hip.export import export
from cktune.hip.run.replay import Replay
from cktune.hip.settings import load_settings
from cktune.solver import find_target, read_problem, solve
from cktune.torch import ops
from pytorch import step

_FAMILIES = {"fwd": "xdl-large-nchw", "bwd-data": "xdl-large", "bwd-weight": "xdl-large"}
_TILE = {"MPerBlock": 64, "NPerBlock": 64, "KPerBlock": 32}
_TOLERANCE = 0.005  # of the largest output


def recorded(problem, family, device):
    target, backend = find_target(ops.arch_of(device) or "gfx942"), ops.backend_of(device)
    (instance,) = solve(problem, arch=target, family=family, pins=_TILE, limit=1)
    with LocalExecutor.open(target, backend, settings=load_settings()) as executor:
        executor.measure = lambda *_, **__: SimpleNamespace(ok=True)  # NumPy would take an hour
        steps, code = export(executor, executor.build([instance], draft=True)[0], problem)
        cpu_code = executor.runtimes.cpu_driver().read_bytes() if device.type == "cpu" else b""
    return Replay(ops._driver(device, cpu_code, target.wave), steps, code)


def weight_gradient(image, gradient):
    """Of one image, as a matmul for each tap of the filter."""
    padded, (size, d, h, w) = functional.pad(image, (1,) * 6), image.shape
    windows = (
        padded[:, z : z + d, y : y + h, x : x + w] for z, y, x in product(range(3), repeat=3)
    )
    taps = [(gradient.flatten(1) @ each.flatten(1).T).float() for each in windows]
    return torch.stack(taps, -1).view(size, size, 3, 3, 3)


def check(problem, replay, device):
    def random(*shape):
        return torch.empty(shape, dtype=torch.half, device=device).uniform_(-1, 1)

    size = problem.C
    x, weight, bias = (
        random(problem.N, size, *problem.input),
        random(size, size, 3, 3, 3),
        random(size),
    )
    b = random(*x.shape) if problem.direction == "bwd_weight" else weight
    result = torch.full_like(weight if problem.direction == "bwd_weight" else x, torch.nan)
    workspace = torch.empty(problem.workspace_bytes, dtype=torch.uint8, device=device)
    started = time.monotonic()
    replay.run(0, *(each.data_ptr() for each in (x, b, bias, result, workspace)))
    result.flatten()[0].item()  # waits for the GPU
    print(f"CK's kernels took {time.monotonic() - started:.1f} s", flush=True)
    if problem.direction == "bwd_weight":
        pairs = [(result, sum(map(weight_gradient, b, x)))]
    elif problem.direction == "bwd_data":  # with stride 1, a convolution with the mirrored filter
        mirrored = b.flip(2, 3, 4).transpose(0, 1).contiguous()
        pairs = zip(
            result, (functional.conv3d(each, mirrored, None, 1, 1) for each in x), strict=True
        )
    else:
        pairs = zip(
            result, (functional.conv3d(each, b, bias, 1, 1).relu_() for each in x), strict=True
        )
    errors = [((ours - theirs).abs_().max() / theirs.max()).item() for ours, theirs in pairs]
    said = f"{problem}: off by {max(errors):.1e} of the largest output"
    assert all(error < _TOLERANCE for error in errors), errors
    return said


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", type=torch.device)
    parser.add_argument("--input", default="32x480x848")
    parser.add_argument("--channels", default=128)
    given = parser.parse_args()
    shape = f"N=2 C={given.channels} K={given.channels} input={given.input} filter=3 pad=1"
    problems = {
        name: read_problem(
            f"conv-{name} fp16 {shape} layout=NCDHW" + " epilogue=bias_relu" * (name == "fwd")
        )
        for name in _FAMILIES
    }
    with ThreadPoolExecutor(1 if given.device.type == "cpu" else None) as pool:
        made = {x: pool.submit(recorded, problems[x], _FAMILIES[x], given.device) for x in problems}
        passed = [
            step(x, lambda x=x: check(problems[x], made[x].result(), given.device)) for x in made
        ]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
