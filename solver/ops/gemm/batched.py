"""A batch of XDL V3 GEMMs in one launch: plain, or with row-wise scales or a bias. AITER's
`batched_gemm_bf16` and `batched_gemm_a8w8` run on this op."""

from dataclasses import replace

from cktune.solver.kernels.matrix import swizzle
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.gemm import d_tensors, shared, xdl_v3_multi_d
from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.ops.gemm.signature import GemmSignature

DEVICE_OP = "device_batched_gemm_multiple_d_xdl_cshuffle_v3.hpp"
_MOST_LAYERS = 65_535

rules = RuleBook(xdl_v3_multi_d.kernel_rules)


@rules.problem("grid-depth", ["KBatch", "problem"], DEVICE_OP)
def _(split: int, problem: Gemm) -> Complaint:
    """The batch and the shares of K lie along the grid's z, which HIP may end at 65,535."""
    return problem.batch * split > _MOST_LAYERS and (
        f"batch={problem.batch} x KBatch={split} is more than {_MOST_LAYERS:,}"
    )


FAMILY = d_tensors.v3_family(
    replace(xdl_v3_multi_d.kernel, header=DEVICE_OP),
    rules,
    name="batched",
    device_op="DeviceBatchedGemmMultiD_Xdl_CShuffle_V3",
    introduction=(__doc__, swizzle.__doc__),
    stock=(shared.STOCK + "gemm_universal_batched/*/*.hpp",),
    fixed=d_tensors.fixed("ADataType", "BDataType"),
    optional=d_tensors.XDL_OPTIONAL,
    compute_default="ADataType",
    is_meant_for=shared.meant_for("batched"),
    short_form=GemmSignature(dtype="bf16"),
)
