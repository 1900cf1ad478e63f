"""The fp8 or int8 GEMM with a preshuffled B, and usually with row-wise scales. AITER's
`gemm_a8w8_bpreshuffle` runs on this op."""

from dataclasses import replace

from cktune.solver.kernels.matrix import blockwise_pipeline, swizzle, xdl
from cktune.solver.kernels.matrix.blockwise_pipeline import VERSION
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.type_support import ANY_WIDE_OUTPUT
from cktune.solver.model.rules import Complaint, RuleBook, derived
from cktune.solver.ops.gemm import d_tensors, preshuffled_b, shared
from cktune.solver.ops.gemm.problem import Gemm

DEVICE_OP = "device_gemm_multiple_d_xdl_cshuffle_v3_b_preshuffle.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v3_multi_d_b_preshuffle.hpp"
LOOP = """The loop is one of three pipelines. v1 has one LDS buffer. v2 has two, and a third step
under way. v3 has two, and spreads its loads among the repeats along M."""

packing = xdl.packing(lambda dtype, k, _: dtype in ("fp8", "int8") and k >= 128)
tile = xdl.long_tile(packing)
stages = derived(VERSION.name)(lambda version: 2 if version in ("v1", "v3") else 3)
pipelines = dict.fromkeys(("v1", "v2", "v3"), ("Intrawave",))
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=tile,
    copies=(preshuffled_b.a, preshuffled_b.b),
    shuffle=d_tensors.shuffle(tile),
    loop=blockwise_pipeline.loop(pipelines, stages, ("v2", "v3"), LOOP),
    checks_dim=False,
    types=ANY_WIDE_OUTPUT,
)
rules = RuleBook(
    shared.inputs_rule(DEVICE_OP, ("none", "rowwise"), preshuffle=True),
    shared.atomic_length(kernel),
    preshuffled_b.preshuffle_rules(kernel, packing),
)
v1 = rules.where([VERSION.name], "v1".__eq__)


@v1.problem("three-steps", ["KPerBlock", "problem"], GRIDWISE)
def _(k: int, problem: Gemm) -> Complaint:
    """In this op, pipeline v1 too needs more than 2 steps."""
    return 2 * k >= problem.K and f"K={problem.K} is at most 2 steps of KPerBlock={k}"


FAMILY = d_tensors.v3_family(
    kernel,
    rules,
    name="preshuffle",
    device_op="DeviceGemmMultiD_Xdl_CShuffle_V3_BPreshuffle",
    introduction=(__doc__, preshuffled_b.__doc__, swizzle.__doc__),
    stock=(shared.STOCK + "gemm_multiply_multiply_wp/*/*.hpp",),
    fixed=d_tensors.fixed("ADataType", "BDataType"),
    optional=d_tensors.XDL_OPTIONAL,
    is_meant_for=shared.meant_for("preshuffled"),
    short_form=replace(d_tensors.ROWWISE, preshuffle=True),
    multiples=preshuffled_b.multiples,
)
