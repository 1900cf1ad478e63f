"""XDL is CK's name for the matrix instructions of the Instinct GPUs (MFMA), whose waves have 64
lanes. On gfx11 and gfx12 the same ops run on the 16 x 16 WMMA instruction, with waves of 32.

So that one instance can serve both, CK ignores NXdlPerWave. CK takes the waves along M from
MXdlPerWave, lays the block's other waves along N, and works out the repeats along N itself.
"""

from collections.abc import Callable
from dataclasses import replace
from math import lcm
from typing import NamedTuple

from cktune.solver.hardware import matrix_cores
from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.matrix import waves
from cktune.solver.kernels.matrix.waves import REPEATS, MatrixTile, Side, Sides
from cktune.solver.model.element_types import FLOAT8
from cktune.solver.model.parameter import Lengths, Parameter
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature

_BASE, _XDLOPS = "device_base.hpp", "xdlops_gemm.hpp"
GRID = ("BlockSize", "MPerBlock", "NPerBlock", "MPerXDL", "NPerXDL", "MXdlPerWave")
_LONGEST_PACK = 32
_wave = derived("target")(lambda target: target.wave)


@derived(*GRID, _wave)
def sides(
    block: int, m: int, n: int, rows: int, columns: int, repeats: int, wave: int
) -> Sides | None:
    m_waves, rest = divmod(m, repeats * rows)
    if rest or not m_waves or block % (wave * m_waves):
        return None
    n_waves = block // (wave * m_waves)
    n_repeats, rest = divmod(n, n_waves * columns)
    return None if rest else (Side(repeats, m_waves, rows), Side(n_repeats, n_waves, columns))


@derived("signature", "target")
def _sizes(signature: Signature, target: Target) -> tuple[tuple[int, int], ...] | None:
    return matrix_cores.sizes(target.matrix, signature.computes.a) or None


@derived("NPerXDL", _sizes)
def _columns(n: int, sizes: tuple[tuple[int, int], ...]) -> int | None:
    return n if any(n == size[1] for size in sizes) else None


class Packing(NamedTuple):
    """How the lanes of a wave share out a step along K."""

    groups: int
    per_lane: int  # what one instruction takes from a lane
    pack: int  # what a lane reads at a time


def packing(is_double_rate: Callable[[str, int, int], bool] = lambda *_: False) -> Derived:
    """gfx950 has instructions that take more of K. CK uses them where AK1 or BK1 is long enough,
    and in some ops wherever `is_double_rate(type, KPerBlock, NPerXDL)`."""

    @derived("KPerBlock", "AK1", "BK1", _columns, "signature", "target")
    def found(k: int, a: int, b: int, n: int, signature: Signature, target: Target) -> Packing:
        dtype = signature.computes.a
        offered = _LONGEST_PACK if is_double_rate(dtype, k, n) else lcm(a, b)
        groups, per_lane = matrix_cores.instruction(target.matrix, dtype, n, offered)
        return Packing(groups, per_lane, max(lcm(a, b), per_lane))

    return found


