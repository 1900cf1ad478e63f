"""From a model to CK's real kernels, on the cpu back end."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")

from torch import nn

from cktune.torch import load, optimize, report, save

pytestmark = pytest.mark.compiles

_ELSEWHERE = """
import sys, torch, cktune.torch
model, image, expected = torch.load("case.pt", weights_only=False)
with torch.no_grad():
    assert torch.equal(cktune.torch.load(model, "model.cktune")(image), expected)
assert not {"optuna", "cktune.hip.executor"} & sys.modules.keys()
"""


def ops_of(model, image):
    with torch.profiler.profile() as profile:
        model(image)
    names = (event.name for event in profile.events())
    return [
        x for x in names if x.startswith(("cktune::", "aten::conv", "aten::linear", "aten::relu"))
    ]


@torch.no_grad()
def test_a_model_runs_tuned_kernels(build_settings, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CKTUNE_CACHE", str(build_settings.cache))
    torch.manual_seed(0)
    layers = nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(256, 8)
    model, image = nn.Sequential(*layers).half().eval(), torch.randn(2, 8, 4, 4).half()
    pins = {"MPerBlock": 32, "NPerBlock": 32, "KPerBlock": 32}  # quick to build
    options = {"backend": "cpu", "trials": 2, "stock": 0, "pins": pins, "db": tmp_path / "db"}

    fast = optimize(model, (image,), force=True, **options)
    assert "2 of 2 calls run CK's kernels" in capsys.readouterr().err
    assert ops_of(fast, image) == ["cktune::conv", "cktune::linear"]
    images = [torch.randn_like(image) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for each, output in zip(images, pool.map(torch.no_grad()(fast), images), strict=True):
            torch.testing.assert_close(output, model(each), atol=2e-3, rtol=2e-3)

    compiled = torch.compile(fast, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(image), fast(image))
    assert ops_of(compiled, image) == ["cktune::conv", "cktune::linear"]

    save(fast, tmp_path / "model.cktune")
    loaded = load(model, tmp_path / "model.cktune")
    assert ops_of(loaded, image) == ["cktune::conv", "cktune::linear"]
    assert report(loaded) == report(fast)
    torch.save((model, image, fast(image)), tmp_path / "case.pt")
    no_compiler = {"PATH": "", "CKTUNE_CACHE": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", _ELSEWHERE], cwd=tmp_path, env=no_compiler, check=True)
