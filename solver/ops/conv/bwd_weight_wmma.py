"""The WMMA backward-weight convolution, for gfx11 and gfx12. The op is 3D only, and does not split
K."""

from dataclasses import replace

from cktune.solver.kernels.common import rounded_up
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.shuffle import TYPE, WIDE
from cktune.solver.model.aliases import constant
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.conv.shared import backward

DEVICE_OP = "device_grouped_conv_bwd_weight_wmma_cshuffle.hpp"

a, b = (Copy(operand, "K1", extra_name="AddExtra", splits_k1=True) for operand in (0, 1))
kernel = backward.wmma_kernel(DEVICE_OP, (a, b), "CShuffleBlockTransfer")
rules = RuleBook(backward.weight_rules((3,), DEVICE_OP, kernel.gridwise))
pointwise = rules.where(["signature"], lambda signature: signature.specialization != "Default")


@pointwise.problem("pointwise-tiles", ["MPerBlock", "NPerBlock", "problem"], DEVICE_OP)
def _(m: int, n: int, problem: Problem) -> Complaint:
    """Filter1x1Stride1Pad0 pads neither M nor N, so both are whole numbers of tiles."""
    rows, columns, _ = problem.gemm
    return (rows % m, columns % n) != (0, 0) and (
        f"K={rows} by C={columns} is no whole number of {m} x {n} tiles"
    )


@rules.problem("main-loop", [kernel.loop.stages, "MPerBlock", "KPerBlock", "problem"], DEVICE_OP)
def _(stages: int, m: int, step: int, problem: Problem) -> Complaint:
    """Where the loop over K has more steps than stages, the padded M is at least twice as long as
    those stages. CK asks M, and not K, whether to run its main loop, and computes garbage."""
    rows = rounded_up(problem.gemm.m, m)
    return (problem.gemm.k > stages * step and rows < 2 * stages * step) and (
        f"the output channels, {rows} with padding, are fewer than {2 * stages} x KPerBlock={step}"
    )


FAMILY = backward.wmma_family(
    kernel,
    rules,
    aliases={TYPE: constant(WIDE)},
    op="conv-bwd-weight",
    device_op="DeviceGroupedConvBwdWeight_Wmma_CShuffle",
    introduction=[f"{__doc__}\n\n{backward.WEIGHT_AS_GEMM}"],
    stock=(backward.WEIGHT_STOCK + "*_wmma_instance.hpp",),
    fixed=backward.WEIGHT_FIXED,
    short_form=replace(backward.short_form("bwd_weight"), ndim=3, layout="NDHWGK_NDHWGC_GKZYXC"),
    signature=lambda problem: replace(problem.signature, specialization="Default"),
)
