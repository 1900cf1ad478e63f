"""The XDL GEMM, for every GPU with matrix cores."""

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import gridwise_pipeline, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.ops.gemm import shared

DEVICE_OP = "device_gemm_xdl_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v1.hpp"

kernel = Kernel(
    xdl.TILE, (Copy(0, "AK1"), Copy(1, "BK1")), Shuffle(xdl.TILE, "CShuffleBlockTransfer"), GRIDWISE
)
rules = kernel.rules
xdl.add_rules(rules)
shared.add_rules(rules, DEVICE_OP)
for letter in "MNK":
    common.add_whole_tiles(rules, letter, GRIDWISE)
for copy in kernel.copies:
    copy.require_contiguous(rules)

FAMILY = kernel.family(
    gridwise_pipeline.add(kernel, has_version=True),
    name="xdl",
    op="gemm",
    device_op="DeviceGemm_Xdl_CShuffle",
    header=DEVICE_OP,
    introduction=(__doc__, xdl.__doc__),
    stock=(shared.STOCK + "gemm/device_gemm_xdl_c_shuffle_*.cpp",),
    fixed=shared.fixed("GemmAccDataType"),
    optional=("LoopSched", "PipelineVer", "ComputeTypeA", "ComputeTypeB"),
    short_form=shared.SHORT_FORM,
    least_padding=shared.least_padding,
)
