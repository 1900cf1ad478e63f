"""With block scales, the loop multiplies one block of K at a time, and adds the block's sums, times
their two scales, to the accumulators. The loop is pipeline v1, which takes any number of steps and
tiles of several blocks, or v3, which also reads the next operands from LDS while it multiplies.
"""

from dataclasses import replace

from cktune.solver.kernels.matrix import xdl
from cktune.solver.kernels.matrix.blockwise_pipeline import VERSION
from cktune.solver.kernels.matrix.waves import Sides
from cktune.solver.kernels.matrix.xdl import Packing
from cktune.solver.model.parameter import Parameter
from cktune.solver.model.rules import Complaint, RuleBook, rule_set
from cktune.solver.ops.gemm import d_tensors
from cktune.solver.ops.gemm.signature import SCALE_BLOCK, GemmSignature

_PIPELINE = "blockwise_gemm_pipeline_xdlops_v1_ab_scale.hpp"
_BLOCKS = (
    Parameter("ScaleBlockM", "Rows of A that share a scale.", (1,)),
    Parameter("ScaleBlockN", "Columns of B that share a scale.", (SCALE_BLOCK,)),
    Parameter("ScaleBlockK", "Elements of K that share a scale.", (SCALE_BLOCK,)),
)
PACKING = xdl.packing(lambda *_: True)
_LONG = xdl.long_tile(PACKING)
# With steps of 512, a tile of 16 x 64 already spills registers.
TILE = replace(
    _LONG, parameters=(_LONG.parameters[0], *_BLOCKS, *_LONG.parameters[1:]), longest_step=256
)
PIPELINES = {"v1": ("Intrawave",), "v3": ("Intrawave",)}
FIXED = d_tensors.fixed("ADataType", "AScaleDataType", "BDataType", "BScaleDataType")
SHORT_FORM = GemmSignature(dtype="fp8", out_dtype="bf16", scale="block")


@rule_set
def block_rules(rules: RuleBook, source: str) -> None:
    @rules.template("row-scales", ["ScaleBlockM"], source)
    def _(rows: int) -> Complaint:
        """Each row of A has its own scales. A lane looks up its scale by its row, whatever
        ScaleBlockM is."""
        return rows != 1 and f"ScaleBlockM is {rows}, not 1"

    @rules.problem("scale-blocks", ["ScaleBlockN", "ScaleBlockK"], source)
    def _(n: int, k: int) -> Complaint:
        """`scale=block` means blocks of 128 x 128 in B."""
        return (n, k) != (SCALE_BLOCK, SCALE_BLOCK) and (
            f"ScaleBlockN x ScaleBlockK is {n} x {k}, not the problem's 128 x 128"
        )

    @rules.template("blocks-along-n", ["NPerBlock", "ScaleBlockN", xdl.sides], _PIPELINE)
    def _(n: int, block: int, sides: Sides) -> Complaint:
        """Along N, a block of scales is a whole number of tiles, or a tile is a whole number of
        blocks. In the second case, each repeat lies within one block. CK does not check this, and
        applies the wrong scales."""
        if block % n and n % block:
            return f"NPerBlock={n} and ScaleBlockN={block} do not divide each other"
        return (n > block and sides[1].repeats % (n // block) != 0) and (
            f"the {sides[1].repeats} repeats along N do not divide among {n // block} blocks"
        )

    @rules.template("blocks-along-k", ["KPerBlock", "ScaleBlockK", PACKING], _PIPELINE)
    def _(k: int, block: int, lanes: Packing) -> Complaint:
        """A step is 1, 2, 4, 8 or 16 blocks of scales, which a lane loads as one vector. A block
        is a whole number of the wave's packs. With a shorter step CK compiles, and applies the
        wrong scales."""
        if k not in (block << shift for shift in range(5)):
            return f"KPerBlock={k} is not 1, 2, 4, 8 or 16 x ScaleBlockK={block}"
        return block % (lanes.groups * lanes.pack) != 0 and (
            f"ScaleBlockK={block} is no multiple of {lanes.groups} packs of {lanes.pack}"
        )

    @rules.template("scales-along-k", ["KPerBlock", "ScaleBlockK", "signature"], source)
    def _(k: int, block: int, signature: GemmSignature) -> Complaint:
        """A step of several blocks needs a row-major A and a column-major B. The scales have their
        operand's layout, and CK loads a step's scales as if they lay together."""
        return (k > block and not signature.layout.startswith("rc")) and (
            f"with the layout {signature.layout}, KPerBlock={k} must equal ScaleBlockK={block}"
        )

    v3 = rules.where([VERSION.name], "v3".__eq__)
    for axis in "NK":

        @v3.template(f"one-block-{axis.lower()}", [f"{axis}PerBlock", f"ScaleBlock{axis}"], source)
        def _(length: int, block: int, axis: str = axis) -> Complaint:
            """In pipeline v3, a step's tile of B lies within one block of scales."""
            return length > block and (
                f"pipeline v3 needs {axis}PerBlock={length} to be at most ScaleBlock{axis}={block}"
            )
