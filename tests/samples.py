"""Problems and instances that several tests use."""

from cktune.codegen import read_instance
from cktune.solver import find_target, read_problem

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

A_SLICE = "ABlockTransferThreadSliceLengths_K0_M0_M1_K1"
A_CLUSTER = "ABlockTransferThreadClusterLengths_K0_M0_M1_K1"
A_ORDER = "ABlockTransferSrcAccessOrder"
A_LOAD = "ABlockTransferSrcVectorTensorLengths_K0_M0_M1_K1"
A_LOAD_ORDER = "ABlockTransferSrcVectorTensorContiguousDimOrder"
A_STORE = "ABlockTransferDstVectorTensorLengths_K0_M0_M1_K1"
B_CLUSTER = "BBlockTransferThreadClusterLengths_K0_N0_N1_K1"
OUT_VECTOR = "CThreadTransferDstScalarPerVector"

# CK compiles this one and calls it supported. Its loads skip every other element of K.
GARBAGE = SMALL.with_params(**{A_LOAD: (2, 1, 1, 1)})
UNCOMPILABLE = SMALL.with_params(MPerBlock=32)
