"""With channels first (NCHW), CK transposes the input and the weights into a workspace, convolves
there with channels last, and transposes the output back. The transposes borrow the output stage's
parameters: square tiles of NPerBlock, the last length of the output's cluster along both sides, and
the output's vector.
"""

from math import gcd

from cktune.solver.kernels import common
from cktune.solver.kernels.common import Run
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.model.parameter import Lengths
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, layout_name
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import channels_first
from cktune.solver.ops.conv.signature import ConvSignature

_TRANSPOSE = "transform_conv_ngchw_to_nhwgc.hpp"


def _runs(problem: Conv) -> tuple[Run, ...]:
    """The lengths that the vectors of a transpose run along."""
    pixels = channels_first.input_pixels(problem), channels_first.output_pixels(problem)
    if problem.layout == layout_name(CHANNELS_FIRST, problem.ndim):
        return *pixels, (problem.C, "C")
    return *pixels, (problem.G * problem.C, "G x C")


def store_alignment(own: Derived, is_transposed: Derived) -> Derived:
    """What the output's vector must divide: `own`, and with transposes their lengths too."""

    @derived(own, is_transposed, "problem")
    def alignment(aligned: int, applies: bool, problem: Conv) -> int:
        return gcd(aligned, *(length for length, _ in _runs(problem))) if applies else aligned

    return alignment


@rule_set
def transpose_rules(rules: RuleBook, shuffle: Shuffle, is_transposed: Derived, source: str) -> None:
    @rules.problem("residual-layout", ["signature", "problem"], source)
    def _(signature: ConvSignature, problem: Problem) -> Complaint:
        """With channels first, the epilogue can add a bias but no residual, because CK does not
        transpose that tensor."""
        return (signature.is_channels_first and problem.epilogue == "residual_relu") and (
            "with channels first, CK cannot add a residual"
        )

    transposed = rules.where([is_transposed])

    @transposed.target("transpose-block", [shuffle.cluster], source)
    def _(cluster: Lengths) -> Complaint:
        """A transpose's block is the square of the cluster's last length, so within the launch
        bound that length is at most 16."""
        return cluster[3] ** 2 > common.LAUNCH_BOUND and (
            f"the transposes would run {cluster[3]} x {cluster[3]} threads, above CK's launch bound"
        )

    @transposed.problem("transpose-aligned", [shuffle.store, "problem"], _TRANSPOSE)
    def _(vector: int, problem: Conv) -> Complaint:
        """The output's vector also divides the pixels of the input and of the output, and C. CK
        checks only G x C, although the weights' vectors run along C."""
        for length, name in _runs(problem):
            if length % vector:
                return f"{shuffle.store}={vector} does not divide {name}, {length}"
        return False

    @transposed.advice("small-transposes", [shuffle.cluster, "NPerBlock"])
    def _(cluster: Lengths, n: int) -> Complaint:
        """A thread transposes at most 16 x 16 elements."""
        return n > 16 * cluster[3] and "a transpose that spills"
