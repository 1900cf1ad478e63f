"""The layers of a large workload share their fits and their estimates."""

import random
from functools import partial

import pytest
from network_executor import NetworkExecutor

from cktune.hip.settings import BuildSettings
from cktune.service.request import Request
from cktune.service.tuning import executors
from cktune.service.tuning.fitter import MANY_LAYERS, Fitters
from cktune.service.tuning.rows import Row
from cktune.service.tuning.tuner import tune
from cktune.solver import Space, read_problem
from cktune.solver.engine.checking import is_legal
from samples import GFX1030


@pytest.mark.parametrize(
    ("kind", "arch", "consumer"),
    [
        ("fp16 layout=rcr", "gfx942", None),
        ("fp16 layout=rrr", "gfx1100", None),
        ("fp16 layout=crr", "gfx1030", None),
        ("int8 layout=rcr scale=rowwise out=bf16", "gfx942", "aiter"),
    ],
)
def test_siblings_share_only_what_holds_for_each(kind, arch, consumer):
    rng = random.Random(0)
    ms = [1, 2**21, *rng.sample(range(2, 999), MANY_LAYERS // 2), *range(32, 1024, 32)]
    problems = list(dict.fromkeys(read_problem(f"gemm {kind} M={m} N=768 K=512") for m in ms))
    open_space = partial(Space, arch=arch, consumer=consumer)
    fitters, space = Fitters(problems, open_space), open_space(problems[-1])
    instances = space.sample(12, 0)
    for problem in problems:
        if problem.M == 2**21:  # C is over 2 GiB, which no smaller sibling shows
            with pytest.raises(Exception, match="2 GiB"):
                fitters.open(problem)
            continue
        fitter, own = fitters.open(problem), space.resized(problem)
        for each in instances:
            fitted = own.fitted(each)
            assert fitter.fit(each) == (fitted if is_legal(fitted, own.target, problem) else None)
            assert set(fitter.fits(Row.of(each))) == set(Row.of(each).instances(own))
            assert 1 <= fitter.estimate(fitted) / own.cost(fitted) * 1.001 < 2.5


def test_a_row_runs_only_where_it_could_win(store, monkeypatch):
    executor = NetworkExecutor(backend="cpu")
    monkeypatch.setattr(executors, "LocalExecutor", executor)
    shapes = [(m, n) for m in range(1, 4000, 130) for n in (16, 4096)]
    problems = [read_problem(f"gemm fp16 M={m} N={n} K=256 layout=rcr") for m, n in shapes]
    request = Request.of(*problems, target=GFX1030, pick=3)
    progress = []
    listener = lambda each, _: progress.append(each)  # noqa: E731
    report = tune(request, store, settings=BuildSettings(jobs=1), listener=listener)
    assert len(report.layers) == len(problems) > MANY_LAYERS and len(report.rows) == 3
    assert len(problems) <= len(executor.pairs) < 2.5 * len(problems)
    assert progress[-1].done == progress[-1].total == len(executor.pairs)
