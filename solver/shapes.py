"""Small problems that exercise an instance, for verifying it where time is short."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod

from cktune.solver.family import Instance
from cktune.solver.problem import EPILOGUES, Conv
from cktune.solver.targets import Target
from cktune.solver.verdict import violations

_ALIGNMENT = 16  # the longest vector of any instance


def reduced(problem: Conv, instance: Instance) -> Conv:
    """`problem` with fewer whole tiles, so that the instance takes the same paths through it.

    Filter, strides and padding stay. So do the partial tiles, the alignment of the channels, and
    the parity of the steps along K.
    """
    tile = instance.tile

    def shorter(length: int, period: int, least: int) -> int:
        period *= _ALIGNMENT // min(period & -period, _ALIGNMENT)
        return min(length, least + (length - least) % period)

    def key(shape: tuple[int, ...]) -> tuple[bool, bool, bool, int]:
        m, rest = prod(shape), problem.gemm.m % tile.m
        return m <= tile.m, bool(m % tile.m) != bool(rest), m % tile.m != rest, m

    whole = (problem.N, *problem.output)
    ranges = [range(min(n, least), min(n, 64) + 1) for n, least in zip(whole, (2, 4, 4, 4))]  # noqa: B905
    shapes = list(_shapes(ranges, most=max(8 * tile.m, 128)))
    # A single long dimension may need more than 64 to fill a tile.
    longest = whole.index(max(whole))
    ranges[longest] = range(ranges[longest].start, min(whole[longest], 2 * tile.m) + 1)
    shapes += _shapes([r if i == longest else r[:1] for i, r in enumerate(ranges)], 2**31)
    batch, *output = min(shapes, key=key)
    sizes = zip(problem.input, problem.output, output, problem.strides, strict=True)
    image = tuple(max(size - (old - new) * stride, 1) for size, old, new, stride in sizes)
    return replace(
        problem,
        G=min(problem.G, 3),
        N=batch,
        K=shorter(problem.K, tile.n, tile.n + 1),
        C=shorter(problem.C, 2 * tile.k, -(-5 * tile.k // prod(problem.filter))),
        input=image,
    )


def _shapes(ranges: list[range], most: int) -> Iterator[tuple[int, ...]]:
    if not ranges:
        yield ()
        return
    for length in ranges[0]:
        if length <= most:
            yield from ((length, *rest) for rest in _shapes(ranges[1:], most // length))


def probes(instance: Instance, target: Target) -> list[Conv]:
    """Problems for an instance that comes with none.

    They take 1, 2, an odd and an even number of steps along K, which are all the paths through a
    double-buffered loop, and leave partial tiles wherever the instance pads.
    """
    signature, (m, n, k) = instance.signature, instance.tile
    epilogue = next(name for name, op in EPILOGUES.items() if op == signature.elementwise)
    one = (1,) * signature.ndim
    own_faults = violations(instance, target)

    def convolution(channels: int, taps: int, stride: int, batch: int, outputs: int) -> Conv:
        return Conv(
            G=2,
            N=batch,
            K=outputs,
            C=channels,
            filter=(taps,) * signature.ndim,
            input=(3, 7, 9)[-signature.ndim :],
            strides=(stride,) * signature.ndim,
            dilations=(*one[1:], stride),
            left_pads=(taps // 2,) * signature.ndim,
            right_pads=(taps // 2 * stride,) * signature.ndim,
            dtype=signature.dtype,
            layout=signature.layout,
            epilogue=epilogue,
        )

    def first_legal(*shapes: tuple[int, int, int]) -> Iterator[Conv]:
        for shape in shapes:
            pixels = convolution(*shape, 1, 1).gemm.m
            for batch, outputs in product((m // pixels + 1, m), (n + n // 2, 2 * n)):
                problem = convolution(*shape, batch, outputs)
                if violations(instance, target, problem) == own_faults:
                    yield problem
                    return

    return [
        *first_legal((k, 1, 1)),
        *first_legal((2 * k, 1, 2), (2 * k, 1, 1)),
        *first_legal((k, 3, 1), (5 * k, 1, 1)),
        *first_legal((2 * k, 3, 2), (6 * k, 1, 1)),
        *first_legal((3, 3, 1), (4 * k - 1, 1, 1)),  # K itself ends in a partial step
    ]
