"""What the table of rules leaves out, for the WMMA and XDL kernels."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cktune.solver import check
from samples import (
    CONV_WMMA,
    CONV_XDL,
    GEMM_WMMA,
    GEMM_XDL,
    GEMM_XDL_V3,
    MATRIX_INSTANCES,
    arch_of,
    broken,
    signed,
)

A_DIM, A_LOAD = "ABlockTransferSrcVectorDim", "ABlockTransferSrcScalarPerVector"
A_CLUSTER = "ABlockTransferThreadClusterLengths_AK0_M_AK1"
A_STORE = "ABlockTransferDstScalarPerVector_AK1"
E_STORE = "CDEBlockTransferScalarPerVector_NPerBlock"
C_STORE = "CShuffleBlockTransferScalarPerVector_NPerBlock"
VERSION, SCHEDULER = "BlkGemmPipelineVer", "BlkGemmPipeSched"


@pytest.mark.parametrize("instance", MATRIX_INSTANCES, ids=lambda each: each.family.device_op)
def test_a_usual_instance_is_legal(instance):
    assert not broken(instance)


def test_pipeline_v4_needs_its_lds_twice():
    padded = GEMM_XDL_V3.with_params(ABlockLdsExtraM=1)
    assert not broken(padded)
    assert "2 x (8248 + 8192)" in broken(padded.with_params(**{VERSION: "v4"}))["lds-size"]


def test_pipeline_v3_has_no_interwave():
    instance = GEMM_XDL_V3.with_params(**{VERSION: "v3", SCHEDULER: "Interwave"})
    assert broken(instance) == {"pipeline": "pipeline v3 has no Interwave"}


@pytest.mark.parametrize(
    ("instance", "changes"),
    [
        (GEMM_XDL, {"NXdlPerWave": 7}),  # CK works it out again
        (GEMM_XDL, {A_CLUSTER: (2, 32, 1)}),  # most threads do not copy
        (GEMM_XDL, {A_DIM: 1, A_LOAD: 1}),  # a load of one has no direction
        (CONV_XDL, {A_DIM: 1, A_LOAD: 2, "NumGroupsToMerge": 8, E_STORE: 1}),
        # With one wave along N, A skips LDS.
        (GEMM_WMMA, {"MRepeat": 1, "NRepeat": 8, C_STORE: 2, A_STORE.replace("AK1", "K1"): 3}),
    ],
)
def test_what_only_looks_wrong_is_accepted(instance, changes):
    assert not broken(instance.with_params(**changes))


def test_an_instance_of_another_op_is_refused():
    assert list(broken(GEMM_XDL, "conv-fwd fp16 C=8 K=8 input=8x8 filter=1")) == ["op"]


def test_one_xdl_instance_serves_both_wave_sizes_if_its_instruction_is_16_by_16():
    assert "instruction" in broken(GEMM_XDL, arch="gfx1201")
    small = GEMM_XDL.with_params(MPerXDL=16, NPerXDL=16, MXdlPerWave=4, **{C_STORE: 4})
    assert not broken(small, arch="gfx942") and not broken(small, arch="gfx1201")


def test_a_v3_op_on_wmma_refuses_an_unknown_type():
    assert list(broken(signed(GEMM_XDL_V3, compute_dtype="fp8"), arch="gfx1100")) == ["types"]


def test_a_repair_of_one_slip_changes_one_value():
    assert check(CONV_WMMA.with_params(BlockSize=128 + 64), arch="gfx1100").nearest == CONV_WMMA


@settings(max_examples=25)
@given(st.sampled_from(MATRIX_INSTANCES), st.data())
def test_any_instance_is_legal_or_has_a_legal_neighbour(instance, data):
    numbers = st.integers(-1, 9) | st.sampled_from([16, 48, 64, 512, 10**9])
    values = numbers | st.tuples(*[numbers] * 3) | st.sampled_from(["v2", "Interwave"])
    changes = data.draw(st.dictionaries(st.sampled_from(list(instance.params)), values, max_size=2))
    verdict = check(instance.with_params(**changes), arch=arch_of(instance.family))
    assert verdict.valid or not broken(verdict.nearest)
