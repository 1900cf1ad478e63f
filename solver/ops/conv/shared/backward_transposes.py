"""With channels first (NCHW), CK transposes the GEMM's two inputs into a workspace, convolves there
with channels last, and transposes the result back. The transposes borrow the block's tile and the
output stage's cluster, so a thread moves (MPerBlock / the cluster's rows) x (NPerBlock / the
cluster's columns) elements. Two more parameters set or cap the transposes' vectors.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from cktune.solver.kernels.common import VECTOR_LENGTHS, Run, widest
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.model.parameter import Parameter
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import channels_first

_TRANSPOSE = "gridwise_elementwise_2d.hpp"


class Cap(NamedTuple):
    """A parameter that caps the vectors of a transpose."""

    side: str  # as the parameter's name has it
    meaning: str
    axis: int  # the vectors run along a thread's rows (0) or columns (1)
    runs: Callable[[Conv], list[Run]]  # and along these lengths of the tensors
    is_exact: bool = False  # whether the parameter is the length itself

    @property
    def parameter(self) -> Parameter:
        name = "Max" * (not self.is_exact) + f"TransposeTransfer{self.side}ScalarPerVector"
        return Parameter(name, self.meaning, VECTOR_LENGTHS)


@rule_set
def transpose_rules(
    rules: RuleBook,
    kernel: Kernel,
    applies: Derived,
    caps: Iterable[Cap],
    always_moves: bool = False,
) -> None:
    """`always_moves` says that the op moves its result with the same tile in every layout."""
    rules.include(channels_first.layout_rule(channels_first.LAYOUTS, kernel.header))
    shares = [_share(kernel.shuffle, axis) for axis in (0, 1)]

    @(rules if always_moves else rules.where([applies])).advice("small-transposes", shares)
    def _(rows: int, columns: int) -> Complaint:
        """A thread transposes at most 256 elements."""
        return rows * columns > 256 and "a transpose that spills"

    rules.include(*(_cap_rules(cap, shares[cap.axis], applies) for cap in caps))


def _share(shuffle: Shuffle, axis: int) -> Derived:
    """The rows (0) or the columns (1) that one thread transposes."""
    takes = "MN"[axis] + "PerBlock", shuffle.cluster
    return derived(*takes)(lambda length, cluster: length // cluster[1 + 2 * axis] or None)


@rule_set
def _cap_rules(rules: RuleBook, capped: Cap, share: Derived, is_transposed: Derived) -> None:
    name, runs, transposed = capped.parameter.name, capped.runs, rules.where([is_transposed])

    def vector_of(cap: int, length: int) -> int:
        return cap if capped.is_exact else min(cap, length)

    @transposed.template("transpose-vector", [name, share], _TRANSPOSE)
    def _(cap: int, length: int) -> Complaint:
        """A transpose's vector has 1, 2, 4, 8 or 16 elements, and divides a thread's length in that
        direction. Where the parameter is a cap, the vector is at most that length."""
        vector = vector_of(cap, length)
        return (vector not in VECTOR_LENGTHS or length % vector != 0) and (
            f"{name}={cap} makes vectors of {vector} in a thread's {length} elements"
        )

    @transposed.problem("transpose-aligned", [name, share, "problem"], _TRANSPOSE)
    def _(cap: int, length: int, problem: Conv) -> Complaint:
        """A transpose's vector divides the pixels or the channels that it runs along."""
        for run, what in runs(problem):
            if run % vector_of(cap, length):
                return f"{name}={cap} makes vectors that do not divide {what}, {run}"
        return False

    @rules.advice("wide-transposes", [name, share, is_transposed, "problem"])
    def _(cap: int, length: int, applies: bool, problem: Conv) -> Complaint:
        """A transpose's vectors are as wide as they can be. With no transpose, the caps are 1."""
        longest = widest(problem.signature.size, length, *(run for run, _ in runs(problem)))
        return cap != (longest if applies else 1) and "narrow transposes"
