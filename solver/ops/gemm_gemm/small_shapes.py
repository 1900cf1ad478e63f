"""Small problems on which to verify an instance that fuses two GEMMs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from cktune.solver.model.family import Instance
from cktune.solver.model.op import IsLegal
from cktune.solver.ops.gemm_gemm.problem import GemmGemm
from cktune.solver.ops.small_shapes import RAGGED, awkward, shorter

_GAPS = (16, 32, 48, 16, 32, 48)


def probe(instance: Instance, steps: int, is_legal: IsLegal) -> GemmGemm | None:
    """The number of passes along N goes round from one to three as the steps along K grow."""
    signature, (m, o, n), k = instance.signature, instance.tile, instance.params["Gemm0KPerBlock"]

    def packed(*lengths: int) -> GemmGemm:
        return GemmGemm.of(signature.dtype, signature.layout, (*lengths, 2))

    changes: list[Callable[[GemmGemm], Iterable[GemmGemm]]] = [
        lambda p: (packed(m + more, p.N, p.K, p.O) for more in RAGGED),
        lambda p: (packed(p.M, p.N - less, p.K, p.O) for less in RAGGED if less < n),
        lambda p: (packed(p.M, p.N, p.K - less, p.O) for less in RAGGED if less < k),
        lambda p: (packed(p.M, p.N, p.K, o + more) for more in RAGGED),
        lambda p: [_with_gaps(p, _GAPS)] * (steps % 2),
    ]
    starts = (packed(2 * m, passes * n, steps * k, 2 * o) for passes in (steps % 3 + 1, 1))
    return awkward(starts, changes, is_legal)


def smaller(problem: GemmGemm, instance: Instance, period: int, least: int) -> Iterator[GemmGemm]:
    """`period` and `least` come in the tile's steps along N, and serve as steps along K."""
    (m, o, n), k = instance.tile, instance.params["Gemm0KPerBlock"]
    lengths = (
        shorter(problem.M, m, m + 1),
        shorter(problem.N, n, 2 * n + 1),
        shorter(problem.K, period // n * k, least // n * k),
        shorter(problem.O, o, o + 1),
        min(problem.batch, 2),
    )
    gaps = (shorter(tensor.gap, 1, 1) for tensor in problem.tensors)
    yield _with_gaps(GemmGemm.of(problem.dtype, problem.layout, lengths), gaps)


def _with_gaps(packed: GemmGemm, gaps: Iterable[int]) -> GemmGemm:
    pairs = zip(packed.strides, gaps, strict=True)
    return replace(packed, strides=tuple(stride + gap for stride, gap in pairs))
