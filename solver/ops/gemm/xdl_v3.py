"""The XDL GEMM with CK's newer pipelines and split-K, which ckProfiler calls `gemm_universal`."""

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import split_k
from cktune.solver.kernels.matrix import blockwise_pipeline, swizzle, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.matrix.waves import Side
from cktune.solver.model.parameter import Lengths
from cktune.solver.model.rules import Complaint, Derived, Kind, derived
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import shared, splitting

DEVICE_OP = "device_gemm_xdl_cshuffle_v3.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v3.hpp"


def _readers(operand: int) -> Derived:
    """CK compiles the layout of LDS for waves of 64, and for waves of 32 where they fit."""

    @derived("BlockSize", "NPerBlock", xdl.sides, "target")
    def readers(block: int, n: int, sides: tuple[Side, Side], target: Target) -> Lengths:
        others = (xdl.waves_along_n(block, n, sides, wave) for wave in {32, 64} - {target.wave})
        waves = [target.wave, *(block // (sides[0].waves * count) for count in others if count)]
        size = sides[operand].size
        return size, *(wave // size for wave in waves)

    return readers


kernel = Kernel(
    xdl.TILE, (Copy(0, "AK1"), Copy(1, "BK1")), Shuffle(xdl.TILE, "CShuffleBlockTransfer"), GRIDWISE
)
rules = kernel.rules
xdl.add_rules(rules)
xdl.add_v3_rules(rules)
shared.add_rules(rules, DEVICE_OP)
splitting.add(kernel, GRIDWISE)
for copy in kernel.copies:
    copy.route = swizzle.usual_route(copy)
    copy.require_contiguous(rules)
    swizzle.add_rule(rules, copy, GRIDWISE)
    swizzle.add_transposed_rule(rules, copy, _readers(copy.operand), GRIDWISE)
    blockwise_pipeline.add_scheduling_rule(rules, copy, derived(copy.load)(int))


@rules.add(Kind.TARGET, "long-k1", ["AK1", "BK1", "target"], GRIDWISE)
def _(a: int, b: int, target: Target) -> Complaint:
    """But on gfx950, AK1 and BK1 are at most 16. Otherwise CK calls the problem supported, and the
    kernel does nothing."""
    return (max(a, b) > 16 and target.matrix != "gfx950") and f"AK1={a} or BK1={b} is above 16"


@rules.add(Kind.TEMPLATE, "atomic-length", [kernel.shuffle.store, "signature", "target"], GRIDWISE)
def _(vector: int, signature: Signature, target: Target) -> Complaint:
    """CK compiles the split-K kernel whatever KBatch is, and its atomic adds end at 16 bytes. gfx11
    has no such kernel."""
    return (vector * signature.size > 16 and target.matrix != "gfx11") and (
        f"{kernel.shuffle.store}={vector} is {vector * signature.size} bytes, more than 16"
    )


FAMILY = kernel.family(
    blockwise_pipeline.add(kernel, blockwise_pipeline.XDL_PIPELINES, GRIDWISE),
    name="xdl-v3",
    op="gemm",
    device_op="DeviceGemm_Xdl_CShuffleV3",
    header=DEVICE_OP,
    introduction=(__doc__, xdl.__doc__, swizzle.__doc__, split_k.__doc__),
    stock=(shared.STOCK + "gemm_universal/device_gemm_xdl_universal_*/*.hpp",),
    fixed=shared.fixed("GemmAccDataType"),
    optional=(
        blockwise_pipeline.SCHEDULER.name,
        blockwise_pipeline.VERSION.name,
        *shared.V3_OPTIONAL,
    ),
    more=(split_k.K_BATCH,),
    short_form=shared.SHORT_FORM,
    least_padding=splitting.least_padding,
    multiples=splitting.multiples,
)
