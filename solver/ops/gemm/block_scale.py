"""The fp8 GEMM with a scale for each 1 x 128 block of A and each 128 x 128 block of B, as in
DeepSeek-V3. AITER's `gemm_a8w8_blockscale` runs on this op."""

from cktune.solver.kernels.matrix import blockwise_pipeline, swizzle, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.type_support import ANY_WIDE_OUTPUT
from cktune.solver.model.rules import RuleBook, always
from cktune.solver.ops.gemm import d_tensors, scale_blocks, shared

DEVICE_OP = "device_gemm_multiple_d_xdl_cshuffle_v3_ab_scale.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v3_multi_d_ab_scale.hpp"

a, b = Copy(0, "AK1", routing=swizzle.usual_route), Copy(1, "BK1", routing=swizzle.usual_route)
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=scale_blocks.TILE,
    copies=(a, b),
    shuffle=d_tensors.shuffle(scale_blocks.TILE),
    loop=blockwise_pipeline.loop(scale_blocks.PIPELINES, always(2), (), scale_blocks.__doc__),
    checks_dim=False,
    types=ANY_WIDE_OUTPUT,
)
rules = RuleBook(
    xdl.v3_rules(),
    shared.one_gemm(DEVICE_OP),
    shared.inputs_rule(DEVICE_OP, ("block",)),
    scale_blocks.block_rules(GRIDWISE),
    *(swizzle.unjoined_rules(copy, GRIDWISE) for copy in (a, b)),
    *(swizzle.transposed_rules(copy, xdl.readers(copy.operand), GRIDWISE) for copy in (a, b)),
    *(blockwise_pipeline.loads_to_schedule(x, x.load, lambda *_: True) for x in (a, b)),
)

FAMILY = d_tensors.v3_family(
    kernel,
    rules,
    name="block-scale",
    device_op="DeviceGemmMultiD_ABScale_Xdl_CShuffle_V3",
    introduction=(__doc__, swizzle.__doc__),
    stock=(shared.STOCK + "gemm_ab_scale/*/*.hpp",),
    fixed=scale_blocks.FIXED,
    optional=d_tensors.XDL_OPTIONAL,
    is_meant_for=shared.meant_for("block"),
    short_form=scale_blocks.SHORT_FORM,
)
