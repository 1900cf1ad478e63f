"""The XDL GEMM with a bias, for every GPU with matrix cores."""

from dataclasses import replace

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix.shuffle import TYPE
from cktune.solver.kernels.type_support import WIDE_FLOATS, TypeSupport
from cktune.solver.model.rules import RuleBook
from cktune.solver.ops.gemm import d_tensors, shared, xdl
from cktune.solver.ops.gemm.signature import GemmSignature

DEVICE_OP = "device_gemm_multiple_d_xdl_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_multiple_d_xdl_cshuffle.hpp"

a, b = (replace(copy, any_extra=True) for copy in xdl.kernel.copies)
kernel = replace(
    xdl.kernel,
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    copies=(a, b),
    shuffle=d_tensors.shuffle(xdl.kernel.tile, "CDEBlockTransfer"),
    checks_dim=True,
    types=TypeSupport(b_differs=True, converts=True, outputs=WIDE_FLOATS),
)
rules = RuleBook(
    d_tensors.epilogue_rules(DEVICE_OP),
    shared.one_gemm(DEVICE_OP),
    shared.inputs_rule(DEVICE_OP, ("none",)),  # its Ds are all row-major
    common.whole_tiles("MNK", GRIDWISE),
)

FAMILY = kernel.family(
    rules,
    name="xdl-multi-d",
    op="gemm",
    device_op="DeviceGemmMultipleD_Xdl_CShuffle",
    introduction=[__doc__, d_tensors.__doc__],
    stock=tuple(f"{shared.STOCK}{folder}/*_xdl_*.cpp" for folder in shared.BIAS_FOLDERS),
    fixed=(
        *("ALayout", "BLayout", "DsLayout", "ELayout", "ADataType", "BDataType", "AccDataType"),
        *(TYPE, "DsDataType", "EDataType", *shared.CDE_OPERATIONS),
    ),
    optional=("LoopSched", "PipelineVer", "ComputeDataType"),
    compute_default="CDataType",
    is_meant_for=shared.meant_for("biased"),
    short_form=GemmSignature(elementwise="Add"),
    least_padding=shared.least_padding,
)
