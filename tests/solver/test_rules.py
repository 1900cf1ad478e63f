"""What the table of rules leaves out, for the DL kernel. Also repairs, and a family's stages."""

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
    DENOISER,
    HALF_COPY,
    SMALL,
    broken,
    signed,
)


def test_a_copy_by_half_of_the_threads_is_legal():
    assert check(HALF_COPY, arch="gfx1030", problem=DENOISER).valid


@pytest.mark.parametrize(
    ("changes", "rule", "numbers"),
    [
        ({A_LOAD: (1, 1, 2, 2)}, "a-load-contiguous", "several rows"),
        ({A_LOAD_ORDER: (3, 2, 1, 0)}, "a-load-contiguous", "K1 (3) before K0"),
        ({"K1": 0}, "well-formed", "from 1"),
        ({A_CLUSTER: (2, 128)}, "well-formed", "4 numbers"),
        ({A_ORDER: (1, 1, 0, 3)}, "well-formed", "each once"),
    ],
)
def test_a_scattered_load_or_a_malformed_value_is_explained(changes, rule, numbers):
    assert numbers in broken(HALF_COPY.with_params(**changes))[rule]


def test_padding_k_helps_only_up_to_a_multiple_of_k0():
    scalar = SMALL.with_params(
        **{A_LOAD: (1, 1, 1, 1), "BBlockTransferSrcVectorTensorLengths_K0_N0_N1_K1": (1, 1, 1, 1)}
    )
    assert not broken(scalar, "conv-fwd fp16 C=133 K=8 input=4x4 filter=1")
    assert "whole-steps" in broken(scalar, "conv-fwd fp16 C=131 K=8 input=4x4 filter=1")
    unpadded = signed(scalar, padding="MN")
    assert "whole-steps" in broken(unpadded, "conv-fwd fp16 C=133 K=8 input=4x4 filter=1")


def test_an_epilogue_takes_stores_as_wide_as_the_patch():
    assert not broken(signed(HALF_COPY, elementwise="Add"))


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
