"""A smaller problem on which an instance takes the same paths, for verifying on a CPU."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import gcd, lcm, prod

from cktune.solver.engine.checking import violations
from cktune.solver.hardware.targets import Target
from cktune.solver.model.family import Instance
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.gemm.problem import Gemm

_ALIGNMENT = 16  # the longest vector of any instance


def reduced(problem: Problem, instance: Instance, target: Target) -> Problem:
    """`problem` with fewer whole tiles.

    Filter, strides and padding stay. So do the partial tiles, the alignment of the channels, and
    the steps along K that are left over after the main loop.
    """
    stages = instance.stages(target)
    step = instance.tile.k * instance.split
    period, least = step * lcm(2, stages), step * max(5, stages + 2)
    if isinstance(problem, Conv):
        smaller: Iterator[Problem] = _convs(problem, instance.tile, period, least)
    else:
        assert isinstance(problem, Gemm)
        smaller = iter([_gemm(problem, instance, period, least)])
    faults = len(violations(instance, target, problem))
    return next((p for p in smaller if len(violations(instance, target, p)) <= faults), problem)


def _shorter(length: int, period: int, least: int) -> int:
    return min(length, least + (length - least) % lcm(period, _ALIGNMENT))


def _gemm(problem: Gemm, instance: Instance, period: int, least: int) -> Gemm:
    tile = instance.tile
    m, n = _shorter(problem.M, tile.m, tile.m + 1), _shorter(problem.N, tile.n, tile.n + 1)
    k = _shorter(problem.K, period, least)
    gaps = zip(
        Gemm.packed_strides(problem.layout, m, n, k),
        problem.strides,
        problem.contiguous,
        strict=True,
    )
    a, b, c = (packed + _shorter(stride - used, 1, 1) for packed, stride, used in gaps)
    return replace(problem, M=m, N=n, K=k, strides=(a, b, c))


def mirrored(problem: Conv) -> Conv:
    """From forward to backward data, or back. With stride 1, both have the same GEMM."""
    direction = "bwd_data" if problem.direction == "fwd" else "fwd"
    return replace(problem, direction=direction, C=problem.K, K=problem.C)


def _convs(problem: Conv, tile: Mnk, period: int, least: int) -> Iterator[Conv]:
    """The most alike first. Some may be illegal, where an instance needs its pixels aligned."""
    if problem.direction == "bwd_data":
        yield from map(mirrored, _convs(mirrored(problem), tile, period, least))
        return
    taps = prod(problem.filter)
    if problem.direction == "fwd":
        pixels, k = tile.m, _shorter(problem.K, tile.n, tile.n + 1)
        c = _shorter(problem.C, period, -(-least // taps))
    else:
        pixels = -(-least // period) * period
        k = _shorter(problem.K, tile.m, max(tile.m + 1, 4 * tile.k))
        c = _shorter(problem.C, tile.n, tile.n // taps + 1)
    for batch, image in _images(problem, pixels):
        for groups in (3, 2 * gcd(problem.G, 64)):  # merged groups need the second
            yield replace(problem, G=min(problem.G, groups), N=batch, K=k, C=c, input=image)


def _images(problem: Conv, unit: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Batches and inputs that have just over `unit` output pixels, and leave as many over."""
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
    for batch, *output in sorted(shapes, key=key)[:500]:
        sizes = zip(problem.input, problem.output, output, problem.strides, strict=True)
        yield batch, tuple(max(size - (old - new) * stride, 1) for size, old, new, stride in sizes)


def _shapes(ranges: list[range], most: int) -> Iterator[tuple[int, ...]]:
    if not ranges:
        yield ()
        return
    for length in ranges[0]:
        if length <= most:
            yield from ((length, *rest) for rest in _shapes(ranges[1:], most // length))
