"""Problems and instances that several tests use."""

from dataclasses import replace

from cktune.codegen import read_instance
from cktune.solver import find_target, read_problem
from cktune.solver.engine.checking import violations

GFX1030 = find_target("gfx1030")
DENOISER_LINE = (
    "convfp16 -n 1 -c 64 -H 544 -W 960 -k 64 -y 3 -x 3 -p 1 -q 1 -I NHWC -f NHWC -O NHWC -F 1"
)
DENOISER = read_problem(DENOISER_LINE)

OP = "DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK"
_ORDER = "S<1,2,0,3>"


def _copy(piece, cluster, load, store):
    return f"S<{piece}>, S<{cluster}>, {_ORDER}, {_ORDER}, S<{load}>, {_ORDER}, S<{store}>"


# NPerBlock=64, with only half of the threads copying B.
HALF_COPY_ROW = (
    "256, 128, 64, 16, 2, 4, 2, 1, S<8,2>, S<8,2>, "
    f"{_copy('8,1,1,2', '2,1,128,1', '4,1,1,2', '1,1,1,2')}, "
    f"{_copy('8,1,1,2', '2,1,64,1', '4,1,1,2', '1,1,1,2')}, S<0,1,2,3,4,5>, 5, 2"
)
HALF_COPY = read_instance(f"{OP}: {HALF_COPY_ROW}")
# Compiles in seconds.
SMALL = read_instance(
    f"{OP}: 16, 16, 8, 4, 2, 2, 1, 1, S<2,2>, S<2,2>, "
    f"{_copy('2,1,2,2', '2,1,8,1', '2,1,1,2', '1,1,1,2')}, "
    f"{_copy('2,1,1,2', '2,1,8,1', '2,1,1,2', '1,1,1,2')}, S<0,1,2,3,4,5>, 5, 1"
)

A_CLUSTER = "ABlockTransferThreadClusterLengths_K0_M0_M1_K1"
A_ORDER = "ABlockTransferSrcAccessOrder"
A_LOAD = "ABlockTransferSrcVectorTensorLengths_K0_M0_M1_K1"
A_LOAD_ORDER = "ABlockTransferSrcVectorTensorContiguousDimOrder"
A_STORE = "ABlockTransferDstVectorTensorLengths_K0_M0_M1_K1"
OUT_VECTOR = "CThreadTransferDstScalarPerVector"

# CK compiles this one and calls it supported. Its loads skip every other element of K.
GARBAGE = SMALL.with_params(**{A_LOAD: (2, 1, 1, 1)})
UNCOMPILABLE = SMALL.with_params(MPerBlock=32)


def matrix_row(tile, cluster, *last, extra=1, output="1, 1, S<1,32,1,8>, 8"):
    """A row of a WMMA or XDL op whose A and B are copied alike, 8 elements at a time along K."""
    copy = f"S<{cluster}>, S<1,0,2>, S<1,0,2>, 2, 8, 8, {extra}"
    return ", ".join([tile, copy, copy, output, *last])


_XDL = matrix_row("1, 256, 128, 128, 32, 8, 8, 32, 32, 2, 2", "4,64,1")
_XDL_V3 = matrix_row("256, 128, 128, 64, 8, 8, 32, 32, 2, 2", "8,32,1", extra=0)
_WMMA = matrix_row("1, 256, 128, 128, 32, 8, 16, 16, 4, 2", "4,64,1")
_WMMA_V3 = matrix_row("256, 128, 128, 64, 8, 8, 16, 16, 4, 2", "8,32,1", extra=0)
CONV_XDL = read_instance(f"DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle: {_XDL}")
CONV_XDL_V3 = read_instance(f"DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle_V3: {_XDL_V3}")
CONV_LARGE = read_instance(f"DeviceGroupedConvFwdMultipleD_Xdl_CShuffle_Large_Tensor: {_XDL}")
CONV_WMMA = read_instance(f"DeviceGroupedConvFwdMultipleD_Wmma_CShuffle: {_WMMA}")
GEMM_XDL = read_instance(f"DeviceGemm_Xdl_CShuffle: {_XDL}")
GEMM_XDL_V3 = read_instance(f"DeviceGemm_Xdl_CShuffleV3: {_XDL_V3}")
GEMM_WMMA = read_instance(f"DeviceGemmWmma_CShuffle: {_WMMA}")
GEMM_WMMA_V3 = read_instance(f"DeviceGemm_Wmma_CShuffleV3: {_WMMA_V3}")
MATRIX_INSTANCES = (
    *(CONV_XDL, CONV_XDL_V3, CONV_LARGE, CONV_WMMA),
    *(GEMM_XDL, GEMM_XDL_V3, GEMM_WMMA, GEMM_WMMA_V3),
)
TILE = read_instance(
    "TileGemm: 128, 128, 64, 2, 2, 1, 32, 32, 16, compv3, intrawave, cshuffle, 0, 0, 0, 0, 1"
)
_USUAL_ARCHS = {"dl": "gfx1030", "wmma": "gfx1100", "xdl": "gfx942", "tile": "gfx942"}


def arch_of(family):
    return _USUAL_ARCHS.get(family.name.partition("-")[0], "gfx942")


def signed(instance, **changes):
    return replace(instance, signature=replace(instance.signature, **changes))


def broken(instance, problem=None, arch=None):
    """Each broken rule's message, by its name."""
    target = find_target(arch or arch_of(instance.family))
    found = violations(instance, target, problem and read_problem(problem))
    return {each.rule: each.message for each in found}
