"""The XDL backward-weight convolution for tensors beyond 2 GiB, as video models have. The slices'
gradients are added up in fp32, and rounded once. The kernel is that of
[`xdl-two-stage`](conv-bwd-weight-xdl-two-stage.md), whose page explains the parameters."""

from cktune.solver.ops.conv import bwd_weight_two_stage
from cktune.solver.ops.conv.shared.slices import sliced

FAMILY = sliced(
    bwd_weight_two_stage.FAMILY,
    bwd_weight_two_stage.CAPS,
    (),
    introduction=__doc__,
    file="sliced_conv_bwd_weight.hpp",
    device_op="SlicedConvBwdWeight_Xdl_CShuffle",
)