@rule_set
def _rules(book: RuleBook, packs: Derived) -> None:
    book.include(waves.has_matrix_cores("device_prop.hpp"))
    rules = book.where(["target"], lambda target: target.matrix)

    @rules.gap("types", ["signature", "target"], "device_prop.hpp")
    def _(signature: Signature, target: Target) -> Complaint:
        """The compute type is fp16, bf16 or int8; with MFMA also fp32; and from gfx942 and
        gfx12 on, fp8 or bf8."""
        return not matrix_cores.sizes(target.matrix, signature.computes.a) and (
            f"cktune knows no matrix instruction of {target.name} for {signature.computes}"
        )

    @rules.target("instruction", ["MPerXDL", "NPerXDL", _sizes], _XDLOPS)
    def _(m: int, n: int, sizes: tuple[tuple[int, int], ...]) -> Complaint:
        """The instruction is 16 x 16. With MFMA the instruction may also be 32 x 32, and for fp16
        and fp32 4 x 64."""
        return (m, n) not in sizes and (
            f"MPerXDL x NPerXDL is {m} x {n}, but for this GPU and type it is "
            + " or ".join(f"{m} x {n}" for m, n in sizes)
        )

    @rules.template("tile-m", ["MPerBlock", "MXdlPerWave", "MPerXDL"], _BASE)
    def _(m: int, repeats: int, size: int) -> Complaint:
        """MPerBlock is a multiple of MXdlPerWave x MPerXDL. The quotient is the number of waves
        along M."""
        return m % (repeats * size) != 0 and (
            f"MPerBlock={m} is no multiple of MXdlPerWave={repeats} x MPerXDL={size}"
        )

    @rules.template("tile-n", [*GRID, _wave], _BASE)
    def _(
        block: int, m: int, n: int, rows: int, columns: int, repeats: int, wave: int
    ) -> Complaint:
        """The waves along M divide the block's waves, and the quotient x NPerXDL divides NPerBlock.
        Otherwise CK refuses every problem, or runs a kernel that does nothing."""
        if m % (repeats * rows) or block % wave:
            return False
        m_waves = m // (repeats * rows)
        n_waves, rest = divmod(block // wave, m_waves)
        if rest:
            return f"{m_waves} waves along M do not divide the block's {block // wave}"
        return n % (n_waves * columns) != 0 and (
            f"NPerBlock={n} is no multiple of {n_waves} waves along N x NPerXDL={columns}"
        )

    @rules.template("tile-n", ["NPerBlock", "NPerXDL"], _BASE)
    def _(n: int, size: int) -> Complaint:
        return n % size != 0 and f"NPerBlock={n} is no multiple of NPerXDL={size}"

    @rules.template("tile-k", ("KPerBlock", "AK1", "BK1", packs), "blockwise_gemm_xdlops.hpp")
    def _(k: int, a: int, b: int, lanes: Packing) -> Complaint:
        """The lanes of a wave share out a step in groups: 64 / NPerXDL groups with MFMA, 2 on gfx12
        and 1 on gfx11. Each group takes its share in packs as long as the longest of AK1, BK1 and
        what the instruction takes from one lane. KPerBlock is a multiple of the groups x the
        pack."""
        groups, per_lane, pack = lanes
        return k % (groups * pack) != 0 and (
            f"KPerBlock={k} is no multiple of {groups} groups of lanes x packs of {pack} "
            f"(AK1={a}, BK1={b}, and the instruction takes {per_lane})"
        )

    @rules.advice("true-repeats", ["NXdlPerWave", sides])
    def _(repeats: int, both: Sides) -> Complaint:
        """NXdlPerWave is what CK works out, since every other value gives the same kernel."""
        return repeats != both[1].repeats and "a misleading NXdlPerWave"

    for operand, name in enumerate(("AK1", "BK1")):

        @rules.advice("full-k1", [name, "signature"])
        def _(k1: int, signature: Signature, operand: int = operand) -> Complaint:
            """K1 is 16 bytes, the widest read of LDS, in the input's type or the compute type. For
            an operand that is transposed on its way to LDS, K1 may also be 4 bytes, which leaves
            each thread more rows to load at once."""
            widths = (16,) if signature.runs_along_k(operand) else (4, 16)
            sizes = signature.sizes[operand], signature.computes.sizes[operand]
            return all(k1 * size not in widths for size in sizes) and "narrow reads"


_REPEATS = "How often a wave repeats the instruction along M."
TILE = MatrixTile(
    parameters=(
        *(*waves.BLOCK, waves.STEP, waves.k1_parameter("AK1", "A"), waves.k1_parameter("BK1", "B")),
        Parameter("MPerXDL", "Rows of the instruction.", (32, 16), 4, "instruction tile M"),
        Parameter("NPerXDL", "Columns of the instruction.", (32, 16), 64, "instruction tile N"),
        Parameter("MXdlPerWave", _REPEATS, REPEATS[:6], 64, "warp tile M / instruction tile M"),
        Parameter("NXdlPerWave", "The same along N.", REPEATS, 64, "the same along N"),
    ),
    k1=("AK1", "BK1"),
    sizes=("MPerXDL", "NPerXDL"),
    repeats=("MXdlPerWave", "NXdlPerWave"),
    sides=sides,
    shuffle_unit="XdlPerWave",
    rules=_rules(packing()),
    introduction=__doc__,
    ignored=("NXdlPerWave",),
)
V3_PACKING = packing(lambda dtype, k, n: dtype in FLOAT8 and (k >= 128 or n != 16))
V3_TILE = replace(TILE, rules=_rules(V3_PACKING))


def long_tile(packs: Derived) -> MatrixTile:
    """For the ops of language models, whose few rows gain from steps of up to 512 bytes."""
    step = replace(waves.STEP, usual=(*waves.STEP.usual, 512))
    parameters = tuple(step if p is waves.STEP else p for p in TILE.parameters)
    return replace(TILE, parameters=parameters, rules=_rules(packs), longest_step=512)


@rule_set
def v3_rules(book: RuleBook) -> None:
    """CK compiles the V3 ops for MFMA too, even where the GPU has WMMA."""
    rules = book.where(["target"], lambda target: target.matrix in matrix_cores.WMMA_GENERATIONS)
    source = "blockwise_gemm_pipeline_xdlops_base.hpp"

    @rules.target("host-step", ["KPerBlock", "AK1", "BK1", "signature"], source)
    def _(k: int, a: int, b: int, signature: Signature) -> Complaint:
        """CK compiles the host code as for gfx908, whatever the GPU. So a step holds a pack for
        each of gfx908's 4 groups of lanes."""
        dtype = signature.computes.a
        host = "gfx942" if dtype in FLOAT8 else "gfx908"
        groups, per_lane = matrix_cores.instruction(host, dtype, 16, 0)
        pack = max(lcm(a, b), per_lane)
        return k < groups * pack and f"KPerBlock={k} is less than {groups} packs of {pack}"

    @rules.target("waves-of-64", ["BlockSize", "NPerBlock", sides], source)
    def _(block: int, n: int, both: Sides) -> Complaint:
        """CK also compiles the tile for waves of 64, and where such waves do not fit, with one
        repeat along N. The number of waves in that variant divides BlockSize."""
        count = both[0].waves * waves_along_n(block, n, both, 64)
        return block % count != 0 and (
            f"for waves of 64 CK splits the tile among {count}, which do not divide "
            f"BlockSize={block}"
        )


def waves_along_n(block: int, n: int, both: Sides, wave: int) -> int:
    """The waves along N in CK's variant for another size of wave. 0 if there is no variant."""
    count, size = block // wave // both[0].waves, both[1].size
    if count and n % (count * size) == 0:
        return count
    return n // size if wave == 64 else 0


def readers(operand: int) -> Derived:
    """For `swizzle.transposed_rules`. CK compiles the layout of LDS for waves of 64, and for waves
    of 32 where they fit."""

    @derived("BlockSize", "NPerBlock", sides, "target")
    def lanes(block: int, n: int, both: Sides, target: Target) -> Lengths:
        others = (waves_along_n(block, n, both, wave) for wave in {32, 64} - {target.wave})
        widths = [target.wave, *(block // (both[0].waves * count) for count in others if count)]
        size = both[operand].size
        return size, *(wave // size for wave in widths)

    return lanes
