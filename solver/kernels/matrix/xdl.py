"""XDL is CK's name for the matrix instructions of the Instinct GPUs (MFMA), whose waves have 64
lanes. On gfx11 and gfx12 the same ops run on the 16 x 16 WMMA instruction, with waves of 32.

So that one instance can serve both, CK ignores NXdlPerWave. It takes the waves along M from
MXdlPerWave, lays the block's other waves along N, and works out the repeats along N itself.
"""

from math import lcm

from cktune.solver.hardware import matrix_cores
from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.matrix import waves
from cktune.solver.kernels.matrix.waves import REPEATS, MatrixTile, Side, add_target_rule
from cktune.solver.model.parameter import Parameter
from cktune.solver.model.rules import Complaint, Kind, RuleBook, derived
from cktune.solver.model.signature import Signature

_BASE, _XDLOPS = "device_base.hpp", "xdlops_gemm.hpp"
GRID = ("BlockSize", "MPerBlock", "NPerBlock", "MPerXDL", "NPerXDL", "MXdlPerWave")


def split(
    block: int, m: int, n: int, m_size: int, n_size: int, m_repeats: int, wave: int
) -> tuple[Side, Side] | None:
    m_waves, rest = divmod(m, m_repeats * m_size)
    if rest or not m_waves or block % (wave * m_waves):
        return None
    n_waves = block // (wave * m_waves)
    n_repeats, rest = divmod(n, n_waves * n_size)
    return None if rest else (Side(m_repeats, m_waves, m_size), Side(n_repeats, n_waves, n_size))


@derived("target")
def _wave(target: Target) -> int:
    return target.wave


sides = derived(*GRID, _wave)(split)

TILE = MatrixTile(
    parameters=(
        *waves.BLOCK,
        waves.STEP,
        waves.k1_parameter("AK1", "A"),
        waves.k1_parameter("BK1", "B"),
        Parameter("MPerXDL", "Rows of the instruction.", (32, 16), 4, "instruction tile M"),
        Parameter("NPerXDL", "Columns of the instruction.", (32, 16), 64, "instruction tile N"),
        Parameter(
            "MXdlPerWave",
            "How often a wave repeats the instruction along M.",
            REPEATS[:6],
            64,
            "warp tile M / instruction tile M",
        ),
        Parameter(
            "NXdlPerWave",
            "The same along N.",
            REPEATS,
            64,
            "warp tile N / instruction tile N",
        ),
    ),
    k1=("AK1", "BK1"),
    sizes=("MPerXDL", "NPerXDL"),
    repeats=("MXdlPerWave", "NXdlPerWave"),
    sides=sides,
    shuffle_unit="XdlPerWave",
    ignored=("NXdlPerWave",),
)


