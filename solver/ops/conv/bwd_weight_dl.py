"""The DL backward-weight convolution, which every target runs. The op does not split K. CK prints
three lines to standard output for each run.

Compared with the other DL kernels, the copies have one more dimension in front.
"""

from math import prod

from cktune.solver.kernels.common import widest
from cktune.solver.kernels.dl.kernel import Kernel, plain_output_rules
from cktune.solver.kernels.type_support import TypeSupport
from cktune.solver.model.aliases import Alias, converted, with_aliases
from cktune.solver.model.parameter import Lengths, Parameter, show
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import backward, conv
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_bwd_weight_dl.hpp"
GRIDWISE = "gridwise_gemm_dl_v1r3.hpp"
_ORDER = (0, 1, 4, 2, 3)  # the rows are the fastest

kernel = Kernel(
    header=DEVICE_OP, gridwise=GRIDWISE, any_layout=True, types=TypeSupport(outputs=("fp32",))
)
a, b = kernel.copies
rules = RuleBook(
    conv.channels_last(DEVICE_OP),
    backward.weight_rules((1, 2, 3), DEVICE_OP, GRIDWISE),
    plain_output_rules(GRIDWISE),
)
own = RuleBook()  # these rules see all five dimensions of the copies


@own.template("a-single-loads", [a.source], DEVICE_OP)
def _(vector: Lengths) -> Complaint:
    """A is loaded one element at a time. CK refuses vectors along the channels. CK takes vectors
    along K, which lies apart in memory, and computes garbage."""
    return prod(vector) > 1 and f"{a.source} is {show(vector)}, not one element"


@own.problem("b-load-divides-k", [b.source, "problem"], DEVICE_OP)
def _(vector: Lengths, problem: Conv) -> Complaint:
    """B's vectors divide the output channels too, which CK checks in the place of C."""
    return problem.K % prod(vector) != 0 and (
        f"{b.source}={show(vector)} does not divide K={problem.K}"
    )


@own.advice("b-wide-loads", [b.source, b.slice, "problem", "signature"])
def _(vector: Lengths, piece: Lengths, problem: Conv, signature: ConvSignature) -> Complaint:
    """Loads are as wide as the slice and the problem allow."""
    return prod(vector) != widest(signature.size, piece[3], problem.C, problem.K) and "narrow loads"


def _walk(order: Lengths) -> Lengths:
    """The same walk in four dimensions. If `order` starts with the share of K, the result starts
    with M0, whose length is 1 too."""
    rest = backward.without_share(order)
    return (1, *(dim for dim in rest if dim != 1)) if order[0] == 0 else rest


def _alias(parameter: Parameter) -> Alias:
    alias = backward.with_share(parameter, GRIDWISE)
    if parameter.is_order and alias.parameter:
        return converted(alias.parameter, _walk, usual=(_ORDER,))
    return alias


FAMILY = with_aliases(
    kernel.family(
        rules,
        op="conv-bwd-weight",
        device_op="DeviceGroupedConvBwdWeight_Dl",
        introduction=f"{__doc__}\n{backward.WEIGHT_AS_GEMM}",
        stock=(backward.WEIGHT_STOCK + "*_dl_instance.hpp",),
        fixed=backward.WEIGHT_FIXED,
        short_form=backward.short_form("bwd_weight"),
    ),
    {parameter.name: _alias(parameter) for parameter in (*a.parameters, *b.parameters)},
    own,
    without=(
        *("a-load-contiguous", "a-load-aligned", "a-load-length", "a-load-divides"),
        *("a-wide-loads", "a-orders", "b-wide-loads", "b-orders"),
    ),
)
