"""The parameters of the kernel that fuses two GEMMs, and the shared parts that it is made of."""

from dataclasses import replace
from functools import cached_property

from cktune.solver.hardware.matrix_cores import WMMA_GENERATIONS
from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.common import Grid
from cktune.solver.kernels.matrix import gridwise_pipeline, waves, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import TYPE, WIDE, Shuffle
from cktune.solver.kernels.matrix.waves import Side, Sides
from cktune.solver.model.aliases import constant, same_as
from cktune.solver.model.parameter import Parameter
from cktune.solver.model.problem import Mnk
from cktune.solver.model.rules import Derived, derived
from cktune.solver.ops.gemm_gemm.problem import GemmGemm
from cktune.solver.ops.gemm_gemm.signature import A0, B0, B1

DEVICE_OP = "device_batched_gemm_multiple_d_gemm_multiple_d_xdl_cshuffle.hpp"
GRIDWISE = "gridwise_batched_gemm_multiple_d_gemm_multiple_d_xdl_cshuffle_v1.hpp"
M, N, K = (f"Gemm0{axis}PerBlock" for axis in "MNK")
N1, K1 = "Gemm1NPerBlock", "Gemm1KPerBlock"
ROWS, COLUMNS, PREFETCH = "Gemm0MPerXdl", "Gemm0NPerXdl", "NumGemm0KPrefetchStage"
M_REPEATS, N_REPEATS, N1_REPEATS = "Gemm0MXdlPerWave", "Gemm0NXdlPerWave", "Gemm1NXdlPerWave"

# The shared rules know the first GEMM by a plain GEMM's names.
ALIASES = {
    **{name.removeprefix("Gemm0"): same_as(name) for name in (M, N, K)},
    "MPerXDL": same_as(ROWS),
    "NPerXDL": same_as(COLUMNS),
    "AK1": same_as("A0K1"),
    "BK1": same_as("B0K1"),
    TYPE: constant(WIDE),
}


def _like(plain: str, name: str, meaning: str = "") -> Parameter:
    """A parameter with the values of a plain XDL GEMM's."""
    (parameter,) = (each for each in xdl.TILE.parameters if each.name == plain)
    return replace(parameter, name=name, meaning=meaning or parameter.meaning)


TILE_PARAMETERS = (
    waves.BLOCK[0],
    _like("MPerBlock", M, "Rows of a block's tile, in both GEMMs."),
    _like("NPerBlock", N, "One pass along N: the columns of the first GEMM's tile."),
    _like("KPerBlock", K, "One step of the first GEMM, along K."),
    _like("NPerBlock", N1, "Columns of a block's tile of E1, along O."),
    _like("KPerBlock", K1, "One step of the second GEMM, along N."),
    *(waves.k1_parameter(f"{matrix}K1", matrix) for matrix in ("A0", "B0", "B1")),
    *(_like("MPerXDL", ROWS), _like("NPerXDL", COLUMNS), _like("MXdlPerWave", M_REPEATS)),
    _like("NXdlPerWave", N_REPEATS, "The same along N, in the first GEMM."),
    _like("NXdlPerWave", N1_REPEATS, "The same along O, in the second GEMM."),
)
D0_DIM = Parameter(
    "CDE0BlockTransferSrcVectorDim", "CK ignores this, and loads D0 along N.", (9,), is_index=True
)
D0_LOAD = Parameter(
    "CDE0BlockTransferSrcScalaerPerVector",
    "Elements in a load of D0. The spelling is CK's.",
    (1, 2, 4, 8),
    cuda="global alignment",
)


def _sides(columns: str) -> Derived:
    @derived("BlockSize", M, columns, ROWS, COLUMNS, "target")
    def sides(block: int, m: int, n: int, rows: int, size: int, target: Target) -> Sides | None:
        count, rest = divmod(block, target.wave)
        if rest or m % (count * rows) or n % size:
            return None
        return Side(m // (count * rows), count, rows), Side(n // size, 1, size)

    return sides


@derived("target")
def lane_run(target: Target) -> int:
    """The columns of the first GEMM's result that lie together in a lane."""
    return 8 if target.matrix in WMMA_GENERATIONS else 4


@derived("target", lane_run)
def second_pack(target: Target, run: int) -> int:
    """What a lane gives to each instruction of the second GEMM. On gfx11, pairs of lanes first
    exchange their runs."""
    return 2 * run if target.matrix == "gfx11" else run


@derived("problem")
def first_gemm(problem: GemmGemm) -> Mnk:
    return Mnk(problem.M, problem.N, problem.K)


class _FirstCopy(Copy):
    matrix = property(lambda self: f"{'AB'[self.operand]}0")


class _SecondCopy(Copy):
    matrix, axis = property(lambda _: "B1"), property(lambda _: "N")
    prefix, rows = property(lambda _: "b1"), cached_property(lambda _: N1)
    step = property(lambda _: K1)


class _Shuffle(Shuffle):
    along_m = cached_property(lambda _: "C1ShuffleMXdlPerWavePerShuffle")
    along_n = cached_property(lambda _: "C1ShuffleGemm0NXdlPerWavePerShuffle")


a0, b0, b1 = (
    _FirstCopy(A0, "A0K1", "AK"),
    _FirstCopy(B0, "B0K1", "BK"),
    _SecondCopy(B1, "B1K1", "BK"),
)
first_tile = replace(
    xdl.TILE, parameters=TILE_PARAMETERS, k1=(a0.k1, b0.k1), sides=_sides(N), ignored=()
)
second_tile = replace(first_tile, sides=_sides(N1))
# The first GEMM's tile, copies and loop, with the second GEMM's output stage.
KERNEL = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=first_tile,
    copies=(a0, b0),
    shuffle=_Shuffle(second_tile, "CDE1ShuffleBlockTransfer"),
    loop=gridwise_pipeline.loop(has_version=False, prefetch=PREFETCH),
    grid=Grid(gemm=first_gemm),
    checks_dim=False,
)
