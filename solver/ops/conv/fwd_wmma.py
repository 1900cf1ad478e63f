"""The WMMA forward convolution, for gfx11 and gfx12."""

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import gridwise_pipeline, wmma
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.ops.conv.shared import conv
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_fwd_multiple_d_wmma_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_multiple_d_wmma_cshuffle.hpp"

kernel = Kernel(
    wmma.CLASSIC_TILE,
    (Copy(0, "K1", named="AK1"), Copy(1, "K1", named="BK1")),
    Shuffle(wmma.CLASSIC_TILE, "CDEShuffleBlockTransfer"),
    GRIDWISE,
)
rules = kernel.rules
wmma.add_rules(rules, DEVICE_OP)
wmma.add_classic_step_rules(rules, GRIDWISE)
conv.add_channels_last_rule(rules, DEVICE_OP)
conv.add_problem_rules(rules, GRIDWISE)
common.add_whole_tiles(rules, "K", GRIDWISE)
conv.add_offsets_rule(rules, GRIDWISE)
for copy in kernel.copies:
    copy.require_dimension(rules, DEVICE_OP)
loop = gridwise_pipeline.add(kernel, has_version=True)
gridwise_pipeline.add_wmma_barrier_rule(rules, loop)

FAMILY = kernel.family(
    loop,
    name="wmma",
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdMultipleD_Wmma_CShuffle",
    header=DEVICE_OP,
    introduction=(f"{__doc__}\n\n{conv.AS_GEMM}", wmma.__doc__),
    short_form=ConvSignature(),
    stock=(conv.STOCK + "*_wmma_instance.hpp",),
    fixed=conv.FIXED,
    optional=("LoopSched", "PipelineVer"),
)
