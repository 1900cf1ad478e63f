"""The op computes E1 = relu(A0 x B0 + D0) x B1 + D1 for each matrix of a batch. A0 is M x K, B0 is
K x N, and B1 is N x O. The first GEMM's result never leaves the registers.

A block computes a Gemm0MPerBlock x Gemm1NPerBlock tile of E1, in *passes* of Gemm0NPerBlock along
N. In a pass, the block computes a tile of the first GEMM in steps of Gemm0KPerBlock, adds D0,
applies the ReLU and rounds to fp16. The block then multiplies that tile by B1, in steps of
Gemm1KPerBlock. Where O takes several tiles, each of their blocks repeats the first GEMM.

A wave can multiply only what its own registers hold, so all of the waves lie along M. CK ignores
Gemm0MXdlPerWave and works it out itself, so that one instance can serve waves of 64 (MFMA) and of
32 (WMMA).

    Gemm0MPerBlock = (repeats along M) x (waves in the block) x Gemm0MPerXdl
    Gemm0NPerBlock = Gemm0NXdlPerWave x Gemm0NPerXdl
    Gemm1NPerBlock = Gemm1NXdlPerWave x Gemm0NPerXdl

The rules that this op shares with a plain GEMM use that GEMM's names: A, B, MPerBlock, NPerBlock,
KPerBlock, AK1, BK1, MPerXDL and NPerXDL are the first GEMM's. B1 is copied as B is.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import block_transfer, gridwise_pipeline, shuffle, waves
from cktune.solver.model.aliases import with_aliases
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import RuleBook
from cktune.solver.ops.gemm.shared import STOCK
from cktune.solver.ops.gemm_gemm import cost, kernel
from cktune.solver.ops.gemm_gemm.kernel import D0_DIM, D0_LOAD, KERNEL, a0, b0, b1
from cktune.solver.ops.gemm_gemm.rules import REPLACED, own_rules
from cktune.solver.ops.gemm_gemm.signature import D0, E1, GemmGemmSignature

_TILES = {"M": kernel.M, "N": kernel.N, "K": kernel.K, "O": kernel.N1}
_COPIES, _LOOP, _SHUFFLE = (a0, b0, b1), KERNEL.loop, KERNEL.shuffle


def _least_padding(values: Values, problem: Problem) -> str:
    return "".join(x for x, tile in _TILES.items() if getattr(problem, x) % values[tile])


def _multiples(instance: Instance) -> Iterator[tuple[str, int]]:
    values, signature = instance.params, instance.signature
    vectors = {copy.operand: copy.load for copy in _COPIES} | {D0: D0_LOAD.name, E1: _SHUFFLE.store}
    yield from ((signature.contiguous_name(x), values[name]) for x, name in vectors.items())
    yield from ((x, values[tile]) for x, tile in _TILES.items() if x not in signature.padding)
    yield f"steps of {values[kernel.K]}", values[kernel.PREFETCH]


_first = KERNEL.family(
    RuleBook(
        common.same_signature(), common.whole_tiles("MNK", kernel.GRIDWISE, kernel.first_gemm)
    ),
    name="xdl",
    op="gemm-gemm",
    device_op="DeviceBatchedGemmMultipleDGemmMultipleD_Xdl_CShuffle",
    introduction=[__doc__],
    stock=(STOCK + "batched_gemm_add_relu_gemm_add/*.cpp",),
    fixed=tuple(GemmGemmSignature().arguments()),
    optional=(gridwise_pipeline.SCHEDULER.name,),
    short_form=GemmGemmSignature(),
    least_padding=_least_padding,
)
_both = replace(
    _first,
    introduction=common.paragraphs(__doc__, block_transfer.__doc__, shuffle.__doc__),
    parameters=(
        *(*_LOOP.leading, *kernel.TILE_PARAMETERS, *a0.parameters, *b0.parameters),
        *(D0_DIM, D0_LOAD, *b1.parameters, *_SHUFFLE.parameters, *_LOOP.trailing),
    ),
    tile=(
        *("BlockSize", kernel.M, kernel.N, kernel.N1, kernel.ROWS, kernel.COLUMNS),
        *(kernel.N_REPEATS, kernel.N1_REPEATS),
    ),
    mode=(
        *(kernel.K, kernel.K1),
        *(name for copy in _COPIES for name in (copy.k1, copy.dim, copy.extra)),
        *(parameter.name for parameter in (*_LOOP.leading, *_LOOP.trailing)),
    ),
    parts=(
        *(copy.names for copy in _COPIES),
        tuple(parameter.name for parameter in _SHUFFLE.parameters),
        *((D0_DIM.name,), (D0_LOAD.name,), (kernel.M_REPEATS,)),
    ),
    summary=("BlockSize", kernel.M, kernel.N, kernel.K, kernel.N1, kernel.K1, kernel.ROWS),
    tile_lengths=lambda values: Mnk(values[kernel.M], values[kernel.N1], values[kernel.N]),
    work=cost.work,
    thread_at=partial(waves.thread_at, kernel.second_tile.sides),
    multiples=_multiples,
)
FAMILY = with_aliases(_both, kernel.ALIASES, own_rules(), without=REPLACED)
