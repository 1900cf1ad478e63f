"""What the fused kernel needs, beyond the rules of the parts that it shares with a plain GEMM."""

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import common
from cktune.solver.kernels.common import TWO_GIB, rounded_up, widest
from cktune.solver.kernels.matrix.block_transfer import copy_rules
from cktune.solver.kernels.matrix.gridwise_pipeline import SCHEDULER
from cktune.solver.kernels.matrix.waves import Sides
from cktune.solver.model.rules import Complaint, RuleBook, rule_set
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm_gemm import kernel
from cktune.solver.ops.gemm_gemm.kernel import (
    COLUMNS,
    D0_LOAD,
    DEVICE_OP,
    GRIDWISE,
    K1,
    N1,
    PREFETCH,
    ROWS,
    M,
    N,
    b1,
)
from cktune.solver.ops.gemm_gemm.problem import GemmGemm
from cktune.solver.ops.gemm_gemm.signature import B1, D0

# The shared rules that those here take the place of.
REPLACED = (
    *("target", "types", "tile-m", "tile-n", "c-types"),
    *("true-repeats", "wave-shape", "thread-load"),
)


@rule_set
def own_rules(rules: RuleBook) -> None:
    @rules.target("target", ["target"], "device_prop.hpp")
    def _(target: Target) -> Complaint:
        """The GPU has matrix cores. CK has no DL kernel that fuses two GEMMs."""
        return not target.matrix and f"{target.name} has no matrix cores, which this op needs"

    @rules.template("fp16-only", ["signature"], "binary_element_wise_operation.hpp")
    def _(signature: Signature) -> Complaint:
        """The type is fp16, the only one that CK ships this op for. CK has no AddRelu of a bf16 to
        an fp32 sum."""
        return signature.dtype != "fp16" and f"the type is {signature.dtype}, not fp16"

    rules.include(_tile_rules(), _loop_rules(), _b1_rules(), _d0_rules())

    @rules.problem("whole-tiles-o", [N1, "signature", "problem"], GRIDWISE)
    def _(tile: int, signature: Signature, problem: GemmGemm) -> Complaint:
        """Without PadGemm1N, O is a whole number of tiles."""
        return ("O" not in signature.padding and problem.O % tile != 0) and (
            f"O is not padded, and O={problem.O} is no multiple of {N1}={tile}"
        )

    def fits(tile_m: int, problem: GemmGemm) -> Complaint:
        """Byte offsets are 32 bits, and the top bit marks a store to drop. So each matrix, and E1
        with its padded rows, is at most 2 GiB. CK also cuts a matrix's offset in its batch to 32
        bits, so that offset is under 2^31 elements. CK checks neither."""
        sizes = {tensor.name.upper(): tensor.bytes // problem.batch for tensor in problem.tensors}
        padded = sizes["E1"] // problem.M * rounded_up(problem.M, tile_m)
        size, name = max((size, name) for name, size in (sizes | {"E1": padded}).items())
        if size > TWO_GIB:
            return f"one {name} is {size:,} bytes, more than 2 GiB"
        last = (problem.batch - 1) * max(sizes.values()) // problem.signature.size
        return last >= 2**31 and f"the last matrix is at element {last:,}, not under 2^31"

    rules.include(common.offsets_fit(fits, DEVICE_OP, M))


@rule_set
def _tile_rules(rules: RuleBook) -> None:
    @rules.template("square-instruction", [ROWS, COLUMNS], GRIDWISE)
    def _(m: int, n: int) -> Complaint:
        """The instruction is square. The first GEMM exchanges the instruction's operands, so that
        a lane's results are a row of the second GEMM's A."""
        return m != n and f"{ROWS} x {COLUMNS} is {m} x {n}, which is not square"

    @rules.template("waves-along-m", ["BlockSize", M, ROWS, "target"], DEVICE_OP)
    def _(block: int, m: int, size: int, target: Target) -> Complaint:
        """Gemm0MPerBlock is a multiple of the block's waves x Gemm0MPerXdl."""
        count, rest = divmod(block, target.wave)
        return (not rest and m % (count * size) != 0) and (
            f"{M}={m} is no multiple of {count} waves x {ROWS}={size}"
        )

    for gemm, tile, repeats in ((0, N, kernel.N_REPEATS), (1, N1, kernel.N1_REPEATS)):

        @rules.template(f"gemm{gemm}-one-wave-wide", [tile, repeats, COLUMNS], GRIDWISE)
        def _(n: int, count: int, size: int, names: tuple[str, str] = (tile, repeats)) -> Complaint:
            """One wave covers all the columns of the GEMM's tile: NPerBlock is NXdlPerWave x
            Gemm0NPerXdl. CK calls other splits supported."""
            return n != count * size and (
                f"{names[0]}={n} is not {names[1]}={count} x {COLUMNS}={size}"
            )

        @rules.template(f"gemm{gemm}-one-wave-wide", [tile, COLUMNS], GRIDWISE)
        def _(n: int, size: int, name: str = tile) -> Complaint:
            return n % size != 0 and f"{name}={n} is no multiple of {COLUMNS}={size}"

    @rules.template("gemm1-accumulators", ["BlockSize", M, N1], GRIDWISE)
    def _(block: int, m: int, n: int) -> Complaint:
        """A thread also has at most 256 outputs of the second GEMM."""
        return m * n > 256 * block and (
            f"{M}={m} x {N1}={n} / BlockSize={block} is {m * n / block:g} outputs for each "
            "thread, more than 256"
        )

    @rules.advice("thread-load", ["BlockSize", M, N, N1, "target"])
    def _(block: int, m: int, n: int, o: int, target: Target) -> Complaint:
        """The accumulators of both GEMMs take at most half of a thread's registers."""
        return 2 * m * (n + o) > target.chip.thread_registers * block and "too many outputs"

    @rules.advice("snug-o", [N1, "problem"])
    def _(tile: int, problem: GemmGemm) -> Complaint:
        """Beyond 32, the tile of E1 is under twice as wide as O."""
        return tile > 32 and tile >= 2 * problem.O and "mostly padding"

    @rules.advice("true-repeats", [kernel.M_REPEATS, kernel.first_tile.sides])
    def _(repeats: int, sides: Sides) -> Complaint:
        """Gemm0MXdlPerWave is what CK works out, since every other value gives the same kernel."""
        return repeats != sides[0].repeats and f"a misleading {kernel.M_REPEATS}"


@rule_set
def _loop_rules(rules: RuleBook) -> None:
    @rules.template("default-scheduler", [SCHEDULER.name], GRIDWISE)
    def _(scheduler: str) -> Complaint:
        """The op has only the Default scheduler."""
        return scheduler != "Default" and f"{SCHEDULER.name} is {scheduler}, not Default"

    @rules.template("gemm1-steps", [N, K1], GRIDWISE)
    def _(n: int, step: int) -> Complaint:
        """A pass along N is a whole number of the second GEMM's steps."""
        return n % step != 0 and f"{K1}={step} does not divide {N}={n}"

    @rules.template("gemm1-tile-k", [K1, COLUMNS, kernel.lane_run, "target"], GRIDWISE)
    def _(step: int, size: int, run: int, target: Target) -> Complaint:
        """A step of the second GEMM takes whole runs of the first GEMM's result from every lane of
        a row. So the step is a multiple of 16, or of 8 with the 32 x 32 instruction."""
        unit = max(target.wave // size, 1) * run
        return step % unit != 0 and f"{K1}={step} is no multiple of {unit}"

    two_stages = rules.where([PREFETCH], lambda stages: stages == 2)

    @two_stages.template("gemm1-even-steps", [N, K1], GRIDWISE)
    def _(n: int, step: int) -> Complaint:
        """With two prefetch stages, CK also asks for an even number of the second GEMM's steps in
        a pass."""
        return n // step % 2 == 1 and f"{N}={n} is an odd number of steps of {K1}={step}"

    @two_stages.problem("one-pass", [N, "problem"], GRIDWISE)
    def _(n: int, problem: GemmGemm) -> Complaint:
        """With two prefetch stages, one pass covers N. That loop ends a step short of K, and CK
        goes back by all of K for the next pass. CK does not check this, and computes garbage."""
        return n < problem.N and f"with two prefetch stages, N={problem.N} must be at most {N}={n}"

    @rules.advice("one-stage", [PREFETCH])
    def _(stages: int) -> Complaint:
        """The loop has one prefetch stage, which serves every N."""
        return stages > 1 and "a single pass"

    @rules.advice("gemm1-step-length", [K1, N1, "BlockSize"])
    def _(step: int, o: int, block: int) -> Complaint:
        """A step of the second GEMM is 16 to 128 long, and takes at most 32 registers of a thread
        on its way to LDS."""
        return not (16 <= step <= 128 and step * o <= 64 * block) and "too short or too long a step"


@rule_set
def _b1_rules(rules: RuleBook) -> None:
    # A store divides B1K1, which is a short power of two, so no store has a wrong length.
    copying = copy_rules(b1, DEVICE_OP, checks_dim=False)
    rules.include(rule for rule in copying if rule.name != "b1-store-length")

    @rules.template("b1-k1", [b1.k1, kernel.second_pack], "blockwise_gemm_xdlops.hpp")
    def _(k1: int, pack: int) -> Complaint:
        """B1K1 divides what a lane gives to an instruction of the second GEMM: 4 elements with
        MFMA, 8 on gfx12 and 16 on gfx11. With a longer B1K1, a lane reads nothing of B1."""
        return pack % k1 != 0 and f"{b1.k1}={k1} does not divide a lane's {pack} elements"

    @rules.target("b1-lds-size", [b1.lds_elements(b1, b1), "signature", "target"], GRIDWISE)
    def _(elements: int, signature: Signature, target: Target) -> Complaint:
        """A step's tile of B1 fits in LDS, where the tile takes the place of A0 and B0."""
        size = elements * signature.size
        return size > target.lds_bytes and (
            f"a step of B1 takes {size} bytes of LDS, but {target.name} has {target.lds_bytes}"
        )

    @rules.advice("b1-full-k1", [b1.k1, kernel.lane_run, "signature"])
    def _(k1: int, run: int, signature: Signature) -> Complaint:
        """B1K1 is 4 with MFMA and 8 with WMMA. For a row-major B1, which is transposed on its way
        to LDS, B1K1 may also be 2."""
        return k1 != run and (k1 != 2 or signature.runs_along_k(B1)) and "narrow reads"

    @rules.advice("b1-lds-padding", [b1.extra, "signature"])
    def _(extra: int, signature: Signature) -> Complaint:
        """Only a column-major B1 has a row of padding in LDS, as in most of CK's instances."""
        return extra != signature.runs_along_k(B1) and "bank conflicts, or wasted LDS"


@rule_set
def _d0_rules(rules: RuleBook) -> None:
    @rules.template("d0-load-divides", [D0_LOAD.name, kernel.lane_run], GRIDWISE)
    def _(vector: int, run: int) -> Complaint:
        """A lane loads D0 straight to its results, which lie in runs of 4 along N with MFMA and of
        8 with WMMA. A run is a whole number of loads."""
        return run % vector != 0 and f"{D0_LOAD.name}={vector} does not divide a lane's {run}"

    run = common.contiguous_run(D0)
    rules.include(common.aligned("d0-load-aligned", D0_LOAD.name, run, DEVICE_OP))

    @rules.advice(
        "d0-wide-loads", [D0_LOAD.name, kernel.lane_run, common.alignment(D0), "signature"]
    )
    def _(vector: int, run: int, alignment: int, signature: Signature) -> Complaint:
        """Loads of D0 are as wide as a lane's run and the problem allow."""
        return vector != widest(signature.size, run, alignment) and "narrow loads"
