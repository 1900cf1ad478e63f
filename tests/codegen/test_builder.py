import subprocess

import pytest

from cktune.codegen import builder_header, compile_flags, cpp_type
from cktune.hip.executor import LocalExecutor
from cktune.solver import InputError, find_target
from samples import CONV_LARGE, CONV_WMMA, CONV_XDL, CONV_XDL_V3, GEMM_XDL, HALF_COPY, signed

GFX1201 = find_target("gfx1201")
# Neighbouring values differ, so that two fields cannot change places unseen.
_UNEVEN = {"MPerBlock": 256, "ABlockTransferSrcScalarPerVector": 4, "BBlockLdsExtraN": 0}
_UNEVEN |= {"ABlockTransferSrcAccessOrder": (0, 1, 2)}
_XDL = _UNEVEN | {"MXdlPerWave": 4, "CShuffleMXdlPerWavePerShuffle": 2, "KPerBlock": 64}
_XDL |= {"BK1": 16}
INSTANCES = [
    signed(HALF_COPY, dtype="fp32", specialization="Filter1x1Pad0"),
    signed(CONV_WMMA, dtype="int8", ndim=1, layout="GNWC_GKXC_GNWK").with_params(
        **_UNEVEN, MRepeat=8, LoopSched="Interwave"
    ),
    signed(CONV_XDL, specialization="Filter3x3").with_params(**_XDL, NumGroupsToMerge=8),
    signed(CONV_XDL_V3, dtype="bf16", layout="NGCHW_GKCYX_NGKHW", padding="").with_params(
        **_XDL, BlkGemmPipelineVer="v2", BlkGemmPipeSched="Interwave"
    ),
    signed(CONV_LARGE, ndim=3, layout="NDHWGC_GKZYXC_NDHWGK").with_params(**_XDL),
]


@pytest.mark.compiles
def test_the_builder_yields_our_own_types(build_settings):
    source = builder_header(INSTANCES, GFX1201)
    for index, instance in enumerate([*INSTANCES, INSTANCES[0].with_params(K1=4)]):
        types = f"cktune::builder::Instance{index % len(INSTANCES)}, {cpp_type(instance)}"
        source += f"static_assert(std::is_same_v<{types}> == {int(instance in INSTANCES)});\n"
    with LocalExecutor.open(GFX1201, "cpu", settings=build_settings) as executor:
        tools = executor.toolchain
    command = [tools.clang, *compile_flags(GFX1201), *tools.search_flags, "-w", "-fsyntax-only"]
    command += [f"-I{tools.ck}/experimental/builder/include", "--cuda-host-only", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr[:3000]


@pytest.mark.parametrize(
    ("instance", "named"),
    [
        (GEMM_XDL, "the op gemm"),
        (signed(CONV_XDL, elementwise="AddRelu"), "the epilogue AddRelu"),
        (signed(CONV_XDL, specialization="OddC"), "OddC"),
        (CONV_XDL.with_params(ABlockLdsExtraM=4), "ABlockLdsExtraM=4"),
        (CONV_XDL.with_params(CShuffleDataType="Accumulator"), "CShuffleDataType"),
    ],
)
def test_what_the_builder_cannot_express_is_refused_by_name(instance, named):
    with pytest.raises(InputError, match=named):
        builder_header([instance], GFX1201)
