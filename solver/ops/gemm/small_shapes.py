"""Small GEMMs on which to verify an instance."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from math import lcm

from cktune.solver.errors import InputError
from cktune.solver.model.family import Instance
from cktune.solver.model.op import IsLegal
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.ops.gemm.signature import SCALE_BLOCK, GemmSignature
from cktune.solver.ops.small_shapes import RAGGED, awkward, shorter


def probe(instance: Instance, steps: int, is_legal: IsLegal) -> Gemm | None:
    signature, tile = instance.signature, instance.tile
    assert isinstance(signature, GemmSignature)
    epilogue = next(name for name, op in EPILOGUES.items() if op == signature.elementwise)
    columns = _columns(signature, tile.n)

    def gemms(shapes: Iterable[tuple[int, int, int]]) -> Iterator[Gemm]:
        for m, n, k in shapes:
            with suppress(InputError):  # a preshuffled B has few shapes
                yield Gemm(
                    M=m,
                    N=n,
                    K=k,
                    strides=Gemm.packed_strides(signature.layout, m, n, k),
                    dtype=signature.dtype,
                    b_dtype=signature.b_dtype,
                    compute_dtype=signature.compute_dtype,
                    out_dtype=signature.output,
                    layout=signature.layout,
                    scale=signature.scale,
                    preshuffle=signature.preshuffle,
                    epilogue=epilogue,
                )

    def with_gaps(p: Gemm) -> Iterator[Gemm]:
        a, b, c = p.strides
        for gap in (16, 0) if steps % 2 else ():
            yield replace(p, strides=(a + 16, b if p.preshuffle else b + 32, c + gap))

    changes: list[Callable[[Gemm], Iterable[Gemm]]] = [
        lambda p: gemms((tile.m + more, p.N, p.K) for more in RAGGED),
        lambda p: gemms((p.M, columns + more, p.K) for more in RAGGED),
        lambda p: gemms((p.M, p.N, p.K - less) for less in RAGGED if less < tile.k),
        with_gaps,
        lambda p: [replace(p, batch=2)],
    ]
    whole = gemms([(2 * tile.m, columns + tile.n, steps * tile.k * instance.split)])
    return awkward(whole, changes, is_legal)


def _columns(signature: GemmSignature, tile_n: int) -> int:
    """The columns after which a kernel's paths along N repeat."""
    return lcm(tile_n, SCALE_BLOCK) if signature.scale == "block" else tile_n


def smaller(problem: Gemm, instance: Instance, period: int, least: int) -> Iterator[Gemm]:
    tile = instance.tile
    m = shorter(problem.M, tile.m, tile.m + 1)
    n = shorter(problem.N, tile.n, _columns(problem.signature, tile.n) + 1)
    k = shorter(problem.K, period, least)
    new, old = (Gemm.packed_strides(problem.layout, *each) for each in ((m, n, k), problem.gemm))
    a, b, c = (new[i] + shorter(problem.strides[i] - old[i], 1, 1) for i in range(3))
    yield replace(problem, M=m, N=n, K=k, strides=(a, b, c), batch=min(problem.batch, 3))
