"""Kernels that need no compiler: each computes its problem's reference on the call's own memory."""

import ctypes
from dataclasses import replace
from importlib import import_module
from math import prod

import numpy as np
import pytest

from cktune.hip.run.recording import Fill
from cktune.hip.verify.dtypes import STORAGE, logical
from cktune.solver import read_problem
from cktune.solver.ops import OPS
from samples import SMALL


class ReferenceReplay:
    def __init__(self, problem, launches):
        self.problem, self.launches = problem, launches

    def run(self, stream, *addresses):
        def view(tensor):
            address = addresses["abde".index(tensor.name)]
            memory = (ctypes.c_char * tensor.bytes).from_address(address)
            return logical(tensor, np.frombuffer(memory, STORAGE[tensor.dtype]))

        *inputs, output = self.problem.tensors
        result = logical(replace(output, gap=0), np.empty(prod(output.lengths), np.float32))
        arrays = {tensor.name: view(tensor).astype(np.float32) for tensor in inputs}
        reference = import_module(f"{OPS[self.problem.op].package}.reference")
        reference.compute(self.problem, arrays, result)
        view(output)[...] = result
        self.launches.append(self.problem)


@pytest.fixture
def launches(monkeypatch):
    """The problems that have run. While this fixture is in use, `optimize` builds nothing."""
    from cktune.torch import ops, tuning

    def tune(request, *_):
        problems = [layer.problem for layer in request.workload.layers]
        return {x: tuning.Winner(SMALL, (Fill(str(x).encode(), (), 0, 0),)) for x in problems}, {}

    def replay(_driver, steps, _code):
        return ReferenceReplay(read_problem(steps[0].data.decode()), launches)

    launches = []
    monkeypatch.setattr(tuning, "tune", tune)
    monkeypatch.setattr(ops, "Replay", replay)
    monkeypatch.setattr(ops, "_driver", lambda *_: None)
    monkeypatch.setattr(ops, "LOADED", {})
    return launches


@pytest.fixture
def optimized(launches):
    import torch

    from cktune.torch import optimize

    def optimized(model, inputs, **options):
        fast = optimize(model, inputs, **{"force": True, "verbose": False} | options)
        launches.clear()
        return fast

    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield optimized
