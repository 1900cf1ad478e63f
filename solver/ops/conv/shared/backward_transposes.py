"""With channels first (NCHW), CK transposes the GEMM's two inputs into a workspace, convolves there
with channels last, and transposes the result back. The transposes borrow the block's tile and the
output stage's cluster, so a thread moves (MPerBlock / the cluster's rows) x (NPerBlock / its
columns) elements. Two more parameters cap their vectors.
"""

from collections.abc import Callable
from math import gcd

from cktune.solver.kernels.common import VECTOR_LENGTHS, WIDEST_ACCESS
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.model.parameter import Lengths, Parameter, Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Derived, Kind, derived, evaluate
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import forward_transposes

_TRANSPOSE = "gridwise_elementwise_2d.hpp"
Runs = Callable[[Conv], dict[str, int]]  # the lengths that a vector runs along, by their names


def add(kernel: Kernel, is_transposed: Derived, source: str) -> None:
    layouts = (CHANNELS_FIRST, forward_transposes.WEIGHTS_LAST)
    forward_transposes.add_layout_rule(kernel.rules, layouts, source)
    transposed = kernel.rules.where([is_transposed], bool)

    @transposed.add(Kind.ADVICE, "small-transposes", [_share(kernel, 0), _share(kernel, 1)])
    def _(rows: int, columns: int) -> Complaint:
        """A thread transposes at most 256 elements."""
        return rows * columns > 256 and "a transpose that spills"

    def transposed_bytes(values: Values, problem: Problem) -> float:
        moved = 2 * sum(problem.tensor_bytes) * bool(evaluate(is_transposed, values))
        return moved + others(values, problem)

    others, kernel.other_bytes = kernel.other_bytes, transposed_bytes


def _share(kernel: Kernel, axis: int) -> Derived:
    @derived("MN"[axis] + "PerBlock", kernel.shuffle.cluster)
    def share(length: int, cluster: Lengths) -> int | None:
        return length // cluster[1 + 2 * axis] or None

    return share


def vector_cap(
    kernel: Kernel, is_transposed: Derived, name: str, meaning: str, axis: int, runs: Runs
) -> Parameter:
    """A parameter that caps a vector along a thread's rows (0) or columns (1), with its rules."""
    rules, share = kernel.rules, _share(kernel, axis)
    transposed = rules.where([is_transposed], bool)

    @transposed.add(Kind.TEMPLATE, "transpose-vector", [name, share], _TRANSPOSE)
    def _(cap: int, length: int) -> Complaint:
        """A transpose's vector is the lesser of its cap and a thread's length along it. That is 1,
        2, 4, 8 or 16, and divides the length."""
        vector = min(cap, length)
        return (vector not in VECTOR_LENGTHS or length % vector != 0) and (
            f"{name}={cap} makes vectors of {vector} in a thread's {length} elements"
        )

    @transposed.add(Kind.PROBLEM, "transpose-aligned", [name, share, "problem"], _TRANSPOSE)
    def _(cap: int, length: int, problem: Conv) -> Complaint:
        """A transpose's vector divides the pixels or the channels that it runs along."""
        for what, run in runs(problem).items():
            if run % min(cap, length):
                return f"{name}={cap} makes vectors that do not divide {what}, {run}"
        return False

    @rules.add(Kind.ADVICE, "wide-transposes", [name, share, is_transposed, "problem"])
    def _(cap: int, length: int, applies: bool, problem: Conv) -> Complaint:
        """A transpose's vectors are as wide as they can be. With no transpose, the caps are 1."""
        widest = gcd(WIDEST_ACCESS // DTYPE_BYTES[problem.dtype], length, *runs(problem).values())
        return cap != (widest if applies else 1) and "narrow transposes"

    return Parameter(name, meaning, VECTOR_LENGTHS)
