"""What the ops' references share. Only a back end imports them, since they need NumPy.

An op's `reference.compute(problem, inputs, out)` works in float64. `inputs` are arrays by their
tensors' names, and all arrays have CK's order of dimensions.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cktune.solver.model.problem import Problem

Array = NDArray[Any]
CHUNK = 2**22  # elements worked on at a time
THREADS = 4
T = TypeVar("T")
R = TypeVar("R")


def side_by_side(work: Callable[[T], R], parts: Iterable[T]) -> list[R]:
    """BLAS's own threads would wait for each other while compilers have the cores."""
    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, parts))


def finish(problem: Problem, total: Array, extra: Array) -> Array:
    """The epilogue. `extra` is the bias or the residual, or zeros."""
    total = total + extra
    if problem.tensors[-1].dtype == "int8":  # as in CK, a sum that overflows wraps before the ReLU
        total = total.astype(np.int64).astype(np.int8)
    if problem.epilogue == "bias_gelu":  # the approximation by tanh
        total = total / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (total + 0.044715 * total**3)))
    return np.maximum(total, 0) if problem.epilogue.endswith("relu") else total