def add_rules(rules: RuleBook) -> None:
    add_target_rule(rules, "device_prop.hpp")
    rules = rules.where(["target"], lambda target: target.matrix)

    @rules.add(Kind.TEMPLATE, "types", ["signature", "target"], "device_prop.hpp")
    def _(signature: Signature, target: Target) -> Complaint:
        """The type is fp16, bf16 or int8, or with MFMA also fp32."""
        return not matrix_cores.sizes(target.matrix, signature.dtype) and (
            f"cktune knows no matrix instruction of {target.name} for {signature.dtype}"
        )

    @derived("signature", "target")
    def known(signature: Signature, target: Target) -> tuple[tuple[int, int], ...] | None:
        return matrix_cores.sizes(target.matrix, signature.dtype) or None

    @rules.add(Kind.TARGET, "instruction", ["MPerXDL", "NPerXDL", known], _XDLOPS)
    def _(m: int, n: int, sizes: tuple[tuple[int, int], ...]) -> Complaint:
        """The instruction is 16 x 16. With MFMA it may be 32 x 32, and for fp16 and fp32 4 x 64."""
        return (m, n) not in sizes and (
            f"MPerXDL x NPerXDL is {m} x {n}, but for this GPU and type it is "
            + " or ".join(f"{m} x {n}" for m, n in sizes)
        )

    @rules.add(Kind.TEMPLATE, "tile-m", ["MPerBlock", "MXdlPerWave", "MPerXDL"], _BASE)
    def _(m: int, repeats: int, size: int) -> Complaint:
        """MPerBlock is a multiple of MXdlPerWave x MPerXDL. The quotient is the waves along M."""
        return m % (repeats * size) != 0 and (
            f"MPerBlock={m} is no multiple of MXdlPerWave={repeats} x MPerXDL={size}"
        )

    @rules.add(Kind.TEMPLATE, "tile-n", [*GRID, _wave], _BASE)
    def _(
        block: int, m: int, n: int, m_size: int, n_size: int, repeats: int, wave: int
    ) -> Complaint:
        """The waves along M divide the block's waves, and the rest, times NPerXDL, divide
        NPerBlock. Otherwise CK refuses every problem, or runs a kernel that does nothing."""
        if m % (repeats * m_size) or block % wave:
            return False
        m_waves = m // (repeats * m_size)
        n_waves, rest = divmod(block // wave, m_waves)
        if rest:
            return f"{m_waves} waves along M do not divide the block's {block // wave}"
        return n % (n_waves * n_size) != 0 and (
            f"NPerBlock={n} is no multiple of {n_waves} waves along N x NPerXDL={n_size}"
        )

    @rules.add(Kind.TEMPLATE, "tile-n", ["NPerBlock", "NPerXDL"], _BASE)
    def _(n: int, size: int) -> Complaint:
        return n % size != 0 and f"NPerBlock={n} is no multiple of NPerXDL={size}"

    @derived("NPerXDL", known)
    def columns(n: int, sizes: tuple[tuple[int, int], ...]) -> int | None:
        return n if any(n == size[1] for size in sizes) else None

    takes = ("KPerBlock", "AK1", "BK1", columns, "signature", "target")

    @rules.add(Kind.TEMPLATE, "tile-k", takes, "blockwise_gemm_xdlops.hpp")
    def _(k: int, a: int, b: int, n: int, signature: Signature, target: Target) -> Complaint:
        """The lanes of a wave share out a step in groups: 64 / NPerXDL of them with MFMA, 2 on
        gfx12 and 1 on gfx11. Each group takes its share in packs as long as the longest of AK1,
        BK1 and what the instruction takes from one lane. KPerBlock is a whole number of those."""
        groups, per_lane = matrix_cores.instruction(target.matrix, signature.dtype, n, lcm(a, b))
        pack = max(lcm(a, b), per_lane)
        return k % (groups * pack) != 0 and (
            f"KPerBlock={k} is no multiple of {groups} groups of lanes x packs of {pack} "
            f"(AK1={a}, BK1={b}, and the instruction takes {per_lane})"
        )

    @rules.add(Kind.ADVICE, "true-repeats", ["NXdlPerWave", sides])
    def _(repeats: int, both: tuple[Side, Side]) -> Complaint:
        """NXdlPerWave is what CK works out, since every other value gives the same kernel."""
        return repeats != both[1].repeats and "a misleading NXdlPerWave"

    for operand in (0, 1):
        add_k1_advice(rules, operand)


def add_k1_advice(rules: RuleBook, operand: int) -> None:
    @rules.add(Kind.ADVICE, "full-k1", ["AB"[operand] + "K1", "signature"])
    def _(k1: int, signature: Signature) -> Complaint:
        """K1 is 16 bytes, the widest read of LDS. For an operand that is transposed on its way
        there it may also be 4, which leaves each thread more rows to load at once."""
        widths = (16,) if signature.runs_along_k(operand) else (4, 16)
        return k1 * signature.size not in widths and "narrow reads"


def add_exchange_rule(exchanging: RuleBook, source: str) -> None:
    @exchanging.add(Kind.TEMPLATE, "exchanged-instruction", ["MPerXDL", "NPerXDL"], source)
    def _(m: int, n: int) -> Complaint:
        """With A and B exchanged, the instruction is square."""
        return m != n and f"there is no {n} x {m} instruction"


def add_v3_rules(rules: RuleBook) -> None:
    """The newer pipelines are compiled for MFMA too, even where the GPU has WMMA."""
    rules = rules.where(["target"], lambda target: target.matrix in matrix_cores.WMMA_GENERATIONS)
    source = "blockwise_gemm_pipeline_xdlops_base.hpp"

    @rules.add(Kind.TARGET, "host-step", ["KPerBlock", "AK1", "BK1", "signature"], source)
    def _(k: int, a: int, b: int, signature: Signature) -> Complaint:
        """The host's side is compiled as for gfx908, whatever the GPU. So a step holds a pack for
        each of its 4 groups of lanes."""
        groups, per_lane = matrix_cores.instruction("gfx908", signature.dtype, 16, 0)
        pack = max(lcm(a, b), per_lane)
        return k < groups * pack and f"KPerBlock={k} is less than {groups} packs of {pack}"

    @rules.add(Kind.TARGET, "waves-of-64", ["BlockSize", "NPerBlock", sides], source)
    def _(block: int, n: int, both: tuple[Side, Side]) -> Complaint:
        """CK also compiles the tile for waves of 64, and where they do not fit, with one repeat
        along N. The waves that this makes divide BlockSize."""
        waves = both[0].waves * waves_along_n(block, n, both, 64)
        return block % waves != 0 and (
            f"for waves of 64 CK splits the tile among {waves}, which do not divide "
            f"BlockSize={block}"
        )


def waves_along_n(block: int, n: int, both: tuple[Side, Side], wave: int) -> int:
    """In CK's variant for another size of wave. 0 if it has none."""
    count, size = block // wave // both[0].waves, both[1].size
    if count and n % (count * size) == 0:
        return count
    return n // size if wave == 64 else 0
