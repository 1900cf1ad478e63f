"""Small convolutions on which to verify an instance."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from math import gcd, prod
from typing import Any

from cktune.solver.model.family import Instance
from cktune.solver.model.op import IsLegal
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.signature import Signature
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.signature import ConvSignature
from cktune.solver.ops.small_shapes import RAGGED, awkward, shorter


def _pointwise(signature: Signature, image: tuple[int, ...], **fields: Any) -> Conv:
    assert isinstance(signature, ConvSignature)
    one, zero = (1,) * len(image), (0,) * len(image)
    fields |= {"filter": one, "strides": one, "dilations": one, "left_pads": zero}
    fields |= {**signature.problem_types, "layout": signature.problem_layout}
    return Conv(G=2, input=image, right_pads=zero, **fields)


def _filtered(p: Conv, channels: int, taps: tuple[int, ...], stride: int = 1) -> Conv:
    """With stride 1 the result has as many output pixels as input pixels."""
    dilations = (*[1] * (p.ndim - 1), stride)
    reach = [(length - 1) * spread for length, spread in zip(taps, dilations, strict=True)]
    left = tuple(length // 2 // stride for length in reach)
    right = tuple(length - pad for length, pad in zip(reach, left, strict=True))
    padded = replace(p, C=channels, left_pads=left, right_pads=right)
    return replace(padded, filter=taps, strides=(stride,) * p.ndim, dilations=dilations)


def probe_forward(instance: Instance, steps: int, is_legal: IsLegal) -> Conv | None:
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
            for unit in RAGGED:
                channels = (depth - (taps == one)) // prod(taps) // unit * unit
                if p.C > 1 and channels * prod(taps) > depth - tile.k * instance.split:
                    yield from (_filtered(p, channels, taps, each) for each in (stride, 1))

    changes: list[Callable[[Conv], Iterable[Conv]]] = [
        images,
        partial(filters, stride=1 + steps % 2),
        lambda p: (replace(p, K=tile.n + more) for more in RAGGED if tile.n < p.K),
        lambda p: (replace(p, N=max(p.N, tile.m * p.N // p.gemm.m + 1)) for _ in one),
    ]
    return awkward(starts(), changes, is_legal)


def probe_backward_data(instance: Instance, steps: int, is_legal: IsLegal) -> Conv | None:
    forward = probe_forward(
        instance, steps, lambda p: isinstance(p, Conv) and is_legal(_mirrored(p))
    )
    return forward and _mirrored(forward)


def probe_backward_weight(instance: Instance, steps: int, is_legal: IsLegal) -> Conv | None:
    tile, ndim, step = instance.tile, instance.signature.ndim, instance.tile.k * instance.split
    one, depth, stride = (1,) * ndim, steps * step, 1 + steps % 2
    row = (*one[1:], 3)

    def starts() -> Iterator[Conv]:
        for rows in (2 * tile.m, 4 * tile.k):
            sizes = {"N": 1, "K": -(-rows // tile.m) * tile.m, "C": 2 * tile.n}
            plain = _pointwise(
                instance.signature, (*one[1:], depth), direction="bwd_weight", **sizes
            )
            yield plain
        # Merged groups have one channel each.
        yield replace(plain, G=2 * int(instance.params.get("NumGroupsToMerge", 1)), C=1, K=1)

    def images(p: Conv) -> Iterator[Conv]:
        for batch, *outer in ((2, *(2, 3)[3 - ndim :]), (2, *one[1:]), (1, *one[1:])):
            for unit in RAGGED:
                width = (depth - 1) // (batch * prod(outer)) // unit * unit
                if batch * prod(outer) * width > depth - step:
                    yield replace(p, N=batch, input=(*outer, width))

    def filters(p: Conv) -> Iterator[Conv]:
        strided = replace(p, input=tuple(length * stride for length in p.input))
        for taps, each in ((3,) * ndim, strided), ((3,) * ndim, p), (row, p), (one, p):
            for unit in RAGGED:
                channels = (tile.n // prod(taps) // unit + 1) * unit if p.C > 1 else 1
                yield _filtered(each, channels, taps, stride if each is strided else 1)

    changes: list[Callable[[Conv], Iterable[Conv]]] = [
        images,
        filters,
        lambda p: (replace(p, K=p.K - tile.m + more) for more in RAGGED if p.K > 1),
    ]
    return awkward(starts(), changes, is_legal)


def _mirrored(problem: Conv) -> Conv:
    """From forward to backward data, or back. With stride 1, both have the same GEMM."""
    direction = "bwd_data" if problem.direction == "fwd" else "fwd"
    return replace(problem, direction=direction, C=problem.K, K=problem.C)


def smaller(problem: Conv, instance: Instance, period: int, least: int) -> Iterator[Conv]:
    """The most alike problem comes first. Some problems are illegal for an instance that needs
    aligned pixels."""
    if problem.direction == "bwd_data":  # the phase with the fewest taps keeps its main loop too
        mirrored = _smaller(_mirrored(problem), instance, period, least, min(problem.phases))
        return map(_mirrored, mirrored)
    return _smaller(problem, instance, period, least, prod(problem.filter))


def _smaller(
    problem: Conv, instance: Instance, period: int, least: int, taps: int
) -> Iterator[Conv]:
    tile = instance.tile
    if problem.direction == "fwd":
        outputs, k = _outputs(problem, tile.m), shorter(problem.K, tile.n, tile.n + 1)
        c = shorter(problem.C, period, -(-least // taps))
    else:
        if instance.family.definition:
            outputs = [_sliced_outputs(problem, 3 * tile.k * instance.split)]
        else:
            outputs = _outputs(problem, -(-least // period) * period)
        k = shorter(problem.K, tile.m, max(tile.m + 1, 4 * tile.k))
        c = shorter(problem.C, tile.n, tile.n // taps + 1)
    for batch, *output in outputs:
        sizes = zip(problem.input, problem.output, output, problem.strides, strict=True)
        image = tuple(max(size - (old - new) * stride, 1) for size, old, new, stride in sizes)
        for groups in (3, 2 * gcd(problem.G, 64)):  # merged groups need the second
            yield replace(problem, G=min(problem.G, groups), N=batch, K=k, C=c, input=image)


def _sliced_outputs(problem: Conv, least: int) -> tuple[int, ...]:
    """A batch and an output whose slices have `least` pixels, as far as the problem's own do."""
    output = [min(length, 4) for length in problem.output]
    for i in reversed(range(problem.ndim)):
        while output[i] < problem.output[i] and (output[0] // 2 or 1) * prod(output[1:]) < least:
            output[i] += 1
    return min(problem.N, 1 - (-least // prod(output))), *output


def _outputs(problem: Conv, unit: int) -> list[tuple[int, ...]]:
    """Batches and outputs that have just over `unit` pixels, and leave as many over."""
    whole = (problem.N, *problem.output)

    def key(shape: tuple[int, ...]) -> tuple[bool, bool, bool, int]:
        m, rest = prod(shape), prod(whole) % unit
        return m <= unit, bool(m % unit) != bool(rest), m % unit != rest, m

    ranges = [range(min(n, few), min(n, 64) + 1) for n, few in zip(whole, (2, 4, 4, 4))]  # noqa: B905
    shapes = list(islice(_shapes(ranges, most=max(8 * unit, 512)), 50_000))
    # A single long dimension may need more than 64 to fill a tile.
    longest = whole.index(max(whole))
    ranges[longest] = range(ranges[longest].start, min(whole[longest], 2 * unit) + 1)
    shapes += _shapes([r if i == longest else r[:1] for i, r in enumerate(ranges)], 2**31)
    return sorted(shapes, key=key)[:500]


def _shapes(ranges: list[range], most: int) -> Iterator[tuple[int, ...]]:
    if not ranges:
        yield ()
        return
    for length in ranges[0]:
        if length <= most:
            yield from ((length, *rest) for rest in _shapes(ranges[1:], most // length))
