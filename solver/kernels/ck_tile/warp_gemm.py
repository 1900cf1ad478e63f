"""A *warp tile* is one matrix instruction, or a few instructions along K. The block's `warp_m` x
`warp_n` waves lie side by side, each on one warp tile, and that pattern repeats over the block's
tile.
"""

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.matrix import waves
from cktune.solver.kernels.matrix.waves import Side
from cktune.solver.model.problem import Mnk
from cktune.solver.model.rules import Complaint, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature

DISPATCHER = "warp_gemm_dispatcher.hpp"
_BLOCK_GEMM = "block_universal_gemm_as_bs_cr.hpp"
SIZES = ("warp_tile_m", "warp_tile_n", "warp_tile_k")

_HALVES = ((32, 32, 8), (32, 32, 16), (16, 16, 16), (16, 16, 32), (4, 64, 16), (64, 4, 16))
_EMULATED = ((32, 32, 16), (32, 32, 32))  # with fp32 instructions
_BYTES = (*_EMULATED, (16, 16, 32), (16, 16, 64))
_WMMA = ((16, 16, 16),)
# For each generation: the warp tiles of fp16 and bf16, and the warp tiles of fp8.
_WARP_TILES = {
    "gfx908": (_HALVES, _EMULATED),
    "gfx90a": (_HALVES, _EMULATED),
    "gfx942": (_HALVES, _BYTES),
    "gfx950": (_HALVES, (*_BYTES, (32, 32, 64), (16, 16, 128))),
    "gfx11": (_WMMA, ()),
    "gfx12": (_WMMA, _WMMA),
}


@derived("signature", "target")
def known(signature: Signature, target: Target) -> tuple[tuple[int, int, int], ...] | None:
    halves, fp8 = _WARP_TILES.get(target.matrix, ((), ()))
    return {"fp16": halves, "bf16": halves, "fp8": fp8}.get(signature.dtype) or None


@derived(*SIZES, known)
def warp_tile(m: int, n: int, k: int, tiles: tuple[Mnk, ...]) -> Mnk | None:
    return Mnk(m, n, k) if (m, n, k) in tiles else None


@derived(warp_tile, "target")
def pack(tile: Mnk, target: Target) -> int:
    return tile.k if target.matrix == "gfx11" else tile.k * max(tile.m, tile.n) // target.wave


@derived("tile_m", "tile_n", "warp_m", "warp_n", *SIZES[:2])
def sides(m: int, n: int, m_waves: int, n_waves: int, rows: int, columns: int) -> tuple[Side, ...]:
    both = (m, m_waves, rows), (n, n_waves, columns)
    return tuple(Side(max(tile // (count * size), 1), count, size) for tile, count, size in both)


@rule_set
def tile_rules(rules: RuleBook) -> None:
    rules.include(waves.has_matrix_cores(DISPATCHER))

    @rules.gap("types", ["signature", "target"], DISPATCHER)
    def _(signature: Signature, target: Target) -> Complaint:
        """The inputs are fp16, bf16, or except on gfx11 fp8."""
        return bool(target.matrix and not known.compute(signature, target)) and (
            f"cktune knows no warp tile of {target.name} for {signature.dtype}"
        )

    @rules.target("warp-tile", [*SIZES, known, "signature"], DISPATCHER)
    def _(m: int, n: int, k: int, tiles: tuple[Mnk, ...], signature: Signature) -> Complaint:
        """The warp tile is one that the GPU has for the type. With WMMA the warp tile is 16x16x16.
        With MFMA it is 32x32x8, 32x32x16, 16x16x16, 16x16x32, 4x64x16 or 64x4x16. For fp8 it is
        32x32x16 or 32x32x32; from gfx942 also 16x16x32 or 16x16x64; and on gfx950 also 32x32x64 or
        16x16x128. Another GPU's warp tile may compile, and leave the output zero."""
        listed = ", ".join("x".join(map(str, tile)) for tile in tiles)
        return (m, n, k) not in tiles and (
            f"the warp tile is {m}x{n}x{k}, but for {signature.dtype} it is one of {listed}"
        )

    @rules.target("warp-tile", [*SIZES[:2], known], DISPATCHER)
    def _(m: int, n: int, tiles: tuple[Mnk, ...]) -> Complaint:
        return all(tile[:2] != (m, n) for tile in tiles) and f"no warp tile is {m}x{n}"

    @rules.template("warps-along-k", ["warp_k"], _BLOCK_GEMM)
    def _(count: int) -> Complaint:
        """No pipeline shares K out among waves, so warp_k is 1."""
        return count != 1 and f"warp_k is {count}, not 1"

    @rules.target("block-size", ["warp_m", "warp_n", "target"], "kernel_launch.hpp")
    def _(m: int, n: int, target: Target) -> Complaint:
        """A block has at most 1024 threads."""
        return m * n * target.wave > 1024 and f"{m} x {n} waves are over 1024 threads"

    for x in "mnk":

        @rules.template(f"tile-{x}", [f"tile_{x}", f"warp_{x}", f"warp_tile_{x}"], _BLOCK_GEMM)
        def _(tile: int, count: int, size: int, x: str = x) -> Complaint:
            """The block's tile is a whole number of the waves' warp tiles."""
            return tile % (count * size) != 0 and (
                f"tile_{x}={tile} is no multiple of warp_{x}={count} x warp_tile_{x}={size}"
            )

    @rules.target("transposing-reads", [warp_tile, "signature", "target"], DISPATCHER)
    def _(tile: Mnk, signature: Signature, target: Target) -> Complaint:
        """On gfx950, with a column-major A or a row-major B, a lane reads its part of a warp tile
        in 8-byte pieces: one or two of fp16 or bf16, and one or four of fp8."""
        if target.matrix != "gfx950" or all(signature.runs_along_k(i) for i in (0, 1)):
            return False
        pieces = tile.n * tile.k * signature.size / 64 / 8
        return pieces not in (1, 4 // signature.size) and (
            f"the warp tile {'x'.join(map(str, tile))} gives each lane {pieces:g} pieces of 8 bytes"
        )
