"""The XDL GEMM, for every GPU with matrix cores."""

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import gridwise_pipeline, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.type_support import WIDE_FLOATS, TypeSupport
from cktune.solver.model.element_types import FLOAT8
from cktune.solver.model.rules import RuleBook
from cktune.solver.ops.gemm import shared

DEVICE_OP = "device_gemm_xdl_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v1.hpp"

kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=xdl.TILE,
    copies=(Copy(0, "AK1"), Copy(1, "BK1")),
    shuffle=Shuffle(xdl.TILE, "CShuffleBlockTransfer"),
    loop=gridwise_pipeline.loop(),
    checks_dim=False,
    types=TypeSupport(
        b_differs=True, converts=True, has_pairs=True, outputs=(*WIDE_FLOATS, *FLOAT8)
    ),
)
rules = RuleBook(shared.plain_rules(DEVICE_OP), common.whole_tiles("MNK", GRIDWISE))

FAMILY = kernel.family(
    rules,
    name="xdl",
    op="gemm",
    device_op="DeviceGemm_Xdl_CShuffle",
    introduction=[__doc__],
    stock=(shared.STOCK + "gemm/device_gemm_xdl_c_shuffle_*.cpp",),
    fixed=shared.fixed("GemmAccDataType"),
    optional=("LoopSched", "PipelineVer", "ComputeTypeA", "ComputeTypeB"),
    compute_default="CDataType",
    is_meant_for=shared.meant_for("plain"),
    short_form=shared.SHORT_FORM,
    least_padding=shared.least_padding,
)
