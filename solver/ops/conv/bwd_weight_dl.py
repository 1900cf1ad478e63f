"""The DL backward-weight convolution, which every target runs. It does not split K. CK prints
three lines to standard output each time that it runs.

Its copies have one more dimension in front than those of the other DL kernels.
"""

from dataclasses import replace
from math import prod

from cktune.solver.kernels.dl import kernel
from cktune.solver.kernels.dl.block_transfer import Copy
from cktune.solver.kernels.matrix.block_transfer import widest
from cktune.solver.model.aliases import Alias, with_aliases
from cktune.solver.model.parameter import Lengths, show
from cktune.solver.model.rules import Complaint, Kind, RuleBook, derived
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import backward, conv
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_bwd_weight_dl.hpp"
GRIDWISE = "gridwise_gemm_dl_v1r3.hpp"
_ORDER = (0, 1, 4, 2, 3)  # the rows are the fastest

rules, own = RuleBook(), RuleBook()
a, b = (Copy(operand, any_layout=True) for operand in (0, 1))
conv.add_channels_last_rule(rules, DEVICE_OP)
conv.add_problem_rules(rules, GRIDWISE)
backward.add_weight_rules(rules, (1, 2, 3), DEVICE_OP)
kernel.add_plain_rules(rules, GRIDWISE)


@own.add(Kind.TEMPLATE, "a-single-loads", [a.source], DEVICE_OP)
def _(vector: Lengths) -> Complaint:
    """A is loaded one element at a time. CK refuses vectors along the channels. It takes them
    along K, which lies apart in memory, and computes garbage."""
    return prod(vector) > 1 and f"{a.source} is {show(vector)}, not one element"


@own.add(Kind.PROBLEM, "b-load-divides-k", [b.source, "problem"], DEVICE_OP)
def _(vector: Lengths, problem: Conv) -> Complaint:
    """B's vectors divide the output channels too, which CK checks in the place of C."""
    return problem.K % prod(vector) != 0 and (
        f"{b.source}={show(vector)} does not divide K={problem.K}"
    )


@own.add(Kind.ADVICE, "b-wide-loads", [b.source, b.slice, "problem", "signature"])
def _(vector: Lengths, piece: Lengths, problem: Conv, signature: ConvSignature) -> Complaint:
    """Loads are as wide as the slice and the problem allow."""
    return prod(vector) != widest(signature, piece[3], problem.C, problem.K) and "narrow loads"


def _walk(order: Lengths) -> Lengths:
    """The same walk in four dimensions. It starts with one of length 1 if `order` does."""
    rest = tuple(dim - 1 for dim in order if dim)
    return (1, *(dim for dim in rest if dim != 1)) if order[0] == 0 else rest


def _spell(copy: Copy) -> dict[str, Alias]:
    aliases = {}
    for parameter in copy.parameters:
        spelling = backward.with_batch(parameter, own, GRIDWISE)
        if parameter.is_order and spelling.parameter:
            spelling = Alias(
                replace(spelling.parameter, usual=(_ORDER,)), derived(parameter.name)(_walk)
            )
        aliases[parameter.name] = spelling
    return aliases


FAMILY = with_aliases(
    kernel.family(
        rules,
        "conv-bwd-weight",
        DEVICE_OP,
        GRIDWISE,
        f"{__doc__}\n{backward.WEIGHT_AS_GEMM}",
        device_op="DeviceGroupedConvBwdWeight_Dl",
        stock=(backward.WEIGHT_STOCK + "*_dl_instance.hpp",),
        fixed=backward.WEIGHT_FIXED,
        short_form=backward.short_form("bwd_weight"),
    ),
    _spell(a) | _spell(b),
    own,
    without=(
        *("a-load-contiguous", "a-load-aligned", "a-load-length", "a-load-divides"),
        *("a-wide-loads", "a-orders", "b-wide-loads", "b-orders"),
    ),
)
