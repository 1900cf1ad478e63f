from itertools import islice
from math import prod

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cktune.solver import (
    ConflictError,
    InputError,
    NotFoundError,
    Space,
    check,
    read_problem,
    solve,
)
from cktune.solver.engine.pins import split_pins
from cktune.solver.engine.small_shapes import probes, reduced
from cktune.solver.hardware.targets import TARGETS
from samples import (
    A_CLUSTER,
    A_LOAD,
    DENOISER,
    GFX1030,
    HALF_COPY,
    MATRIX_INSTANCES,
    OUT_VECTOR,
    SMALL,
    arch_of,
)


def test_n_per_block_64_has_many_tiles_best_first():
    space = Space(arch="gfx1030", pins={"NPerBlock": 64})
    found = list(islice(space.ranked(), 30))
    assert len({instance.values[:5] for instance in found}) == 30
    assert all(
        each.params["NPerBlock"] == 64 and check(each, arch="gfx1030").valid for each in found
    )
    costs = [space.cost(instance) for instance in found]
    assert costs == sorted(costs)


@pytest.mark.parametrize(
    ("arch", "families"),
    [
        ("gfx1030", {"dl"}),
        ("MI300X", {"xdl", "xdl-v3", "tile"}),
        ("gfx1201", {"dl", "wmma", "wmma-v3", "xdl", "xdl-v3", "tile"}),
    ],
)
def test_with_no_family_all_of_the_targets_are_searched(arch, families):
    shortlist = Space("gemm fp16 M=512 N=512 K=512", arch=arch).shortlist(5, 0)
    assert {instance.family.name for instance in shortlist} == families


def test_k_is_split_where_few_tiles_leave_the_gpu_idle():
    skinny, square = (f"gemm fp16 M={m} N={m} K=16384 layout=rcr" for m in (64, 8192))
    assert solve(skinny, arch="gfx942")[0].split > 1 == solve(square, arch="gfx942")[0].split


@pytest.mark.parametrize("instance", MATRIX_INSTANCES, ids=lambda each: each.family.device_op)
def test_pins_reach_a_matrix_core_instance(instance):
    family, arch = instance.family, arch_of(instance.family)
    (found,) = solve(arch=arch, op=family.op, family=family.name, pins=instance.params)
    assert found.values == instance.values


@settings(max_examples=40)
@given(st.sampled_from(MATRIX_INSTANCES), st.data())
def test_any_few_values_of_a_legal_instance_can_be_completed(instance, data):
    family, arch = instance.family, arch_of(instance.family)
    names = data.draw(st.sets(st.sampled_from(list(instance.params)), min_size=1, max_size=4))
    pins = {name: instance.params[name] for name in (*names, "MPerBlock", "NPerBlock")}
    (found,) = solve(arch=arch, op=family.op, family=family.name, pins=pins, limit=1)
    assert pins.items() <= found.params.items() and check(found, arch=arch).valid


def test_a_copy_by_half_of_the_threads_is_proposed():
    tile = {name: HALF_COPY.params[name] for name in HALF_COPY.family.tile}
    assert HALF_COPY in solve(arch="gfx1030", pins=tile, limit=10_000)


@pytest.mark.parametrize("instance", [HALF_COPY, SMALL])
def test_pinning_everything_gives_that_instance(instance):
    assert solve(arch="gfx1030", pins=instance.params) == [instance]


@pytest.mark.parametrize("channels", [16, 32, 64])
def test_the_best_tile_wastes_nothing_on_padding(channels):
    problem = f"conv-fwd fp16 C=64 K={channels} input=544x960 filter=3 pad=1"
    assert channels % solve(problem, arch="gfx1030", limit=1)[0].tile.n == 0


@pytest.mark.parametrize(
    "pins",
    [{"NPerBlock": 80}, {"BlockSize": 8}, {"K0PerBlock": 5}, {A_CLUSTER: (3, 1, 8, 1)}],
    ids=str,
)
def test_a_pin_outside_the_usual_domain_is_solved(pins):
    (instance,) = solve(arch="gfx1030", pins=pins, limit=1)
    assert pins.items() <= instance.params.items()
    assert check(instance, arch="gfx1030").valid


