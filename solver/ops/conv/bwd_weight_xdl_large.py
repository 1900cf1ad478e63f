"""The XDL backward-weight convolution for tensors beyond 2 GiB, as video models have. The slices'
gradients are added up in fp32, and rounded once. The kernel is that of
[`xdl-two-stage`](conv-bwd-weight-xdl-two-stage.md), whose page explains the parameters."""

from cktune.solver.kernels.matrix.blockwise_pipeline import VERSION
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.conv import bwd_weight_two_stage
from cktune.solver.ops.conv.shared.slices import sliced

rules = RuleBook()


@rules.advice("one-kernel", [VERSION.name])
def _(version: str) -> Complaint:
    """The pipeline is v1 or v3. The others have a kernel for each number of steps that a slice
    leaves over, and no reduced shape would verify the same kernels."""
    return version not in ("v1", "v3") and "several kernels"


FAMILY = sliced(
    bwd_weight_two_stage.FAMILY,
    bwd_weight_two_stage.CAPS,
    rules,
    introduction=__doc__,
    file="sliced_conv_bwd_weight.hpp",
    device_op="SlicedConvBwdWeight_Xdl_CShuffle",
)
