"""Convolutions that compute the same as a given one, after a change that its user can make."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cktune.solver.kernels.common import TWO_GIB
from cktune.solver.model.problem import Problem
from cktune.solver.ops.conv.layouts import CHANNELS_LAST, layout_name
from cktune.solver.ops.conv.problem import Conv


def with_channels_last(problem: Problem) -> Problem:
    """Any other op's problem stays as it is."""
    if not isinstance(problem, Conv):
        return problem
    return replace(problem, layout=layout_name(CHANNELS_LAST, problem.ndim))


def variants(problem: Problem) -> Iterator[tuple[str, Problem]]:
    assert isinstance(problem, Conv)
    if (last := with_channels_last(problem)) != problem:
        yield "channels last (for a log, --layout NHWC)", last
    if problem.ndim == 1:
        yield "two dimensions, with a height of 1", _with_height(problem)
    size = max(problem.tensor_bytes)
    if size >= TWO_GIB and (batch := problem.N // (size // TWO_GIB + 1)):
        yield f"the batch in parts of N={batch}", replace(problem, N=batch)
    tile = replace(problem, N=1)
    while max(tile.tensor_bytes) >= TWO_GIB and (halved := _halved(tile)):
        tile = halved
    if tile.input != problem.input:
        yield f"each image in overlapping tiles of input={'x'.join(map(str, tile.input))}", tile


def _with_height(problem: Conv) -> Conv:
    heights = dict.fromkeys(("input", "filter", "strides", "dilations"), 1)
    heights |= {"left_pads": 0, "right_pads": 0}
    lengths: dict[str, Any] = {x: (height, *getattr(problem, x)) for x, height in heights.items()}
    return replace(problem, layout=problem.layout.replace("W", "HW").replace("X", "YX"), **lengths)


def _halved(problem: Conv) -> Conv | None:
    """With half of the output's longest side."""
    i = problem.output.index(longest := max(problem.output))
    rest = problem.input[i] - longest // 2 * problem.strides[i]
    lengths = (*problem.input[:i], rest, *problem.input[i + 1 :])
    return replace(problem, input=lengths) if longest > 1 and rest > 0 else None