def test_each_value_of_a_list_is_solved():
    pins = split_pins(["NPerBlock=32,80", "NPerBlock=63", "K1=2", "K0PerBlock=8"])
    assert {each.tile.n for each in solve(arch="gfx1030", pins=pins, limit=60)} == {32, 80}


@pytest.mark.parametrize(
    ("problem", "pins", "rules"),
    [
        (None, {"BlockSize": 384}, {"launch-bound"}),
        (None, {"NPerBlock": 63}, {"tile-n"}),
        (None, {"NPerBlock": 8, OUT_VECTOR: 8}, {"tile-n", "output-vector"}),
        (None, {"MPerBlock": 256, "NPerBlock": 256, "K0PerBlock": 64, "K1": 2}, {"lds-size"}),
        ("conv-fwd fp16 C=3 K=8 input=9x9 filter=3", {A_LOAD: "S<4,1,1,2>"}, {"a-load-aligned"}),
        ("convfp16 -F 1", {}, {"layout"}),
        ("conv-fwd fp16 N=4096 C=64 K=64 input=224x224 filter=3", {}, {"offsets-fit-32-bits"}),
    ],
)
def test_an_empty_space_names_exactly_the_rules_that_emptied_it(problem, pins, rules):
    with pytest.raises(ConflictError) as raised:
        solve(problem, arch="gfx1030", pins=pins)
    assert {violation.rule for violation in raised.value.violations} == rules


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pins": {"NperBlok": 64}}, "did you mean NPerBlock"),
        ({"pins": {"NPerBlock": "wide"}}, "whole number"),
        ({"pins": {"NPerBlock": 0}}, "from 1"),
        ({"pins": {"NPerBlock": []}}, "no value"),
        ({"pins": {A_CLUSTER: 4}}, "sequence of 4"),
        ({"pins": {"NPerBlock": range(1, 999)}}, "the limit is"),
        ({"family": "dll"}, "did you mean dl"),
        ({"pins": {"K0PerBlock": 8, "KPerBlock": 32}}, "no one family has all"),
        ({"pins": {"BlkGemmPipelineVer": "v9"}}, "one of v1, v2"),
        ({"problem": DENOISER, "dtype": "fp32"}, "the problem is fp16"),
        ({"problem": "conv -F 2", "family": "dl"}, "no family dl, only wmma, xdl"),
        ({"problem": "conv -F 0"}, "several directions"),
    ],
)
def test_a_bad_question_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        solve(arch="gfx1030", **arguments)


def test_a_sample_is_distinct_and_repeats_with_its_seed():
    space = Space(arch="gfx1030", pins={"NPerBlock": 64})
    assert len(set(space.sample(30, 1))) == 30
    assert space.sample(30, 1) == space.sample(30, 1) != space.sample(30, 2)


def test_a_large_sample_is_the_whole_space():
    space = Space(
        arch="gfx1030", pins={name: HALF_COPY.params[name] for name in HALF_COPY.family.tile}
    )
    assert set(space.sample(10**5, 0)) == set(space.ranked())


_PROBLEMS = st.builds(
    "conv-fwd {} G={} N={} C={} K={} input={}x{} filter={} stride={} pad={}".format,
    st.sampled_from(["fp16", "bf16", "fp32", "int8"]),
    st.integers(1, 8),
    st.integers(1, 8),
    *[st.integers(1, 70) | st.sampled_from([128, 192, 1024])] * 2,
    *[st.integers(5, 100)] * 2,
    st.sampled_from([1, 3, 5]),
    st.integers(1, 3),
    st.integers(0, 2),
).map(read_problem) | st.builds(
    "gemm {} M={} N={} K={} layout={}r".format,
    st.sampled_from(["fp16", "bf16", "fp32", "int8"]),
    *[st.integers(1, 300) | st.sampled_from([768, 4096])] * 3,
    st.sampled_from(["rr", "rc", "cr", "cc"]),
).map(read_problem)


