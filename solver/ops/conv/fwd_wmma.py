"""The WMMA forward convolution, for gfx11 and gfx12."""

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import gridwise_pipeline, wmma
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.model.rules import RuleBook
from cktune.solver.ops.conv.shared import conv
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_fwd_multiple_d_wmma_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_multiple_d_wmma_cshuffle.hpp"

tile = wmma.tile_with_one_k1(DEVICE_OP, GRIDWISE)
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=tile,
    copies=(Copy(0, "K1", k_name="AK"), Copy(1, "K1", k_name="BK", has_dense_k=True)),
    shuffle=Shuffle(tile, "CDEShuffleBlockTransfer"),
    loop=gridwise_pipeline.loop(is_wmma=True),
)
rules = RuleBook(
    conv.channels_last(DEVICE_OP),
    conv.problem_rules("MNK", GRIDWISE),
    common.offsets_fit(conv.fits_at_once, GRIDWISE),
)

FAMILY = kernel.family(
    rules,
    name="wmma",
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdMultipleD_Wmma_CShuffle",
    introduction=[f"{__doc__}\n\n{conv.AS_GEMM}"],
    short_form=ConvSignature(),
    stock=(conv.STOCK + "*_wmma_instance.hpp",),
    fixed=conv.FIXED,
    optional=("LoopSched", "PipelineVer"),
)
