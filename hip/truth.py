"""What each op computes, in float64. All arrays have CK's order of dimensions."""

from itertools import product
from typing import Any

import numpy as np

from cktune.hip.numbers import CHUNK, Array, encode
from cktune.solver import Conv, Problem


def compute(problem: Problem, a: Array, b: Array, extra: Array, out: Array) -> None:
    """`extra` is the bias or the residual."""
    if isinstance(problem, Conv):
        _convolve(problem, a, b, extra, out)
        return
    columns = max(CHUNK * 8 // problem.gemm.k, 1)
    rows = max(CHUNK // max(problem.gemm.k, min(columns, problem.gemm.n)), 1)
    for n in range(0, problem.gemm.n, columns):
        right = b[:, n : n + columns].astype(np.float64)
        for m in range(0, problem.gemm.m, rows):
            total = a[m : m + rows].astype(np.float64) @ right
            out[m : m + rows, n : n + columns] = _finish(problem, total, extra[:, n : n + columns])


def _finish(problem: Problem, total: Array, extra: Array) -> Array:
    if problem.epilogue != "none":
        total += extra
    if problem.dtype == "int8":  # as in CK, a sum that overflows wraps before the ReLU
        total = encode(total, "int8")
    return np.maximum(total, 0) if problem.epilogue.endswith("relu") else total


def _convolve(problem: Conv, image: Array, weight: Array, extra: Array, out: Array) -> None:
    image, extra, out = (np.moveaxis(array, 2, -1) for array in (image, extra, out))
    extra = np.broadcast_to(extra, out.shape)
    pixels = problem.gemm.m
    chunk = max(CHUNK // (problem.G * max(problem.C, problem.K)), 1)
    for start in range(0, pixels, chunk):
        at = np.unravel_index(np.arange(start, min(start + chunk, pixels)), out.shape[1:-1])
        where: Any = (slice(None), *at)
        total: Array = np.zeros((problem.G, len(at[0]), problem.K))
        for tap in product(*map(range, problem.filter)):
            source = [
                at[i + 1] * problem.strides[i]
                + offset * problem.dilations[i]
                - problem.left_pads[i]
                for i, offset in enumerate(tap)
            ]
            clipped = [np.clip(x, 0, n - 1) for x, n in zip(source, problem.input, strict=True)]
            pixel: Any = (slice(None), at[0], *clipped)
            terms = image[pixel].astype(np.float64)
            terms[:, np.not_equal(source, clipped).any(axis=0)] = 0
            total += terms @ np.moveaxis(weight, (0, 2, 1), (-3, -2, -1))[tap].astype(np.float64)
        out[where] = _finish(problem, total, extra[where])
