"""The XDL backward-data convolution for tensors beyond 2 GiB, as video models have. Each slice
computes its own part of the input's gradient. The kernel is that of
[`xdl`](conv-bwd-data-xdl.md), whose page explains the parameters."""

from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.conv import bwd_data_xdl
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared.slices import sliced

rules = RuleBook()


@rules.problem("residual-layout", ["problem"], bwd_data_xdl.DEVICE_OP)
def _(problem: Conv) -> Complaint:
    """A residual is not transposed, and so needs channels last."""
    return (problem.epilogue == "residual_relu" and problem.signature.is_channels_first) and (
        "with channels first, backward data has no residual"
    )


FAMILY = sliced(
    bwd_data_xdl.FAMILY,
    bwd_data_xdl.CAPS,
    rules,
    introduction=__doc__,
    file="sliced_conv_bwd_data.hpp",
    device_op="SlicedConvBwdData_Xdl_CShuffle",
)
