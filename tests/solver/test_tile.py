"""CK Tile's GEMM, and Tile Engine's configs."""

import json
from collections import Counter
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cktune.codegen import cpp_type, header, read_instance, tile_config
from cktune.solver import ConflictError, InputError, Space, check, find_target, read_problem, solve
from cktune.solver.engine.rule_counts import LEGAL, count_by_rule
from cktune.solver.readers.tools.tile_config import read_tile_space
from samples import GEMM_XDL, TILE, broken, signed

SMALL_WARP_TILE = {"warp_tile_m": 16, "warp_tile_n": 16}
NEW = json.loads(tile_config(TILE))


def changed(**tile):
    return json.dumps(NEW | {"tile_config": NEW["tile_config"] | tile})


@pytest.mark.parametrize(
    ("changes", "arch", "rule", "numbers"),
    [
        ({"tile_m": 192, "warp_m": 4, **SMALL_WARP_TILE}, "gfx942", "shuffle-rounds", "3 repeats"),
        ({"tile_k": 96}, "gfx942", "a-rake", "12 vectors of 8"),
        ({"tile_n": 96}, "gfx942", "tile-n", "warp_n=2 x warp_tile_n=32"),
        ({"warp_k": 2}, "gfx942", "warps-along-k", "is 2"),
        ({"scheduler": "interwave"}, "gfx942", "scheduler", "compv3"),
        ({"tile_k": 128, "pipeline": "compv4"}, "gfx942", "lds-size", "2 x 65536"),
        ({"epilogue": "default", "KBatch": 2}, "gfx942", "split-epilogue", "cshuffle"),
        ({}, "gfx1201", "warp-tile", "one of 16x16x16"),
    ],
)
def test_a_broken_rule_is_named_and_repaired(changes, arch, rule, numbers):
    instance = TILE.with_params(**changes)
    assert numbers in broken(instance, arch=arch)[rule]
    assert not broken(check(instance, arch=arch).nearest, arch=arch)


@pytest.mark.parametrize(
    ("instance", "shape", "rules"),
    [
        (TILE, "fp16 M=1 N=128 K=64 layout=rcr", []),
        (TILE.with_params(pipeline="compv4"), "fp16 M=8 N=128 K=192 layout=rcr", ["three-steps"]),
        (TILE.with_params(pipeline="compv4", pad_k=1), "fp16 M=8 N=128 K=192 layout=rcr", []),
        (TILE, "fp16 M=128 N=128 K=72 layout=rcr", ["whole-tiles-k"]),
        (signed(TILE, layout="crr"), "fp16 M=128 N=128 K=71 layout=crr", []),
        (signed(TILE, layout="crr"), "fp16 M=120 N=128 K=64 layout=crr", ["whole-tiles-m"]),
        (TILE.with_params(pad_k=1, KBatch=2), "fp16 M=8 N=128 K=136 layout=rcr", ["even-shares"]),
        (TILE.with_params(pad_k=1, KBatch=2), "fp16 M=8 N=128 K=264 layout=rcr", []),
        (
            signed(TILE, dtype="bf16").with_params(KBatch=2),
            "bf16 M=8 N=128 K=128 layout=rcr",
            ["split-rows"],
        ),
        (signed(TILE, dtype="fp8"), "fp8 M=8 N=128 K=64 layout=rcr out=bf16", ["signature"]),
    ],
)
def test_what_a_problem_needs(instance, shape, rules):
    assert list(broken(instance, f"gemm {shape}")) == rules


@pytest.mark.parametrize("dtype", ["fp16", "bf16", "fp8"])
def test_its_type_and_its_header_read_back(dtype):
    instance = signed(TILE, dtype=dtype, layout="ccr").with_params(epilogue="default")
    text = header([instance], find_target("gfx942"))
    assert read_instance(cpp_type(instance)) == read_instance(text) == instance


def test_an_exported_config_reads_back_as_that_instance():
    pins = read_tile_space(tile_config(TILE)).pins
    assert solve(arch="gfx942", family="tile", pins=pins) == [TILE]
    assert NEW["trait_config"]["pad_m"] == {"values": [False]}
    with pytest.raises(InputError, match="cannot express DeviceGemm_Xdl"):
        tile_config(GEMM_XDL)


def test_the_three_layouts_mean_the_same():
    traits = {key: value for key, value in NEW["trait_config"].items() if key != "persistent"}
    layouts = {f"layout_{x}": {"values": [letter]} for x, letter in zip("abc", "crr", strict=True)}
    types = {f"datatype_{x}": {"values": ["bf16"]} for x in "abc"}
    old = {"problem": layouts | types, "tile_config": NEW["tile_config"], "trait_config": traits}
    flat = layouts | {"datatype": {"values": ["BF16"]}} | NEW["tile_config"]
    flat |= {key.replace("pad_", "kPad"): value for key, value in traits.items()}
    spaces = [read_tile_space("My configs\r\n" + json.dumps(each)) for each in (NEW, old, flat)]
    assert spaces[0].pins == spaces[1].pins == spaces[2].pins
    assert [(x.dtype, x.layout) for x in spaces] == [(None, None), *[("bf16", "crr")] * 2]


def test_a_range_includes_its_end_and_honours_exclude():
    span = {"min": 64, "max": 256, "step": 64, "exclude": [192]}
    assert read_tile_space(changed(tile_m=span)).pins["tile_m"] == [64, 128, 256]
    assert read_tile_space(changed(tile_m=span | {"values": [32]})).pins["tile_m"] == [32]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("M,N,K", "no JSON object"),
        (changed()[:-9], "JSON is broken"),
        (changed() + changed(), "several JSON documents"),
        ('{"tile_config": {}}', "lacks tile_m"),
        (changed(tile_x={"values": [1]}), "did you mean tile_"),
        (changed(tile_m={"values": []}), "tile_m has no value"),
        (changed(tile_m={"values": [1.5]}), "no whole number"),
        (changed(tile_m={"min": 1, "max": 10**9}), "at most 256"),
        (changed(tile_m={"min": 1, "max": 9, "step": 0}), "positive step"),
        (changed(datatype_a=["fp16"], datatype_b=["fp8"]), "no kernel for the types"),
    ],
)
def test_a_bad_config_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_tile_space(text)


_LISTS = st.fixed_dictionaries(
    {
        name: st.lists(st.sampled_from(values), min_size=2, max_size=3, unique=True)
        for name, values in {
            "tile_m": (32, 96, 128, 192),
            "tile_n": (32, 64, 160),
            "tile_k": (32, 48, 64, 256),
            "warp_m": (1, 2, 4),
            "warp_tile_k": (8, 16, 32),
            "pipeline": ("compv3", "compv4", "mem"),
            "pad_n": (0, 1),
        }.items()
    }
)


@settings(max_examples=8)
@given(_LISTS)
def test_the_rule_counts_and_the_solver_agree_with_checking_each_combination(lists):
    problem, pins = "gemm fp16 M=512 N=480 K=512 layout=rcr", TILE.params | lists
    each = [TILE.with_params(**dict(zip(lists, x, strict=True))) for x in product(*lists.values())]
    legal = {instance for instance in each if not broken(instance, problem)}
    counts = count_by_rule(
        TILE.family, pins, find_target("gfx942"), read_problem(problem), is_nominal=False
    )
    assert (counts.total(), counts[LEGAL]) == (len(each), len(legal))
    try:
        found = Counter(Space(problem, arch="gfx942", pins=pins).ranked())
    except ConflictError:
        found = Counter()
    assert found == Counter(legal)
