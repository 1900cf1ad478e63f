"""Small, awkward problems for an instance that comes with none."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import gcd, prod
from typing import Any, TypeVar

from cktune.solver.engine.checking import violations
from cktune.solver.engine.reducing import mirrored
from cktune.solver.hardware.targets import Target
from cktune.solver.model.family import Instance
from cktune.solver.model.problem import EPILOGUES, Problem
from cktune.solver.model.signature import Signature
from cktune.solver.ops import OPS
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.gemm.problem import Gemm, usual_output

P = TypeVar("P", bound=Problem)
_RAGGED = (1, 2, 4, 8, 16)  # by how much a length misses a whole tile: the least that vectors allow


def probes(instance: Instance, target: Target) -> list[Problem]:
    """One for each number of steps along K that the instance takes, until its main loop has run
    twice. That takes every path through the loop and its tail.

    Each starts as a whole number of tiles, and is then made as awkward as the instance allows:
    partial tiles, unaligned lengths, strides, padding.
    """
    own_faults = violations(instance, target)

    def is_legal(problem: Problem) -> bool:
        return violations(instance, target, problem) == own_faults

    found: list[Problem] = []
    make = _MAKERS[instance.family.op]
    for steps in range(1, max(2 * min(instance.stages(target), 8) + 2, 4) + 1):
        if problem := make(instance, steps, is_legal):
            found.append(problem)
    return list(dict.fromkeys(found))


def _awkward(
    starts: Iterable[P],
    changes: Iterable[Callable[[P], Iterable[P]]],
    is_legal: Callable[[P], bool],
) -> P | None:
    problem = next(filter(is_legal, starts), None)
    for change in changes:
        problem = problem and next(filter(is_legal, change(problem)), problem)
    return problem


def _gemm(instance: Instance, steps: int, is_legal: Callable[[Problem], bool]) -> Gemm | None:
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
        lambda p: (gemm(tile.m + more, p.N, p.K) for more in _RAGGED),
        lambda p: (gemm(p.M, tile.n + more, p.K) for more in _RAGGED),
        lambda p: (gemm(p.M, p.N, p.K - less) for less in _RAGGED if less < tile.k),
        with_gaps,
    ]
    return _awkward(
        [gemm(2 * tile.m, 2 * tile.n, steps * tile.k * instance.split)], changes, is_legal
    )


def _pointwise(signature: Signature, image: tuple[int, ...], **fields: Any) -> Conv:
    one, zero = (1,) * len(image), (0,) * len(image)
    fields |= {"filter": one, "strides": one, "dilations": one, "left_pads": zero}
    fields |= {"dtype": signature.dtype, "layout": signature.problem_layout}
    return Conv(G=2, input=image, right_pads=zero, **fields)


def _filtered(p: Conv, channels: int, taps: tuple[int, ...], stride: int = 1) -> Conv:
    """With stride 1 it has as many outputs as inputs."""
    dilations = (*[1] * (p.ndim - 1), stride)
    reach = [(length - 1) * spread for length, spread in zip(taps, dilations, strict=True)]
    left = tuple(length // 2 // stride for length in reach)
    right = tuple(length - pad for length, pad in zip(reach, left, strict=True))
    padded = replace(p, C=channels, left_pads=left, right_pads=right)
    return replace(padded, filter=taps, strides=(stride,) * p.ndim, dilations=dilations)


def _conv(instance: Instance, steps: int, is_legal: Callable[[Problem], bool]) -> Conv | None:
    signature, tile, ndim = instance.signature, instance.tile, instance.signature.ndim
    epilogues = [name for name, op in EPILOGUES.items() if op == signature.elementwise]
    one, depth = (1,) * ndim, steps * tile.k * instance.split

    def starts() -> Iterator[Conv]:
        image = ((32,), (4, 8), (2, 4, 4))[ndim - 1]
        batch = 2 * tile.m // gcd(tile.m, 32)
        plain = _pointwise(signature, image, N=batch, K=2 * tile.n, C=depth)
        for epilogue in epilogues[:: 1 if steps % 2 else -1]:
            yield (plain := replace(plain, epilogue=epilogue))
            # Merged groups and Filter3x3 take one channel, and merging multiplies M and N.
            for taps in ((*one[1:], depth - 1), (*one[1:], depth), one, (3,) * ndim):
                if -(-prod(taps) // tile.k) == steps:
                    for groups, k in ((4, 3), (16, 3), (64, 1), (2, plain.K)):
                        yield _filtered(replace(plain, G=groups, K=k), 1, taps)

    def images(p: Conv) -> Iterator[Conv]:
        for image in ((3, 5, 7)[-ndim:], (*p.input[:-1], 3 * p.input[-1]), p.input):
            yield replace(p, input=image, N=tile.m // prod(image) + 1)

    def filters(p: Conv, stride: int) -> Iterator[Conv]:
        for taps in ((3,) * ndim, (*one[1:], 3), (*one[1:], 2), one):
            for unit in _RAGGED:
                channels = (depth - (taps == one)) // prod(taps) // unit * unit
                if p.C > 1 and channels * prod(taps) > depth - tile.k * instance.split:
                    yield from (_filtered(p, channels, taps, each) for each in (stride, 1))

    changes: list[Callable[[Conv], Iterable[Conv]]] = [
        images,
        partial(filters, stride=1 + steps % 2),
        lambda p: (replace(p, K=tile.n + more) for more in _RAGGED if tile.n < p.K),
        lambda p: (replace(p, N=max(p.N, tile.m * p.N // p.gemm.m + 1)) for _ in one),
    ]
    return _awkward(starts(), changes, is_legal)


def _backward_data(
    instance: Instance, steps: int, is_legal: Callable[[Problem], bool]
) -> Conv | None:
    forward = _conv(instance, steps, lambda p: isinstance(p, Conv) and is_legal(mirrored(p)))
    return forward and mirrored(forward)


def _backward_weight(
    instance: Instance, steps: int, is_legal: Callable[[Problem], bool]
) -> Conv | None:
    tile, ndim, step = instance.tile, instance.signature.ndim, instance.tile.k * instance.split
    one, depth, stride = (1,) * ndim, steps * step, 1 + steps % 2

    def starts() -> Iterator[Conv]:
        for rows in (2 * tile.m, 4 * tile.k):
            sizes = {"N": 1, "K": -(-rows // tile.m) * tile.m, "C": 2 * tile.n}
            yield _pointwise(instance.signature, (*one[1:], depth), direction="bwd_weight", **sizes)

    def images(p: Conv) -> Iterator[Conv]:
        for batch, *outer in ((2, *(2, 3)[3 - ndim :]), (2, *one[1:]), (1, *one[1:])):
            for unit in _RAGGED:
                width = (depth - 1) // (batch * prod(outer)) // unit * unit
                if batch * prod(outer) * width > depth - step:
                    yield replace(p, N=batch, input=(*outer, width))

    def filters(p: Conv) -> Iterator[Conv]:
        strided = replace(p, input=tuple(length * stride for length in p.input))
        for taps, each in ((3,) * ndim, strided), ((3,) * ndim, p), (one, p):
            for unit in _RAGGED:
                channels = (tile.n // prod(taps) // unit + 1) * unit
                yield _filtered(each, channels, taps, stride if each is strided else 1)

    changes: list[Callable[[Conv], Iterable[Conv]]] = [
        images,
        filters,
        lambda p: (replace(p, K=p.K - tile.m + more) for more in _RAGGED),
    ]
    return _awkward(starts(), changes, is_legal)


_MAKERS = dict(zip(OPS, (_conv, _backward_data, _backward_weight, _gemm), strict=True))
