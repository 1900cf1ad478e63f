"""WMMA is the matrix instruction of gfx11 and gfx12. The instruction is always 16 x 16 x 16, and
its waves have 32 lanes. On gfx11 a lane holds all 16 elements of K, and on gfx12 half of them.
"""

from cktune.solver.hardware import matrix_cores
from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.matrix import waves
from cktune.solver.kernels.matrix.waves import REPEATS, MatrixTile, Side, Sides
from cktune.solver.model.parameter import Parameter
from cktune.solver.model.rules import Complaint, RuleBook, Rules, derived, rule_set
from cktune.solver.model.signature import Signature

_BLOCKWISE = "blockwise_gemm_wmma.hpp"
SIZE, WAVE = 16, 32
_GRID = ("BlockSize", "MPerBlock", "NPerBlock", "MRepeat", "NRepeat")


@derived(*_GRID)
def sides(block: int, m: int, n: int, m_repeats: int, n_repeats: int) -> Sides | None:
    m_waves, m_rest = divmod(m, m_repeats * SIZE)
    n_waves, n_rest = divmod(n, n_repeats * SIZE)
    if m_rest or n_rest or m_waves * n_waves * WAVE != block:
        return None
    return Side(m_repeats, m_waves, SIZE), Side(n_repeats, n_waves, SIZE)


def tile(
    source: str, *k1: Parameter, more_rules: Rules = (), has_float8: bool = False
) -> MatrixTile:
    """`k1` is one parameter for both A and B, or one for each. `source` checks the GPU."""
    repeats = "How often a wave repeats the instruction along M."
    return MatrixTile(
        parameters=(
            *(*waves.BLOCK, waves.STEP, *k1),
            Parameter("MPerWmma", "Rows of the instruction.", (SIZE,), cuda="instruction tile M"),
            Parameter("NPerWmma", "The instruction's columns.", (SIZE,), cuda="instruction tile N"),
            Parameter("MRepeat", repeats, REPEATS[:6], 64, "warp tile M / 16"),
            Parameter("NRepeat", "The same along N.", REPEATS[:6], 64, "warp tile N / 16"),
        ),
        k1=(k1[0].name, k1[-1].name),
        sizes=("MPerWmma", "NPerWmma"),
        repeats=("MRepeat", "NRepeat"),
        sides=sides,
        shuffle_unit="Repeat",
        rules=(*_rules(source, has_float8), *more_rules),
        introduction=__doc__,
    )


def tile_with_one_k1(source: str, gridwise: str) -> MatrixTile:
    """The tile of every WMMA op but the V3 GEMM."""
    return tile(source, waves.k1_parameter("K1", "A and B"), more_rules=_k1_rules(gridwise))


@rule_set
def _rules(rules: RuleBook, source: str, has_float8: bool) -> None:
    @rules.target("target", ["target"], source)
    def _(target: Target) -> Complaint:
        """The GPU is gfx11 or gfx12."""
        return target.matrix not in matrix_cores.WMMA_GENERATIONS and f"{target.name} has no WMMA"

    def types(signature: Signature, target: Target) -> Complaint:
        generation = "gfx12" if has_float8 and target.matrix != "gfx11" else "gfx11"
        return not matrix_cores.sizes(generation, signature.computes.a) and (
            f"cktune knows no WMMA instruction for {signature.computes}"
            + f" on {target.name}" * has_float8
        )

    types.__doc__ = (
        f"The compute type is fp16, bf16 or int8{'; on gfx12 also fp8 or bf8' * has_float8}."
    )
    rules.gap("types", ["signature", "target"], "wmma_gemm.hpp")(types)

    @rules.target("instruction", ["MPerWmma", "NPerWmma"], "wmma_gemm.hpp")
    def _(m: int, n: int) -> Complaint:
        """The instruction is 16 x 16."""
        return (m, n) != (SIZE, SIZE) and f"MPerWmma x NPerWmma is {m} x {n}, not 16 x 16"

    for axis in "MN":

        @rules.template(f"tile-{axis.lower()}", [f"{axis}PerBlock", f"{axis}Repeat"], _BLOCKWISE)
        def _(length: int, repeats: int, axis: str = axis) -> Complaint:
            """The tile's length is a multiple of 16 x the repeats. The quotient is the number of
            waves."""
            return length % (repeats * SIZE) != 0 and (
                f"{axis}PerBlock={length} is no multiple of {axis}Repeat={repeats} x 16"
            )

    @rules.template("block-size", _GRID, _BLOCKWISE)
    def _(block: int, m: int, n: int, m_repeats: int, n_repeats: int) -> Complaint:
        """BlockSize is 32 x the waves along M x the waves along N."""
        m_waves, n_waves = m // (m_repeats * SIZE), n // (n_repeats * SIZE)
        return m_waves * n_waves * WAVE != block and (
            f"BlockSize is {block}, but MRepeat={m_repeats} and NRepeat={n_repeats} make "
            f"{m_waves} x {n_waves} waves of 32"
        )


@rule_set
def _k1_rules(rules: RuleBook, gridwise: str) -> None:
    @rules.template("tile-k", ["KPerBlock", "K1"], gridwise)
    def _(k: int, k1: int) -> Complaint:
        """A step is a whole number of packs. A pack is 16 long, or 32 if K1 is 16, or K1 if that is
        longer. CK does not check this, and drops the rest of each step."""
        pack = 32 if k1 == 16 else max(k1, SIZE)
        return k % pack != 0 and f"KPerBlock={k} is no multiple of {pack}, the pack for K1={k1}"

    @rules.target("half-packs", ["K1", "target"], _BLOCKWISE)
    def _(k1: int, target: Target) -> Complaint:
        """On gfx12 each half of a wave reads half of a pack, so K1 is at most 16."""
        return (target.matrix == "gfx12" and k1 > 16) and f"K1 is {k1}, more than 16"

    @rules.advice("full-k1", ["K1", "signature"])
    def _(k1: int, signature: Signature) -> Complaint:
        """K1 is 16 bytes, the widest read of LDS."""
        return k1 * signature.size != 16 and "narrow reads"
