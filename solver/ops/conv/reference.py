"""What a convolution computes."""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.reference import THREADS, Array, finish, side_by_side

_CACHED = 2**17  # elements that stay in a core's cache from one filter tap to the next


def compute(problem: Conv, inputs: Mapping[str, Array], out: Array) -> None:
    extra = np.broadcast_to(inputs.get("d", 0), out.shape)
    step = _correlate if problem.direction == "bwd_weight" else _convolve
    step(problem, inputs["a"], inputs["b"], extra, out)


def _chunks(problem: Conv, space: tuple[int, ...]) -> Iterator[range]:
    """The pixels of all images of that size, some at a time."""
    pixels, channels = range(problem.N * prod(space)), max(problem.C, problem.K)
    chunk = max(_CACHED // (problem.G * channels), min(channels, _CACHED // 512))
    return (pixels[start : start + chunk] for start in pixels[::chunk])


def _indices(problem: Conv, space: tuple[int, ...], pixels: range) -> tuple[Array, ...]:
    return np.unravel_index(np.arange(pixels.start, pixels.stop), (problem.N, *space))


def _gather(problem: Conv, source: Array, at: tuple[Array, ...], tap: tuple[int, ...]) -> Array:
    """For each pixel, the one of `source` that a filter tap joins it to, or zeros if there is none.
    Its dimensions are group, pixel and channel."""
    places, missing = [], np.zeros(len(at[0]), bool)
    for i, offset in enumerate(tap):
        shift, stride = offset * problem.dilations[i] - problem.left_pads[i], problem.strides[i]
        if problem.direction == "bwd_data":
            place, between = np.divmod(at[i + 1] - shift, stride)
            missing |= between != 0
        else:
            place = at[i + 1] * stride + shift
        places.append(np.clip(place, 0, source.shape[2 + i] - 1))
        missing |= place != places[-1]
    pixel: Any = (slice(None), at[0], *places)
    terms: Array = source[pixel].astype(np.float64)
    terms[:, missing] = 0
    return terms


def _taps(problem: Conv) -> Iterator[tuple[int, ...]]:
    return product(*map(range, problem.filter))


def _convolve(problem: Conv, source: Array, weight: Array, extra: Array, out: Array) -> None:
    """Forward, or backward to the data."""
    source, extra, out = (np.moveaxis(array, 2, -1) for array in (source, extra, out))
    weight = np.moveaxis(
        weight, (0, 2, 1) if problem.direction == "fwd" else (0, 1, 2), (-3, -2, -1)
    )
    weight, space = np.ascontiguousarray(weight, np.float64), out.shape[2:-1]

    def convolve(pixels: range) -> None:
        at = _indices(problem, space, pixels)
        where: Any = (slice(None), *at)
        total: Array = np.zeros((problem.G, len(pixels), out.shape[-1]))
        for tap in _taps(problem):
            total += _gather(problem, source, at, tap) @ weight[tap]
        out[where] = finish(problem, total, extra[where])

    side_by_side(convolve, _chunks(problem, space))


def _correlate(problem: Conv, gradient: Array, image: Array, extra: Array, out: Array) -> None:
    """Backward to the weights."""
    gradient, image = (np.moveaxis(array, 2, -1) for array in (gradient, image))
    chunks = list(_chunks(problem, problem.output))

    def correlate(share: list[range]) -> Array:
        total: Array = np.zeros(out.shape)
        for pixels in share:
            at = _indices(problem, problem.output, pixels)
            where: Any = (slice(None), *at)
            left = gradient[where].astype(np.float64).swapaxes(1, 2)
            for tap in _taps(problem):
                weights: Any = (..., *tap)
                total[weights] += left @ _gather(problem, image, at, tap)
        return total

    shares = (chunks[i::THREADS] for i in range(min(THREADS, len(chunks))))
    out[...] = finish(problem, reduce(np.add, side_by_side(correlate, shares)), extra)
