"""With channels first (NCHW), CK transposes the input and the weights into a workspace, convolves
there with channels last, and transposes the output back. The transposes borrow the output stage's
parameters: square tiles of NPerBlock, the last length of its cluster along both sides, and its
vector.
"""

from math import gcd, prod

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.model.parameter import Lengths, Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Derived, Kind, RuleBook, derived, evaluate
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, layout_name
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import conv
from cktune.solver.ops.conv.signature import ConvSignature

_TRANSPOSE = "transform_conv_ngchw_to_nhwgc.hpp"
WEIGHTS_LAST = "NGCHW_GKYXC_NGKHW"


def _transposed_lengths(problem: Conv) -> dict[str, int]:
    """Those that the vectors of a transpose run along."""
    lengths = {
        "the input's pixels": prod(problem.input),
        "the output's pixels": prod(problem.output),
    }
    if problem.layout == layout_name(CHANNELS_FIRST, problem.ndim):
        return lengths | {"C": problem.C}
    return lengths | {"G x C": problem.G * problem.C}


def add_layout_rule(rules: RuleBook, layouts: tuple[str, ...], source: str) -> None:
    """`layouts` are those with channels first that the op takes."""

    @rules.add(Kind.TEMPLATE, "layout", ["signature"], source)
    def _(signature: ConvSignature) -> Complaint:
        """Channels are last in input, weight and output, or in 2D and 3D first in all three."""
        known = [layout_name(layout, signature.ndim) for layout in layouts if signature.ndim > 1]
        return not (conv.is_channels_last(signature) or signature.problem_layout in known) and (
            f"the layout is {signature.problem_layout}, but channels must be last in input, "
            "weight and output, or in 2D and 3D first in all three"
        )


def add(kernel: Kernel, layouts: tuple[str, ...], is_transposed: Derived, source: str) -> None:
    rules, shuffle = kernel.rules, kernel.shuffle
    add_layout_rule(rules, layouts, source)

    @rules.add(Kind.PROBLEM, "residual-layout", ["signature", "problem"], source)
    def _(signature: ConvSignature, problem: Problem) -> Complaint:
        """With channels first, the epilogue can add a bias but no residual, because CK does not
        transpose that tensor."""
        return (signature.is_channels_first and problem.epilogue == "residual_relu") and (
            "with channels first, CK cannot add a residual"
        )

    transposed = rules.where([is_transposed], bool)

    @transposed.add(Kind.TARGET, "transpose-block", [shuffle.cluster], source)
    def _(cluster: Lengths) -> Complaint:
        """A transpose's block is the square of the cluster's last length, so within the launch
        bound that length is at most 16."""
        return cluster[3] ** 2 > common.LAUNCH_BOUND and (
            f"the transposes would run {cluster[3]} x {cluster[3]} threads, above CK's launch bound"
        )

    @transposed.add(Kind.PROBLEM, "transpose-aligned", [shuffle.store, "problem"], _TRANSPOSE)
    def _(vector: int, problem: Conv) -> Complaint:
        """The output's vector also divides the pixels of the input and of the output, and C. CK
        checks only G x C, although the weights' vectors run along C."""
        for name, length in _transposed_lengths(problem).items():
            if length % vector:
                return f"{shuffle.store}={vector} does not divide {name}, {length}"
        return False

    @transposed.add(Kind.ADVICE, "small-transposes", [shuffle.cluster, "NPerBlock"])
    def _(cluster: Lengths, n: int) -> Complaint:
        """A thread transposes at most 16 x 16 elements."""
        return n > 16 * cluster[3] and "a transpose that spills"

    @derived(shuffle.alignment, is_transposed, "problem")
    def alignment(own: int, applies: bool, problem: Conv) -> int:
        return gcd(own, *_transposed_lengths(problem).values()) if applies else own

    def transposed_bytes(values: Values, problem: Problem) -> float:
        return 2 * sum(problem.tensor_bytes) * bool(evaluate(is_transposed, values))

    shuffle.alignment, kernel.other_bytes = alignment, transposed_bytes
