import random
from dataclasses import replace
from itertools import islice

import pytest

from cktune.solver import Space, find_target, read_problem
from cktune.solver.model import estimate
from cktune.solver.model.calibration import CALIBRATIONS, Constants
from samples import MATRIX_INSTANCES, SMALL, arch_of

CONV = "fp16 N=32 C=128 K=128 input=28x28 filter=3 pad=1"
BLOCK_SCALED = "gemm fp8 M=200 N=7168 K=2048 layout=rcr scale=block out=bf16"
CASES = [
    ("gemm fp16 M=512 N=512 K=512 layout=rcr", "gfx942"),
    ("gemm bf16 M=24 N=1000 K=8200 layout=rrr", "gfx950"),
    (BLOCK_SCALED, "gfx950"),
    (f"{BLOCK_SCALED} preshuffle=1", "MI308X"),
    (f"conv-fwd {CONV}", "gfx950"),
    (f"conv-fwd {CONV} layout=NGCHW_GKCYX_NGKHW", "gfx942"),
    (f"conv-bwd-data {CONV} stride=2", "gfx942"),
    (f"conv-bwd-weight {CONV}", "gfx942"),
    ("gemm fp16 M=512 N=512 K=512 layout=rcr", "gfx90a"),
]
UNCALIBRATED = [
    ("gemm bf16 M=133 N=768 K=6144 layout=rcr", "gfx1100"),
    ("conv-fwd fp16 N=8 C=12 K=3 input=32x32 layout=NGCHW_GKCYX_NGKHW filter=1", "gfx90a"),
    ("conv-bwd-data fp16 N=8 C=3 K=16 input=32x32 layout=NGCHW_GKCYX_NGKHW filter=1", "gfx90a"),
]


@pytest.mark.parametrize(("problem", "arch"), CASES + UNCALIBRATED)
@pytest.mark.parametrize("pins", [{}, {"ABlockTransferSrcScalarPerVector": 4}], ids=bool)
def test_a_tiles_ideal_cost_bounds_its_instances(problem, arch, pins):
    space = Space(problem, arch=arch, pins=pins)
    tiles = list(space._tiles(space._models))
    drawn = {tile: list(tile.lower_bounds()) for tile in random.Random(1).sample(tiles, 25)}
    assert any(tile.best for tile in drawn)
    for tile, bounds in drawn.items():
        assert not tile.best or max(bounds) <= 1.001 * space.cost(tile.best)


def test_the_first_is_the_cheapest_although_its_mode_promised_less():
    problem = "gemm fp16 M=3840 N=768 K=133 layout=rrr epilogue=bias"
    space = Space(problem, arch="gfx950", pins={"MPerBlock": [32, 64], "BlockSize": 256})
    for tile, best in islice(space._ranked_tiles(space._models), 6):
        assert space.cost(best) == min(map(space.cost, tile.variations(modes=100, each=0)))


@pytest.mark.parametrize(("problem", "arch"), CASES[:-1])
def test_no_estimate_beats_the_data_sheet(problem, arch):
    space = Space(problem, arch=arch, family=None if "scale" in problem else "xdl")
    chip, found = space.chip, next(space.ranked()).estimate(space.problem, space.target)
    rate = 2 * chip.compute_units * chip.matrix_rate * chip.clock_ghz * 1000
    assert found.us > space.problem.flops / rate / (2 if "fp8" in problem else 1)
    assert 0.02 < found.error < 0.3


@pytest.mark.parametrize(
    ("problem", "arch", "family"),
    [
        (f"conv-fwd {CONV}", "gfx90a", "xdl"),
        (f"conv-fwd {CONV}", "gfx942", "dl"),
        (f"conv-bwd-weight {CONV}", "gfx950", "xdl"),
        ("gemm fp16 M=512 N=512 K=512 layout=rcr", "gfx942", "tile"),
    ],
)
def test_what_no_result_stands_behind_has_no_time(problem, arch, family):
    space = Space(problem, arch=arch, family=family)
    found = next(space.ranked()).estimate(space.problem, space.target)
    assert found.cost > 0
    assert (found.us, found.error) == (None, None)


@pytest.mark.parametrize("instance", [*MATRIX_INSTANCES, SMALL], ids=lambda x: x.family.device_op)
def test_the_estimate_reads_no_parameter_that_ranking_skips(instance):
    family, arch = instance.family, arch_of(instance.family)
    space = Space(arch=arch, op=family.op, family=family.name)
    for parameter in family.parameters:
        for value in () if parameter.affects_cost else parameter.usual[:4]:
            assert space.cost(instance.with_params(**{parameter.name: value})) == space.cost(
                instance
            )


def test_no_count_that_grows_lowers_the_cost():
    space = Space(BLOCK_SCALED, arch="gfx942")
    others = {"pipeline", "extra_blocks"}  # an index, and a part of `blocks`
    for instance in islice(space.ranked(), 5):
        work = instance.work(space.problem, space.target, space.chip)
        terms = estimate.terms(work, space.problem, space.chip)
        for constants in (Constants(), *(each.constants for each in CALIBRATIONS.values())):
            for name in set(terms._fields) - others:
                more = terms._replace(**{name: 2 * getattr(terms, name) + 1})
                assert estimate.cycles(more, constants) >= estimate.cycles(terms, constants)


def test_each_wave_along_m_loads_a_preshuffled_b_again():
    problem, target = read_problem(f"{BLOCK_SCALED} preshuffle=1"), find_target("gfx942")
    pins = {"BlockSize": 256, "MPerBlock": 64, "NPerBlock": 64, "KPerBlock": 128}
    once, twice = (
        next(Space(problem, arch=target, pins=pins | {"MXdlPerWave": repeats}).ranked())
        .work(problem, target, target.chip)
        .step_cache_bytes
        for repeats in (4, 2)
    )
    assert twice - once == 64 * 128


def test_another_vendors_gpu_takes_no_fitted_constants():
    space = Space(BLOCK_SCALED, arch="gfx942")
    work = next(space.ranked()).work(space.problem, space.target, space.chip)
    assert estimate.estimate(work, space.problem, replace(space.chip, calibration="")).us is None