@settings(max_examples=40)
@given(_PROBLEMS, st.sampled_from(list(TARGETS)), st.integers(0, 99))
def test_proposals_are_legal_and_stay_so_on_the_reduced_shape(problem, arch, seed):
    proposals = Space(problem, arch=arch).sample(3, seed)
    assert proposals
    for instance in proposals:
        small, tile = reduced(problem, instance, TARGETS[arch]), instance.tile
        assert check(instance, arch=arch, problem=problem).valid
        assert check(instance, arch=arch, problem=small).valid
        assert small.flops <= problem.flops
        assert bool(small.gemm.m % tile.m) == bool(problem.gemm.m % tile.m)
        assert small.gemm.n % tile.n == problem.gemm.n % tile.n
        assert small.gemm.k % (2 * tile.k) == problem.gemm.k % (2 * tile.k)
        assert small.gemm.k >= min(problem.gemm.k, 5 * tile.k)


def test_the_reduced_shape_of_a_large_problem_is_small():
    assert reduced(DENOISER, HALF_COPY, GFX1030).flops < DENOISER.flops / 1000


def test_probes_take_every_path_through_the_loop():
    found = probes(HALF_COPY, GFX1030)
    steps = {-(-problem.gemm.k // HALF_COPY.tile.k) for problem in found}
    assert {(count > 2, count % 2) for count in steps} == {(a, b) for a in (0, 1) for b in (0, 1)}
    assert all(p.gemm.m % HALF_COPY.tile.m and p.gemm.n % HALF_COPY.tile.n for p in found)


@pytest.mark.parametrize("shape", ["G=96 C=1 K=1 filter=5", "C=3 K=64 filter=7 stride=2"])
def test_a_dl_thread_makes_few_loads_even_of_single_elements(shape):
    for instance in solve(f"conv-fwd fp16 N=16 input=56x56 {shape}", arch="gfx1030"):
        params = instance.params
        assert prod(params["ABlockTransferThreadSliceLengths_K0_M0_M1_K1"]) <= 16 * prod(
            params[A_LOAD]
        )


def test_a_pin_that_only_advice_forbids_keeps_the_other_advice():
    pins = {"CShuffleBlockTransferScalarPerVector_NPerBlock": 1, "BlockSize": 256}
    for instance in solve(op="gemm", arch="gfx942", family="xdl", pins=pins, limit=5):
        assert pins.items() <= instance.params.items()
        assert instance.params["ABlockTransferSrcScalarPerVector"] == 8


def test_a_search_that_gives_up_says_so_and_claims_no_conflict(monkeypatch):
    monkeypatch.setattr("cktune.solver.engine.relax.MUCH_EFFORT", 1000)
    monkeypatch.setattr("cktune.solver.engine.relax._MOST_EFFORT", 2000)
    pins = {"BBlockTransferThreadClusterLengths_BK0_N_BK1": (16, 96, 1)}
    with pytest.raises(NotFoundError, match=r"gave up .* pin more") as raised:
        solve(arch="gfx950", family="xdl-v3", pins=pins)
    assert not isinstance(raised.value, ConflictError)


@pytest.mark.parametrize(
    ("order", "arch", "family"), [("S<1,2,0,3>", "gfx1030", "dl"), ("S<1,0,2>", "gfx1100", "wmma")]
)
def test_a_sequence_picks_the_families_whose_parameter_is_that_long(order, arch, family):
    (instance,) = solve(op="gemm", arch=arch, pins={"BBlockTransferSrcAccessOrder": order}, limit=1)
    assert instance.family.name.startswith(family)


def test_a_conflict_among_few_parameters_is_found_without_the_others():
    pins = {"BBlockTransferDstScalarPerVector_BK1": 16}
    with pytest.raises(ConflictError) as raised:
        Space(op="gemm", arch="gfx1201", family="wmma-v3", pins=pins)
    rules = {violation.rule for violation in raised.value.violations}
    assert {"half-packs", "b-store-divides"} <= rules and len(rules) <= 4
