"""The fp8 GEMM with block scales and a preshuffled B. A's scales are column-major. AITER's
`gemm_a8w8_blockscale_bpreshuffle` runs on this op."""

from dataclasses import replace

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.matrix import blockwise_pipeline, swizzle, xdl
from cktune.solver.kernels.matrix.blockwise_pipeline import VERSION
from cktune.solver.kernels.matrix.waves import Sides
from cktune.solver.model.rules import Complaint, Operand, RuleBook, always
from cktune.solver.ops.gemm import block_scale, d_tensors, preshuffled_b, scale_blocks, shared

DEVICE_OP = "device_gemm_multiple_d_xdl_cshuffle_v3_blockscale_bpreshuffle.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v3_multi_d_blockscale_b_preshuffle.hpp"
PIPELINE = "blockwise_gemm_pipeline_xdlops_blockscale_b_preshuffle_v3.hpp"

kernel = replace(
    block_scale.kernel,
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    copies=(preshuffled_b.a, preshuffled_b.b),
    loop=blockwise_pipeline.loop(scale_blocks.PIPELINES, always(2), ("v3",), scale_blocks.__doc__),
)
rules = RuleBook(
    shared.inputs_rule(DEVICE_OP, ("block",), preshuffle=True),
    scale_blocks.block_rules(GRIDWISE),
    preshuffled_b.preshuffle_rules(kernel, scale_blocks.PACKING),
)
v3 = rules.where([VERSION.name], "v3".__eq__)
takes: list[Operand] = [
    "BlockSize",
    "MPerBlock",
    "NPerBlock",
    "KPerBlock",
    "AK1",
    preshuffled_b.b.load,
    xdl.sides,
]


@v3.template("loads-for-repeats", takes, PIPELINE)
def _(block: int, m: int, n: int, k: int, k1: int, vector: int, sides: Sides) -> Complaint:
    """Pipeline v3 deals a thread's loads out among all but one of the repeats along M, and divides
    by the fewest that a repeat gets."""
    loads = m * k // (block * k1) + n * k // (block * vector) * sides[0].waves
    repeats = sides[0].repeats - 1
    return loads < repeats and f"a thread has {loads} loads for {repeats} repeats"


@v3.hazard("no-race", ["BlockSize", "target"], PIPELINE)
def _(block: int, target: Target) -> Complaint:
    """Pipeline v3 is for blocks of one wave. Its barrier comes just before a step's last read of
    LDS, so a wave that runs two repeats ahead overwrites rows that another wave has yet to read.
    `cpu` runs one wave after another, and so calls such an instance wrong. CK and AITER ship such
    instances, which `check` therefore accepts, with a warning."""
    return block > target.wave and (
        f"CK's pipeline v3 has a race in LDS among this block's {block // target.wave} waves, and "
        "can give wrong results; v1 has none"
    )


FAMILY = d_tensors.v3_family(
    kernel,
    rules,
    name="block-scale-preshuffle",
    device_op="DeviceGemmMultiD_BlockScale_Xdl_CShuffle_V3_BPreshuffle",
    introduction=(__doc__, preshuffled_b.__doc__, swizzle.__doc__),
    stock=(shared.STOCK + "gemm_blockscale_wp/*/*.hpp",),
    fixed=scale_blocks.FIXED,
    optional=d_tensors.XDL_OPTIONAL,
    is_meant_for=shared.meant_for("preshuffled block"),
    short_form=replace(scale_blocks.SHORT_FORM, preshuffle=True),
    multiples=preshuffled_b.multiples,
)
