from pathlib import Path

import pytest
from programs import run_program

from cktune.codegen.formats.dispatch import dispatch_header
from cktune.hip.executor import LocalExecutor
from cktune.solver import find_target, read_problem, solve
from cktune.solver.readers.workload import Layer

HERE = Path(__file__).parent
_SHAPE = "fp16 K=16 C=8 input=1x9 filter=1x3 stride=1x2"
LAYERS = {
    f"conv-bwd-data {_SHAPE}": ("wmma", {"MPerBlock": 16, "NPerBlock": 16, "K0PerBlock": 2}),
    f"conv-bwd-weight {_SHAPE}": (
        "dl",
        {"BlockSize": 16, "MPerBlock": 16, "NPerBlock": 8, "K0PerBlock": 2},
    ),
    "gemm fp16 M=5 N=32 K=64 layout=rcr": (
        "tile",
        {"tile_m": 32, "tile_n": 32, "tile_k": 32, "pipeline": "compv3", "epilogue": "default"},
    ),
    "gemm fp8 M=3 N=144 K=256 layout=rcr scale=block": (
        "block-scale",
        {"MPerBlock": 16, "NPerBlock": 16, "KPerBlock": 128},
    ),
    "gemm-gemm fp16 M=3 N=24 K=8 O=16 batch=2 layout=rccr": (
        "xdl",
        {f"Gemm{axis}PerBlock": 16 for axis in ("0M", "0N", "0K", "1N")},
    ),
}


@pytest.mark.compiles
def test_a_header_runs_layers_of_several_ops(build_settings, tmp_path, monkeypatch):
    target = find_target("gfx1201")
    choices = {
        Layer(read_problem(text)): solve(text, arch=target, family=family, pins=pins, limit=1)[0]
        for text, (family, pins) in LAYERS.items()
    }
    (tmp_path / "training.hpp").write_text(dispatch_header(choices, target, evidence="model"))
    monkeypatch.setenv("PYTHONPATH", str(HERE.parent))
    with LocalExecutor.open(target, "cpu", settings=build_settings) as executor:
        _, output = run_program(executor, (HERE / "training.cpp").read_text(), tmp_path)
    ours = [line for line in output.splitlines() if not line.startswith("arg.")]  # CK prints those
    right = [f"{name}: right" for name in ("data", "weight", "tile", "fused", "scaled")]
    assert ours == ["forward: no instance", *right, "no scales: refused"]
