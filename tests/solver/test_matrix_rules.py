import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cktune.solver import check
from samples import (
    CONV_LARGE,
    CONV_WMMA,
    CONV_XDL,
    CONV_XDL_V3,
    GEMM_WMMA,
    GEMM_WMMA_V3,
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
C_CLUSTER = "CShuffleBlockTransferClusterLengths_MBlock_MPerBlock_NBlock_NPerBlock"
VERSION, SCHEDULER = "BlkGemmPipelineVer", "BlkGemmPipeSched"
NCHW = "NGCHW_GKCYX_NGKHW"
WAVE_32 = GEMM_XDL_V3.with_params(MPerXDL=16, NPerXDL=16, MXdlPerWave=1)


@pytest.mark.parametrize("instance", MATRIX_INSTANCES, ids=lambda each: each.family.device_op)
def test_a_usual_instance_is_legal(instance):
    assert not broken(instance)


@pytest.mark.parametrize(
    ("instance", "changes", "rule", "numbers"),
    [
        (GEMM_XDL, {"BlockSize": 96}, "whole-waves", "wave of 64"),
        (GEMM_XDL, {"MXdlPerWave": 3}, "tile-m", "MXdlPerWave=3 x MPerXDL=32"),
        (GEMM_XDL, {"NPerBlock": 96}, "tile-n", "2 waves along N"),
        (GEMM_XDL, {"KPerBlock": 8}, "tile-k", "2 groups of lanes x packs of 8"),
        (GEMM_XDL, {"MPerXDL": 16}, "instruction", "16 x 32"),
        (GEMM_XDL, {"KPerBlock": 256}, "lds-size", "gfx942 has 65536"),
        (GEMM_XDL, {A_CLUSTER: (4, 48, 1)}, "a-covers-tile", "S<4,128,8>"),
        (GEMM_XDL, {A_CLUSTER: (4, 128, 1)}, "a-cluster-fits", "512 threads"),
        (GEMM_XDL, {A_LOAD: 16}, "a-load-divides", "S<1,2,8>"),
        (GEMM_XDL, {A_STORE: 16}, "a-store-divides", "S<1,2,8>"),
        (GEMM_XDL, {A_DIM: 1, A_LOAD: 2}, "a-load-along", "it is 2"),
        (GEMM_XDL, {C_CLUSTER: (1, 16, 1, 16)}, "c-store-divides", "4 columns"),
        (GEMM_XDL, {"CShuffleMXdlPerWavePerShuffle": 4}, "c-rounds-m", "2 repeats"),
        (GEMM_XDL, {"NumGemmKPrefetchStage": 3}, "prefetch", "is 3"),
        (GEMM_XDL_V3, {VERSION: "v3", SCHEDULER: "Interwave"}, "pipeline", "v3 has no Interwave"),
        (GEMM_XDL_V3, {VERSION: "v4", "ABlockLdsExtraM": 1}, "lds-size", "2 x (8248 + 8192)"),
        (GEMM_XDL_V3, {"KPerBlock": 48, A_CLUSTER: (2, 128, 1)}, "a-swizzle", "6 K1s"),
        (GEMM_XDL_V3, {"KBatch": 2, C_STORE: 1}, "atomic-pairs", "cannot be 1"),
        (GEMM_WMMA, {"MRepeat": 2}, "block-size", "4 x 4 waves"),
        (GEMM_WMMA, {"KPerBlock": 24}, "tile-k", "no multiple of 16"),
        (GEMM_WMMA_V3, {VERSION: "v2"}, "pipeline", "not one of v1, v3"),
        (GEMM_WMMA_V3, {"KBatch": 2}, "atomics", "gfx1100"),
        (CONV_WMMA, {"LoopSched": "Interwave"}, "interwave-barrier", "8 waves"),
        (CONV_XDL, {"NumGroupsToMerge": 8}, "merge-stores", "not 8"),
        (CONV_XDL, {A_DIM: 1, A_LOAD: 2}, "a-load-across-groups", "NumGroupsToMerge=1"),
        (CONV_XDL_V3, {"DirectLoad": 1}, "direct-load", "not gfx942"),
        (CONV_LARGE, {"NXdlPerWave": 4}, "repeats-n", "it is 2"),
    ],
)
def test_a_broken_rule_is_named_with_its_numbers(instance, changes, rule, numbers):
    assert numbers in broken(instance.with_params(**changes))[rule]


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


@pytest.mark.parametrize(
    ("instance", "problem", "rule"),
    [
        (GEMM_XDL, "gemm fp16 M=8 N=8 K=64 layout=rrr", "signature"),
        (GEMM_XDL, "gemm fp16 M=8 N=4 K=64 layout=rcr", "c-store-aligned"),
        (GEMM_XDL, "gemm fp16 M=8 N=8 K=64 layout=rcr batch=2", "one-plain-gemm"),
        (GEMM_XDL, "gemm fp16 M=65536 N=32768 K=384 layout=rcr", "offsets-fit-32-bits"),
        (GEMM_XDL, "conv-fwd fp16 C=8 K=8 input=8x8 filter=1", "op"),
        (GEMM_XDL.with_params(PipelineVer="v2"), "gemm fp16 M=8 N=8 K=96 layout=rcr", "even-steps"),
        (
            GEMM_XDL_V3.with_params(**{VERSION: "v3"}),
            "gemm fp16 M=8 N=8 K=128 layout=rcr",
            "enough-steps",
        ),
        (
            GEMM_XDL_V3.with_params(KBatch=2),
            "gemm fp16 M=8 N=8 K=128 layout=rcr stride_c=16",
            "packed-output",
        ),
        (
            signed(CONV_XDL, layout=NCHW),
            "conv-fwd fp16 C=8 K=8 input=7x7 filter=1 layout=NCHW",
            "transpose-aligned",
        ),
        (
            CONV_XDL.with_params(NumGroupsToMerge=8, **{E_STORE: 1}),
            "conv-fwd fp16 G=8 C=8 K=8 input=7x7 filter=1",
            "merge-groups",
        ),
    ],
)
def test_what_a_problem_needs(instance, problem, rule):
    assert not broken(instance)
    assert rule in broken(instance, problem)


def test_one_xdl_instance_serves_both_wave_sizes_if_its_instruction_is_16_by_16():
    assert "instruction" in broken(GEMM_XDL, arch="gfx1201")
    small = GEMM_XDL.with_params(MPerXDL=16, NPerXDL=16, MXdlPerWave=4, **{C_STORE: 4})
    assert not broken(small, arch="gfx942") and not broken(small, arch="gfx1201")


@pytest.mark.parametrize(
    ("instance", "changes", "arch", "rule"),
    [
        (GEMM_WMMA_V3, {"BK1": 2, "BBlockTransferSrcScalarPerVector": 2}, "gfx1201", "same-k1"),
        (WAVE_32, {"KPerBlock": 16}, "gfx1100", "host-step"),
        (WAVE_32, {"BlockSize": 64, "MPerBlock": 32, "NPerBlock": 96}, "gfx1201", "waves-of-64"),
    ],
)
def test_what_fails_only_on_waves_of_32(instance, changes, arch, rule):
    assert rule not in broken(instance, arch=arch)
    assert rule in broken(instance.with_params(**changes), arch=arch)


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
