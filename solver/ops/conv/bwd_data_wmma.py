"""The WMMA backward-data convolution, for gfx11 and gfx12. The op launches once for each phase."""

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.ops.conv.shared import backward

DEVICE_OP = "device_grouped_conv_bwd_data_multiple_d_wmma_cshuffle.hpp"

copies = Copy(0, "K1", k_name="AK"), Copy(1, "K1", k_name="BK", splits_k1=True)
kernel = backward.wmma_kernel(DEVICE_OP, copies, "CDEShuffleBlockTransfer")

FAMILY = backward.wmma_family(
    kernel,
    backward.data_rules(kernel, split=common.ONE),
    aliases={},
    op="conv-bwd-data",
    device_op="DeviceGroupedConvBwdDataMultipleD_Wmma_CShuffle",
    introduction=[f"{__doc__}\n\n{backward.DATA_AS_GEMM}"],
    stock=(backward.DATA_STOCK + "*_wmma_*_instance.hpp",),
    fixed=backward.DATA_FIXED,
    short_form=backward.short_form("bwd_data"),
)
