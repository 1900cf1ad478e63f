"""The WMMA V3 GEMM with row-wise scales or a bias. Up to the epilogue, the kernel is that of
[`wmma-v3`](gemm-wmma-v3.md)."""

from dataclasses import replace

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import swizzle
from cktune.solver.kernels.matrix.blockwise_pipeline import SCHEDULER, VERSION
from cktune.solver.kernels.matrix.shuffle import TYPE
from cktune.solver.model.rules import RuleBook
from cktune.solver.ops.gemm import d_tensors, shared, wmma_v3
from cktune.solver.ops.gemm.signature import GemmSignature

DEVICE_OP = "device_gemm_multiple_d_wmma_cshuffle_v3.hpp"

shuffle = d_tensors.shuffle(wmma_v3.tile, "CDEShuffleBlockTransfer")
kernel = replace(
    wmma_v3.kernel,
    header=DEVICE_OP,
    shuffle=replace(shuffle, alignment=wmma_v3.alignment),
    grid=common.PLAIN_GRID,
)
rules = RuleBook(
    shared.one_gemm(DEVICE_OP),
    shared.inputs_rule(DEVICE_OP, ("none", "rowwise")),
    wmma_v3.kernel_rules(kernel),
)

FAMILY = d_tensors.v3_family(
    kernel,
    rules,
    name="wmma-v3-multi-d",
    device_op="DeviceGemmMultipleD_Wmma_CShuffleV3",
    introduction=(__doc__, swizzle.__doc__),
    stock=tuple(
        f"{shared.STOCK}{folder}/*_wmma_*.cpp"
        for folder in (*shared.BIAS_FOLDERS, "gemm_multiply_multiply")
    ),
    fixed=(
        *("ALayout", "BLayout", "DsLayout", "ELayout", "ADataType", "BDataType", "DsDataType"),
        *("EDataType", "AccDataType", TYPE, *shared.CDE_OPERATIONS),
    ),
    optional=(SCHEDULER.name, VERSION.name, *shared.V3_OPTIONAL),
    is_meant_for=shared.meant_for("biased", "rowwise"),
    short_form=GemmSignature(elementwise="Add"),
    least_padding=wmma_v3.least_padding,
)
