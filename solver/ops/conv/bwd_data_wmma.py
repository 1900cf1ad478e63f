"""The WMMA backward-data convolution, for gfx11 and gfx12. It launches once for each phase."""

from cktune.solver.kernels.matrix import wmma
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import ONE
from cktune.solver.ops.conv.shared import backward, backward_wmma

DEVICE_OP = "device_grouped_conv_bwd_data_multiple_d_wmma_cshuffle.hpp"

copies = Copy(0, "K1", named="AK1"), Copy(1, "K1", named="BK1", splits_k1=True)
kernel, loop = backward_wmma.start(copies, "CDEShuffleBlockTransfer", DEVICE_OP)
backward.add_data_rules(kernel.rules, loop.stages, ONE, DEVICE_OP)

FAMILY = backward_wmma.finish(
    kernel,
    loop,
    {},
    op="conv-bwd-data",
    device_op="DeviceGroupedConvBwdDataMultipleD_Wmma_CShuffle",
    header=DEVICE_OP,
    introduction=(f"{__doc__}\n\n{backward.DATA_AS_GEMM}", wmma.__doc__),
    stock=(backward.DATA_STOCK + "*_wmma_*_instance.hpp",),
    fixed=backward.DATA_FIXED,
    short_form=backward.short_form("bwd_data"),
)
