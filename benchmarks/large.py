"""The convolutions for tensors beyond 2 GiB, at full size, against PyTorch on the same GPU.

python benchmarks/large.py    # each image is 3.1 GiB, and a tensor has over 2^31 elements
python benchmarks/large.py --device cpu --input 5x6x7 --channels 8
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import torch
from torch.nn import functional, grad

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
    replay.run(0, *(each.data_ptr() for each in (x, b, bias, result, workspace)))
    if problem.direction == "bwd_weight":  # one image at a time, which PyTorch takes
        images = zip(b.split(1), x.split(1), strict=True)
        pairs = [
            (result, sum(grad.conv3d_weight(i, weight.shape, o, 1, 1).float() for i, o in images))
        ]
    elif problem.direction == "bwd_data":
        pairs = (
            (result[i], functional.conv_transpose3d(x[i], b, None, 1, 1)) for i in range(len(x))
        )
    else:
        pairs = ((result[i], functional.conv3d(x[i], b, bias, 1, 1).relu_()) for i in range(len(x)))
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
