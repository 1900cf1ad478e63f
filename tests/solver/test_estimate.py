import random
from dataclasses import replace
from itertools import islice
from math import exp

import pytest

from cktune.solver import Space, find_target, read_problem
from cktune.solver.model import estimate
from cktune.solver.model.calibration import CALIBRATIONS, Constants
from cktune.solver.model.residual import TILE_BOUND, factor
from cktune.solver.model.work import terms as count_terms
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
        (f"conv-bwd-weight {CONV}", "gfx942", "xdl-two-stage"),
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
    others = {"extra_blocks"}  # a part of `blocks`
    for instance in islice(space.ranked(), 5):
        own = instance.work(space.problem, space.target, space.chip)
        terms = count_terms(own, space.problem, space.chip)
        for constants in (Constants(), *(each.constants for each in CALIBRATIONS.values())):
            for name in set(terms._fields) - others:
                more = terms._replace(**{name: 2 * getattr(terms, name) + 1})
                assert estimate.cycles(more, constants) >= estimate.cycles(terms, constants)


@pytest.mark.parametrize(("problem", "arch"), CASES[:-1])
def test_the_residual_sets_no_two_tiles_far_apart(problem, arch):
    problem, chip, rng = read_problem(problem), find_target(arch).chip, random.Random(0)
    for fitted in filter(lambda each: each.residual, CALIBRATIONS.values()):
        lengths = ([16 * rng.randint(1, 64) for _ in "MN"] for _ in range(50))
        blocks = [(*x, 64 << rng.randrange(3), x[0] < 64, 2 ** rng.randint(-2, 2)) for x in lengths]
        factors = [factor(fitted.residual, problem, chip, block) for block in blocks]
        assert 1 < max(factors) / min(factors) <= exp(2 * TILE_BOUND)


def test_a_kernel_with_no_measured_times_loses_a_near_tie():
    problem, target = read_problem(CASES[0][0]), find_target("gfx942")
    tile = next(Space(problem, arch=target, family="tile").ranked())
    work = tile.work(problem, target, target.chip)
    measured = replace(work, is_calibrated=True)
    for chip, margin in (target.chip, 1.1), (find_target("gfx90a").chip, 1):
        own, other = (estimate.cost(each, problem, chip) for each in (work, measured))
        assert own == pytest.approx(margin * other)


def test_the_gridwise_kernels_spill_where_the_others_take_a_whole_simd():
    space = Space(f"conv-fwd {CONV}", arch="gfx942", family="xdl")
    work = next(space.ranked()).work(space.problem, space.target, space.chip)
    fitting, gridwise, v3 = (
        count_terms(replace(work, registers=count, pipeline=name), space.problem, space.chip).cache
        for count, name in ((256, "gridwise"), (300, "gridwise"), (300, "v3"))
    )
    assert fitting == v3 < gridwise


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
