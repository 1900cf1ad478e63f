"""Cases that CK's users have reported. CK is ROCm/composable_kernel, RL is ROCm/rocm-libraries."""

import pytest

from cktune.solver import ConflictError, read_problem, solve
from cktune.solver.ops import FAMILIES
from samples import CONV_XDL, CONV_XDL_V3, GEMM_XDL, GEMM_XDL_V3, arch_of, broken, signed

_AWKWARD = {
    "conv-fwd": [
        "C=3 K=64 input=224x224 filter=7 stride=2 pad=3 right_pad=2",  # CK 536
        "C=64 K=3 input=64x64 filter=3",
        "G=192 N=32 C=1 K=1 input=14x14 filter=3 pad=1",  # RL 9375
        "C=133 K=128 input=1x1 filter=1",
    ],
    "conv-bwd-data": ["G=32 C=3 K=1 input=28x28 filter=3 stride=2 pad=1"],
    "conv-bwd-weight": ["G=32 N=5 C=6 K=1 input=5x7x7 filter=3 pad=1"],
    "gemm": [
        "M=1 N=4096 K=4096 layout=rcr",
        "M=128 N=128 K=133 layout=rrr",
        "M=1 N=3 K=133 layout=ccr",
    ],
    "gemm-gemm": ["M=1 N=133 K=3 O=5 batch=7", "M=133 N=1 K=133 O=1 layout=rccr"],
}


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        (family, shape)
        for family in FAMILIES
        for shape in _AWKWARD[family.op]
        if family.is_meant_for(read_problem(f"{family.op} fp16 {shape}"))
        if not (family.name == "tile" and "133" in shape)  # it cannot choose its vectors
    ],
)
def test_every_family_has_an_instance_for_awkward_problems(family, shape):
    problem = f"{family.op} fp16 {shape}"
    (instance,) = solve(problem, arch=arch_of(family), family=family.name, limit=1)
    assert not broken(instance, problem)


def test_ck_1652_a_block_of_384_is_refused_by_the_launch_bound():
    assert "bound of 256" in broken(GEMM_XDL.with_params(BlockSize=384))["launch-bound"]


@pytest.mark.parametrize("instance", [GEMM_XDL, GEMM_XDL_V3])
def test_ck_512_k_is_checked_against_the_specialisation(instance):
    scalar = instance.with_params(**{f"{x}BlockTransferSrcScalarPerVector": 1 for x in "AB"})
    problem = "gemm fp16 M=128 N=128 K=133 layout=rcr"
    assert list(broken(signed(scalar, padding="MN"), problem)) == ["whole-tiles-k"]
    assert not broken(signed(scalar, padding="K"), problem)


def test_ck_901_padding_does_not_excuse_alignment():
    pins = {"ABlockTransferSrcVectorTensorLengths_K0_M0_M1_K1": (1, 1, 4, 1)}
    aligned = "gemm fp16 M=132 N=128 K=64 layout=crr"
    (instance,) = solve(aligned, arch="gfx1030", pins=pins, limit=1)
    padded = signed(instance, padding="MN")
    assert not broken(padded, aligned)
    assert list(broken(padded, aligned.replace("132", "130"))) == ["a-load-aligned"]


@pytest.mark.parametrize("instance", [CONV_XDL, CONV_XDL_V3, GEMM_XDL, GEMM_XDL_V3])
def test_ck_762_xdl_is_not_for_gfx1030(instance):
    assert "no matrix cores" in broken(instance, arch="gfx1030")["target"]


def test_rl_12088_only_the_large_tensor_op_takes_an_image_beyond_2_gib():
    problem = "conv-fwd fp16 N=1 C=64 K=64 input=4200x4200 filter=3 pad=1"
    assert "offsets-fit-32-bits" in broken(CONV_XDL, problem)
    assert {each.family.name for each in solve(problem, arch="gfx942")} == {"xdl-large"}
    with pytest.raises(ConflictError, match="more than 2 GiB"):
        solve(problem, arch="gfx1030")


def test_a_large_batch_of_small_images_needs_no_large_tensor_op():
    problem = "conv-fwd fp16 N=1024 C=64 K=64 input=224x224 filter=3 pad=1"
    assert "xdl-large" not in {each.family.name for each in solve(problem, arch="gfx942")}


def test_aiter_204_an_empty_space_names_the_rule_for_each_family_of_the_target():
    with pytest.raises(ConflictError) as raised:
        solve("gemm fp16 M=64 N=64 K=64 layout=rrc", arch="gfx942")
    assert str(raised.value).count("C is column-major") == 3 and "wmma" not in str(raised.value)
