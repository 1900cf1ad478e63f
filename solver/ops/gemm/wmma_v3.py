"""The WMMA GEMM with CK's newer pipelines, of which it has v1 and v3, and with split-K.

On gfx12, with no padding, pipeline v1 and a K1 of 8, each wave copies an operand in whole 16 x 16
pieces, and can have the hardware transpose them. The copy's parameters then have no effect, but
cktune still checks their rules, since the same instance uses those parameters on gfx11.
"""

from math import lcm

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import split_k
from cktune.solver.kernels.matrix import blockwise_pipeline, swizzle, waves, wmma
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.blockwise_pipeline import SCHEDULER, VERSION
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.matrix.wmma import SIZE, WAVE
from cktune.solver.kernels.type_support import WIDE_FLOATS, TypeSupport
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, RuleBook, always, derived, rule_set
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import shared

DEVICE_OP = "device_gemm_wmma_cshuffle_v3.hpp"
GRIDWISE = "gridwise_gemm_wmma_cshuffle_v3_common.hpp"
THREAD_TILES = "gridwise_ab_transfer_thread_tiles.hpp"
COMMON = "device_gemm_wmma_cshuffle_v3_common.hpp"


def _waves_cover(operand: int, block: int, rows: int, k: int, signature: Signature) -> bool:
    """CK lays the waves along the rows if the operand runs along K, and otherwise along K."""
    count = block // WAVE
    first, second = (rows // SIZE, k // SIZE)[:: 1 if signature.runs_along_k(operand) else -1]
    major = min(first, count)
    if not major or first % major:
        major = 2 - first % 2
    return count % major == 0 and count >= major and second % (count // major) == 0


@rule_set
def _copy_rules(rules: RuleBook, copy: Copy) -> None:
    rules.include(
        swizzle.along_k_rules(copy, THREAD_TILES),
        swizzle.transposed_rules(copy, always((SIZE, 64 // SIZE)), THREAD_TILES),
    )

    @derived(copy.k1, VERSION.name, "signature", "target")
    def is_by_waves(k1: int, version: str, signature: Signature, target: Target) -> bool:
        return (target.matrix, signature.padding, version, k1) == ("gfx12", "", "v1", 8)

    by_waves = rules.where([is_by_waves])
    takes = ["BlockSize", copy.rows, "KPerBlock", "signature"]

    @by_waves.template(f"{copy.prefix}-waves-cover", takes, "gridwise_ab_transfer_wave_tiles.hpp")
    def _(block: int, rows: int, k: int, signature: Signature) -> Complaint:
        """Where waves copy whole pieces, the pieces divide evenly among the waves. CK does not
        check this. With any padding, threads copy instead."""
        return not _waves_cover(copy.operand, block, rows, k, signature) and (
            f"{block // WAVE} waves do not share {rows // SIZE} x {k // SIZE} pieces of "
            f"{copy.matrix} evenly"
        )

    @rules.advice("full-k1", [copy.k1, "signature"])
    def _(k1: int, signature: Signature) -> Complaint:
        """K1 is 8. For an operand that is transposed on its way to LDS, K1 may also be 4 bytes,
        which leaves each thread more rows to load at once."""
        is_short = k1 * copy.size(signature) == 4 and not signature.runs_along_k(copy.operand)
        return not (k1 == 8 or is_short) and "narrow reads"


tile = wmma.tile(
    COMMON, waves.k1_parameter("AK1", "A"), waves.k1_parameter("BK1", "B"), has_float8=True
)
a, b = (
    Copy(i, f"{x}K1", routing=swizzle.usual_route, converts_late=True) for i, x in enumerate("AB")
)
# int8 is stored singly: see the rule atomic-length.
alignment = derived("problem")(lambda p: 1 if p.signature.output == "int8" else p.alignment[2])
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=tile,
    copies=(a, b),
    shuffle=Shuffle(tile, "CShuffleBlockTransfer", alignment=alignment),
    loop=blockwise_pipeline.loop(blockwise_pipeline.WMMA_PIPELINES),
    grid=split_k.GRID,
    checks_dim=False,
    types=TypeSupport(b_differs=True, converts=True, has_pairs=True, outputs=WIDE_FLOATS),
)


@rule_set
def kernel_rules(rules: RuleBook, kernel: Kernel) -> None:
    """The rules that hold with D tensors too."""
    rules.include(*map(_copy_rules, kernel.copies))

    @rules.template("tile-k", ["KPerBlock", "AK1", "BK1"], GRIDWISE)
    def _(k: int, a: int, b: int) -> Complaint:
        """A step is a whole number of packs, each as long as the longest of 16, AK1 and BK1. CK
        does not check this, and drops the rest of each step."""
        pack = max(lcm(a, b), SIZE)
        return k % pack != 0 and f"KPerBlock={k} is no multiple of the pack, {pack}"

    @rules.target(
        "half-packs", ["AK1", "BK1", "target"], "blockwise_gemm_pipeline_wmmaops_base.hpp"
    )
    def _(a: int, b: int, target: Target) -> Complaint:
        """On gfx12 each half of a wave reads half of a pack, so AK1 and BK1 are at most 8."""
        return (target.matrix == "gfx12" and max(a, b) > 8) and f"AK1={a} or BK1={b} is above 8"

    @rules.target("same-k1", ["AK1", "BK1", "target"], THREAD_TILES)
    def _(a: int, b: int, target: Target) -> Complaint:
        """On gfx12 the halves of a wave take K1s in turn, so AK1 equals BK1. Otherwise CK compiles,
        and multiplies elements of A and B that do not belong together."""
        return (target.matrix == "gfx12" and a != b) and f"AK1={a} differs from BK1={b}"

    @rules.template("atomic-length", [kernel.shuffle.store, "signature", "target"], GRIDWISE)
    def _(vector: int, signature: Signature, target: Target) -> Complaint:
        """With stores of an even length, CK compiles the split-K kernel whatever KBatch is. That
        kernel's atomic adds end at 16 bytes, and there are none for int8. gfx11 has no such kernel
        for 16-bit types."""
        longest = {1: 1, 2: 16 if target.matrix == "gfx11" else 8, 4: 4}[signature.output_size]
        return vector > longest and (
            f"{kernel.shuffle.store} is {vector}, but for {signature.output} at most {longest}"
        )


def least_padding(values: Values, problem: Problem) -> str:
    block, k = values["BlockSize"], values["KPerBlock"]
    covered = (
        _waves_cover(i, block, values[f"{x}PerBlock"], k, problem.signature)
        for i, x in enumerate("MN")
    )
    return shared.v3_least_padding(values, problem) or ("" if all(covered) else "K")


FAMILY = kernel.family(
    RuleBook(shared.plain_rules(DEVICE_OP), shared.v3_rules(kernel), kernel_rules(kernel)),
    name="wmma-v3",
    op="gemm",
    device_op="DeviceGemm_Wmma_CShuffleV3",
    introduction=(__doc__, swizzle.__doc__),
    stock=(shared.STOCK + "gemm_universal/device_gemm_wmma_universal_*/*.hpp",),
    fixed=shared.fixed("AccDataType"),
    optional=(SCHEDULER.name, VERSION.name, *shared.V3_OPTIONAL),
    compute_default="CDataType",
    is_meant_for=shared.meant_for("plain"),
    short_form=shared.SHORT_FORM,
    least_padding=least_padding,
    multiples=shared.v3_multiples,
)
