"""Small GEMMs on which to verify an instance."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from cktune.solver.model.family import Instance
from cktune.solver.model.op import IsLegal
from cktune.solver.ops.gemm.problem import Gemm, usual_output
from cktune.solver.ops.small_shapes import RAGGED, awkward, shorter


def probe(instance: Instance, steps: int, is_legal: IsLegal) -> Gemm | None:
    signature, tile = instance.signature, instance.tile

    def gemm(m: int, n: int, k: int) -> Gemm:
        strides = Gemm.packed_strides(signature.layout, m, n, k)
        kinds = {
            "dtype": signature.dtype,
            "out_dtype": usual_output(signature.dtype),
            "layout": signature.layout,
        }
        return Gemm(M=m, N=n, K=k, strides=strides, batch=1, **kinds)

    def with_gaps(p: Gemm) -> Iterator[Gemm]:
        a, b, c = p.strides
        for gaps in ((16, 32, 16), (16, 32, 0)) if steps % 2 else ():
            yield replace(p, strides=(a + gaps[0], b + gaps[1], c + gaps[2]))

    changes: list[Callable[[Gemm], Iterable[Gemm]]] = [
        lambda p: (gemm(tile.m + more, p.N, p.K) for more in RAGGED),
        lambda p: (gemm(p.M, tile.n + more, p.K) for more in RAGGED),
        lambda p: (gemm(p.M, p.N, p.K - less) for less in RAGGED if less < tile.k),
        with_gaps,
    ]
    return awkward(
        [gemm(2 * tile.m, 2 * tile.n, steps * tile.k * instance.split)], changes, is_legal
    )


def smaller(problem: Gemm, instance: Instance, period: int, least: int) -> Iterator[Gemm]:
    tile = instance.tile
    m, n = shorter(problem.M, tile.m, tile.m + 1), shorter(problem.N, tile.n, tile.n + 1)
    k = shorter(problem.K, period, least)
    gaps = zip(
        Gemm.packed_strides(problem.layout, m, n, k),
        problem.strides,
        problem.contiguous,
        strict=True,
    )
    a, b, c = (packed + shorter(stride - used, 1, 1) for packed, stride, used in gaps)
    yield replace(problem, M=m, N=n, K=k, strides=(a, b, c))
