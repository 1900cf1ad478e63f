"""The XDL GEMM with CK's newer pipelines and split-K, which ckProfiler calls `gemm_universal`."""

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import split_k
from cktune.solver.kernels.matrix import blockwise_pipeline, swizzle, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.blockwise_pipeline import SCHEDULER, VERSION
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.type_support import WIDE_FLOATS, TypeSupport
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.gemm import shared

DEVICE_OP = "device_gemm_xdl_cshuffle_v3.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v3.hpp"


a, b = (
    Copy(i, f"{x}K1", routing=swizzle.usual_route, converts_late=True) for i, x in enumerate("AB")
)
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=xdl.V3_TILE,
    copies=(a, b),
    shuffle=Shuffle(xdl.V3_TILE, "CShuffleBlockTransfer"),
    loop=blockwise_pipeline.loop(blockwise_pipeline.XDL_PIPELINES),
    grid=split_k.GRID,
    checks_dim=False,
    types=TypeSupport(b_differs=True, converts=True, outputs=WIDE_FLOATS),
)
rules = RuleBook(
    xdl.v3_rules(),
    shared.plain_rules(DEVICE_OP),
    shared.v3_rules(kernel),
    shared.atomic_length(kernel),
    *(swizzle.along_k_rules(copy, GRIDWISE) for copy in (a, b)),
    *(swizzle.transposed_rules(copy, xdl.readers(copy.operand), GRIDWISE) for copy in (a, b)),
    *(blockwise_pipeline.loads_to_schedule(copy, copy.load) for copy in (a, b)),
)


@rules.target("long-k1", ["AK1", "BK1", "target"], GRIDWISE)
def _(a: int, b: int, target: Target) -> Complaint:
    """Except on gfx950, AK1 and BK1 are at most 16. Otherwise CK calls the problem supported, and
    the kernel does nothing."""
    return (max(a, b) > 16 and target.matrix != "gfx950") and f"AK1={a} or BK1={b} is above 16"


FAMILY = kernel.family(
    rules,
    name="xdl-v3",
    op="gemm",
    device_op="DeviceGemm_Xdl_CShuffleV3",
    introduction=(__doc__, swizzle.__doc__),
    stock=(shared.STOCK + "gemm_universal/device_gemm_xdl_universal_*/*.hpp",),
    fixed=shared.fixed("GemmAccDataType"),
    optional=(SCHEDULER.name, VERSION.name, *shared.V3_OPTIONAL),
    compute_default="CDataType",
    is_meant_for=shared.meant_for("plain"),
    short_form=shared.SHORT_FORM,
    least_padding=shared.v3_least_padding,
    multiples=shared.v3_multiples,
)
