"""With channels first, a 1x1 filter of stride 1, and A loaded along dimension 1, nothing is
transposed. CK exchanges A with B instead, so that the result's vectors run along the pixels. The
output stage then sees M and N exchanged.
"""

from math import lcm, prod

from cktune.solver.kernels.common import Run
from cktune.solver.kernels.matrix.block_transfer import ROWS
from cktune.solver.model.element_types import FLOAT8
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST, layout_name
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import conv
from cktune.solver.ops.conv.signature import ConvSignature

A_DIM = "ABlockTransferSrcVectorDim"
# The layouts with channels first in all three tensors, and in all but the weights.
LAYOUTS = (CHANNELS_FIRST, "NGCHW_GKYXC_NGKHW")
applies = derived("signature")(lambda signature: signature.is_channels_first)


@derived("signature")
def may_exchange(signature: ConvSignature) -> bool:
    return signature.is_channels_first and not signature.has_windows


@derived(may_exchange, A_DIM)
def is_exchanged(may: bool, dim: int) -> bool:
    return may and dim == ROWS


def is_transposed(exchanged: Derived) -> Derived:
    return derived(applies, exchanged)(lambda is_first, is_swapped: is_first and not is_swapped)


def transposed_bytes(transposed: Derived) -> Derived:
    """The memory traffic of the transposes, which read and write each tensor once."""
    return derived(transposed, "problem")(lambda moves, p: 2 * sum(p.tensor_bytes) * moves)


# For the estimate of an op that can exchange A and B, before the mode is known.
least_transposed_bytes = transposed_bytes(is_transposed(may_exchange))


@derived(may_exchange, "problem")
def widest_alignment(may: bool, problem: Conv) -> int:
    return lcm(problem.alignment[2], prod(problem.output) if may else 1)


def input_pixels(problem: Conv) -> Run:
    return prod(problem.input), "the input's pixels"


def output_pixels(problem: Conv) -> Run:
    return prod(problem.output), "the output's pixels"


def pixels(problem: Conv) -> list[Run]:
    return [input_pixels(problem), output_pixels(problem)]


def channels(problem: Conv) -> list[Run]:
    return [(problem.G * problem.C, "G x C"), (problem.G * problem.K, "G x K")]


@rule_set
def layout_rule(rules: RuleBook, layouts: tuple[str, ...], source: str) -> None:
    """`layouts` are those with channels first that the op takes."""

    @rules.template("layout", ["signature"], source)
    def _(signature: ConvSignature) -> Complaint:
        """Channels are last in input, weight and output, or in 2D and 3D first in all three."""
        known = [layout_name(layout, signature.ndim) for layout in layouts if signature.ndim > 1]
        return not (conv.is_channels_last(signature) or signature.problem_layout in known) and (
            f"the layout is {signature.problem_layout}, but channels must be last in input, "
            "weight and output, or in 2D and 3D first in all three"
        )


@rule_set
def one_type_rule(rules: RuleBook, source: str) -> None:
    @rules.where([applies]).gap("channels-first-types", ["signature"], source)
    def _(signature: ConvSignature) -> Complaint:
        """With channels first, the tensors and the multiplication have one type, which is no 8-bit
        float. CK ships no other, and does not exchange the compute types along with A and B."""
        types = dict.fromkeys((*signature.inputs, *signature.computes, signature.output))
        return (len(types) > 1 or signature.dtype in FLOAT8) and (
            f"with {' and '.join(types)}, channels must be last"
        )


@rule_set
def exchange_rule(rules: RuleBook, exchanged: Derived, source: str) -> None:
    @rules.where([exchanged]).template("exchanged-instruction", ["MPerXDL", "NPerXDL"], source)
    def _(m: int, n: int) -> Complaint:
        """With A and B exchanged, the instruction is square."""
        return m != n and f"there is no {n} x {m} instruction"
