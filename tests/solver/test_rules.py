import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cktune.solver import check
from cktune.solver.model.rules import Kind
from cktune.solver.ops import FAMILIES
from samples import (
    A_CLUSTER,
    A_LOAD,
    A_LOAD_ORDER,
    A_ORDER,
    A_SLICE,
    A_STORE,
    B_CLUSTER,
    DENOISER,
    HALF_COPY,
    OUT_VECTOR,
    SMALL,
    broken,
    signed,
)


def test_a_copy_by_half_of_the_threads_is_legal():
    assert check(HALF_COPY, arch="gfx1030", problem=DENOISER).valid


@pytest.mark.parametrize(
    ("changes", "rule", "numbers"),
    [
        ({"BlockSize": 128}, "block-size", "hold 256 threads"),
        ({"BlockSize": 384}, "launch-bound", "bound of 256"),
        ({"M1PerThread": 2}, "tile-m", "is 64"),
        ({"N1PerThread": 4}, "tile-n", "is 128"),
        ({"M1PerThread": 3}, "lds-read-m", "is 6"),
        ({"MPerBlock": 2048}, "outputs-per-thread", "512 outputs"),
        ({"K1": 16}, "inner-product", "K1 is 16"),
        ({"KPerThread": 3}, "k-per-thread", "K0PerBlock=16"),
        ({"K0PerBlock": 64}, "lds-size", "98304 bytes"),
        ({A_SLICE: (4, 1, 1, 2)}, "a-covers-tile", "covers S<8,1,128,2>"),
        ({B_CLUSTER: (8, 1, 64, 1)}, "b-cluster-fits", "512 threads"),
        ({A_LOAD: (3, 1, 1, 2)}, "a-load-divides", "S<8,1,1,2>"),
        ({A_LOAD: (3, 1, 1, 2)}, "a-load-length", "6 elements"),
        ({A_LOAD: (4, 1, 1, 1)}, "a-load-contiguous", "holds 1 of K1=2"),
        ({A_LOAD: (1, 1, 2, 2)}, "a-load-contiguous", "several rows"),
        ({A_LOAD_ORDER: (3, 2, 1, 0)}, "a-load-contiguous", "K1 (3) before K0"),
        ({A_SLICE: (8, 1, 3, 2), A_ORDER: (2, 0, 1, 3)}, "a-load-order", "3 loads"),
        ({A_STORE: (1, 1, 1, 4)}, "a-store-divides", "S<1,1,1,4>"),
        ({A_STORE: (3, 1, 1, 2)}, "a-store-length", "6 elements"),
        ({A_STORE: (2, 1, 1, 2)}, "a-store-contiguous", "MPerBlock=128"),
        ({"CThreadTransferSrcDstVectorDim": 0}, "output-dimension", "is 0"),
        ({OUT_VECTOR: 4}, "output-vector", "N1PerThread=2"),
        ({"K1": 0}, "well-formed", "from 1"),
        ({A_CLUSTER: (2, 128)}, "well-formed", "4 numbers"),
        ({A_ORDER: (1, 1, 0, 3)}, "well-formed", "each once"),
    ],
)
def test_a_broken_rule_is_named_with_its_numbers(changes, rule, numbers):
    assert numbers in broken(HALF_COPY.with_params(**changes))[rule]


@pytest.mark.parametrize(
    ("instance", "problem", "rule"),
    [
        (HALF_COPY, "fp16 C=4 K=64 input=9x9 filter=4", "a-load-aligned"),
        (HALF_COPY, "fp16 C=32 K=3 input=9x9 filter=3", "output-aligned"),
        (HALF_COPY, "fp16 C=16 K=64 input=9x9 filter=3", "whole-steps"),
        (HALF_COPY, "fp32 C=32 K=64 input=9x9 filter=3", "signature"),
        (HALF_COPY, "fp16 N=17 C=64 K=64 input=1024x1024 filter=3", "offsets-fit-32-bits"),
        (signed(HALF_COPY, padding="NK"), "fp16 C=32 K=64 input=9x9 filter=3", "whole-tiles-m"),
        (signed(HALF_COPY, padding="MK"), "fp16 C=32 K=32 input=9x9 filter=3", "whole-tiles-n"),
        (
            signed(HALF_COPY, specialization="Filter1x1Stride1Pad0"),
            "fp16 C=32 K=64 input=9x9 filter=1 stride=2",
            "specialization",
        ),
    ],
)
def test_what_a_problem_needs(instance, problem, rule):
    assert not broken(instance)
    assert rule in broken(instance, f"conv-fwd {problem}")


def test_padding_k_helps_only_up_to_a_multiple_of_k0():
    scalar = SMALL.with_params(
        **{A_LOAD: (1, 1, 1, 1), "BBlockTransferSrcVectorTensorLengths_K0_N0_N1_K1": (1, 1, 1, 1)}
    )
    assert not broken(scalar, "conv-fwd fp16 C=133 K=8 input=4x4 filter=1")
    assert "whole-steps" in broken(scalar, "conv-fwd fp16 C=131 K=8 input=4x4 filter=1")
    unpadded = signed(scalar, padding="MN")
    assert "whole-steps" in broken(unpadded, "conv-fwd fp16 C=133 K=8 input=4x4 filter=1")


def test_an_epilogue_needs_stores_as_wide_as_the_patch():
    narrow = HALF_COPY.with_params(**{OUT_VECTOR: 1})
    assert not broken(narrow) and not broken(signed(HALF_COPY, elementwise="Add"))
    assert list(broken(signed(narrow, elementwise="Add"))) == ["epilogue-vector"]


def test_a_repair_keeps_the_tile_that_was_asked_for():
    nearest = check(HALF_COPY.with_params(NPerBlock=32), arch="gfx1030").nearest
    assert nearest.tile == (128, 32, 32)
    assert not broken(nearest)


def test_a_repair_of_one_slip_changes_one_value():
    assert check(HALF_COPY.with_params(BlockSize=384), arch="gfx1030").nearest == HALF_COPY


def test_a_repair_takes_the_problems_type():
    problem = "conv-fwd fp32 C=3 K=5 input=9x9 filter=3"
    nearest = check(SMALL, arch="gfx1030", problem=problem).nearest
    assert nearest.signature.dtype == "fp32"
    assert not broken(nearest, problem)


_NUMBERS = st.integers(-1, 9) | st.sampled_from([16, 48, 64, 512, 10**9])


@settings(max_examples=40)
@given(
    st.dictionaries(
        st.sampled_from(list(HALF_COPY.params)),
        _NUMBERS | st.tuples(*[_NUMBERS] * 4) | st.tuples(_NUMBERS, _NUMBERS),
        max_size=3,
    )
)
def test_any_instance_is_legal_or_has_a_legal_neighbour(changes):
    verdict = check(HALF_COPY.with_params(**changes), arch="gfx1030")
    assert verdict.valid or not broken(verdict.nearest)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_split_as_the_solver_needs(family):
    shares = [name for part in (family.tile, family.mode, *family.parts) for name in part]
    assert sorted(shares) == sorted(family.by_name)
    for rule in family.rules:
        assert sum(not set(part).isdisjoint(rule.over) for part in family.parts) <= 1, rule.name
        assert rule.source or rule.kind is Kind.ADVICE or rule.name == "signature"
