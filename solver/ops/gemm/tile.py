"""CK Tile's universal GEMM, with the parameters of Tile Engine under their names there. CK Tile has
no device op for this GEMM, so cktune's headers hold a small one. fp8 is e4m3 as the GPU has it
(FNUZ up to gfx942, OCP later), and gives fp16.

| pipeline | |
|---|---|
| `compv3` | One tile in LDS, and the next on its way through registers. |
| `compv4` | Two tiles in LDS, used in turn. |
| `mem` | One tile in LDS, and 2 to 8 on their way: enough to make 32 KiB for each compute unit. |
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import common, split_k
from cktune.solver.kernels.ck_tile import epilogue, tile_distribution, warp_gemm
from cktune.solver.kernels.ck_tile.pipeline import stages, tile_bytes, work
from cktune.solver.kernels.ck_tile.tile_distribution import KERNEL, POLICY
from cktune.solver.kernels.common import rounded_up
from cktune.solver.kernels.matrix import waves
from cktune.solver.kernels.type_support import ONE_TYPE, type_rules
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Parameter
from cktune.solver.model.problem import Mnk
from cktune.solver.model.rules import Complaint, RuleBook, derived, evaluate, rule_set
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import shared
from cktune.solver.ops.gemm.problem import Gemm

_LENGTHS = (16, 32, 64, 96, 128, 192, 256)
_WAVES, _SIZES = (1, 2, 4, 8), (32, 16, 4, 64)


def _flag(name: str, meaning: str, cuda: str = "") -> Parameter:
    return Parameter(name, meaning, (0, 1), cuda=cuda, is_flag=True)


def _choice(name: str, meaning: str, values: str, enum: str) -> Parameter:
    return Parameter(name, meaning, tuple(values.split()), enum=enum, spell=str.capitalize)


_SCHEDULER = _choice(
    "scheduler",
    "With `interwave`, the waves of a SIMD take turns at its matrix core.",
    "intrawave interwave",
    "ck_tile::GemmPipelineScheduler",
)
PARAMETERS = (
    Parameter("tile_m", "Rows of C that a block computes.", _LENGTHS, 1024, "block tile M"),
    Parameter("tile_n", "Columns of C that a block computes.", _LENGTHS, 1024, "block tile N"),
    Parameter("tile_k", "One step along K.", (16, 32, 64, 128, 256), 1024, "block tile K"),
    Parameter("warp_m", "Waves along M.", _WAVES, 16, "warps along M"),
    Parameter("warp_n", "Waves along N.", _WAVES, 16, "warps along N"),
    Parameter("warp_k", "Waves along K: 1.", (1,), cuda="warps along K"),
    Parameter("warp_tile_m", "Rows of a warp tile.", _SIZES, cuda="instruction tile M"),
    Parameter("warp_tile_n", "Columns of a warp tile.", _SIZES, cuda="instruction tile N"),
    Parameter("warp_tile_k", "A warp tile's K.", (16, 32, 8, 64, 128), cuda="instruction tile K"),
    _choice("pipeline", "See above.", "compv3 compv4 mem", "cktune::TilePipeline"),
    replace(_SCHEDULER, affects_cost=False),
    _choice("epilogue", "See above.", "cshuffle default", "cktune::TileEpilogue"),
    _flag("pad_m", "Whether a column-major A may end in a partial tile. A row-major one may."),
    _flag("pad_n", "Whether N may end in a partial tile."),
    _flag("pad_k", "Whether K may end in a partial tile, if A is row-major or B column-major."),
    _flag("persistent", "Whether as many blocks as fit loop over the tiles.", "persistent kernel"),
    Parameter(
        "k_block_per_cu",
        "The second launch bound. More leaves each thread fewer registers.",
        (1, 2),
        cuda="minBlocksPerMultiprocessor",
    ),
    split_k.K_BATCH,
)

rules = RuleBook(
    warp_gemm.tile_rules(),
    type_rules(ONE_TYPE, KERNEL),
    shared.plain_rules(KERNEL, rows="tile_m"),
    *(tile_distribution.copy_rules(operand, warp_gemm.pack) for operand in (0, 1)),
    epilogue.epilogue_rules(),
    split_k.advice("tile_m", "tile_n"),
)


@rules.template("scheduler", ["pipeline", "scheduler"], "gemm_pipeline_ag_bg_cr_mem.hpp")
def _(pipeline: str, scheduler: str) -> Complaint:
    """Only the mem pipeline has an interwave scheduler."""
    return (scheduler == "interwave" and pipeline != "mem") and f"{pipeline} has no interwave"


@rules.target("lds-size", [tile_bytes, "pipeline", "target"], POLICY)
def _(size: int, pipeline: str, target: Target) -> Complaint:
    """The tiles of A and B fit in LDS, and with compv4 twice."""
    count = 1 + (pipeline == "compv4")
    return count * size > target.lds_bytes and (
        f"{pipeline} needs {count} x {size} bytes of LDS, and {target.name} has {target.lds_bytes}"
    )


def _must_pad(letter: str, signature: Signature) -> bool:
    """A matrix's rows beyond its end are out of the buffer's range, and need no padding."""
    along_k = [signature.runs_along_k(operand) for operand in (0, 1)]
    return {"M": not along_k[0], "N": True, "K": any(along_k)}[letter]


@derived("pipeline", "tile_k", "KBatch", "problem")
def overruns(pipeline: str, step: int, split: int, problem: Gemm) -> bool:
    """Whether compv4 goes on beyond K, and does not find zeros there in one operand and the
    problem's own numbers in the other."""
    along_k = [operand for operand in (0, 1) if problem.signature.runs_along_k(operand)]
    finds_more = len(along_k) == 2 or any(problem.strides[i] > problem.K for i in along_k)
    return pipeline == "compv4" and -(-problem.K // (split * step)) == 3 and finds_more


@rules.problem("three-steps", ["pad_k", overruns], "gemm_pipeline_ag_bg_cr_comp_v4.hpp")
def _(is_padded: int, goes_on: bool) -> Complaint:
    """Where K takes exactly three steps, compv4 runs five. Unless pad_k makes the last two zero,
    CK calls the problem supported and computes garbage."""
    return (goes_on and not is_padded) and "compv4 takes three steps along K here, and needs pad_k"


@rule_set
def _padding_rules(rules: RuleBook, letter: str) -> None:
    x = letter.lower()

    @derived(f"tile_{x}", "KBatch", "problem")
    def is_partial(tile: int, split: int, problem: Gemm) -> bool:
        unit = tile * (split if letter == "K" else 1)
        return _must_pad(letter, problem.signature) and getattr(problem, letter) % unit != 0

    @rules.problem(f"whole-tiles-{x}", [f"pad_{x}", is_partial, f"tile_{x}", "problem"], KERNEL)
    def _(is_padded: int, is_partial: bool, tile: int, problem: Gemm) -> Complaint:
        """Without padding, a length that is contiguous in some matrix is a whole number of tiles,
        and so is each share of K."""
        return (is_partial and not is_padded) and (
            f"pad_{x} is off, and {letter}={getattr(problem, letter)} is no multiple of "
            f"{'KBatch x ' * (letter == 'K')}tile_{x}={tile}"
        )

    @rules.advice("least-padding", [f"pad_{x}", is_partial, overruns])
    def _(is_padded: int, is_partial: bool, goes_on: bool) -> Complaint:
        """Only what the problem needs is padded."""
        is_needed = is_partial or (goes_on and letter == "K")
        return bool(is_padded and not is_needed) and "needless padding"


rules.include(*map(_padding_rules, "MNK"))


@rules.problem("even-shares", ["KBatch", "tile_k", "warp_tile_k", "pipeline", "problem"], KERNEL)
def _(split: int, step: int, unit: int, pipeline: str, problem: Gemm) -> Complaint:
    """Shares of K are rounded up to whole warp tiles, and the last share takes as many steps as the
    others, or with compv3 at least two. CK picks one kernel for all shares, and computes
    garbage."""
    each = rounded_up(-(-problem.K // split), unit)
    last = problem.K - each * (split - 1)
    least = min(-(-each // step), 2) if pipeline == "compv3" else -(-each // step)
    return -(-last // step) < least and (
        f"{split - 1} shares of {each} leave the last {last} of K={problem.K}, "
        f"which is fewer than {least} steps of {step}"
    )


@rules.advice("usual-block", ["warp_m", "warp_n", "target"])
def _(m: int, n: int, target: Target) -> Complaint:
    """A block has 128 or 256 threads."""
    return m * n * target.wave not in (128, 256) and "an unusual block"


@rules.advice("square-warp-tile", ["warp_tile_m", "warp_tile_n", "problem"])
def _(m: int, n: int, problem: Gemm) -> Complaint:
    """A warp tile of 4 rows or columns is for a problem with at most 8 rows or columns."""
    return (m != n and (problem.M if m < n else problem.N) > 8) and "a slow instruction"


@rules.advice("few-outputs", ["tile_m", "tile_n", "warp_m", "warp_n", "target"])
def _(m: int, n: int, m_waves: int, n_waves: int, target: Target) -> Complaint:
    """A thread's outputs take at most half of its registers."""
    outputs = m * n / (m_waves * n_waves * target.wave)
    return 2 * outputs > target.chip.thread_registers and "it would spill"


def _multiples(instance: Instance) -> Iterator[tuple[str, int]]:
    params, signature = instance.params, instance.signature
    for letter, tile in zip("MNK", instance.tile, strict=True):
        if _must_pad(letter, signature) and not params[f"pad_{letter.lower()}"]:
            yield letter, tile * (instance.split if letter == "K" else 1)
    # An instance names no target, and waves of 32 never have the shorter vectors.
    threads = params["warp_m"] * params["warp_n"] * 32
    for operand, length in enumerate(instance.tile[:2]):
        run = instance.tile.k if signature.runs_along_k(operand) else length
        longest = tile_distribution.vector(length * instance.tile.k // threads, run, signature.size)
        yield signature.contiguous_name(operand), longest
    yield "N", evaluate(epilogue.vector, params)


FAMILY = Family(
    name="tile",
    op="gemm",
    device_op="TileGemm",
    namespace="cktune",
    introduction=common.paragraphs(
        __doc__, warp_gemm.__doc__, tile_distribution.__doc__, epilogue.__doc__, split_k.__doc__
    ),
    header="ck/tensor_operation/gpu/device/device_base.hpp",
    library="ck_tile",
    definition=("tile_gemm.hpp",),
    harness_arguments=lambda values: (
        ("false", "true") if values["KBatch"] > 1 else ("true", "false")
    ),
    truncates=True,
    bears_inlining=False,  # with those options, clang 21 takes over ten minutes instead of 20 s
    stock=(),
    fixed=("ALayout", "BLayout", "CLayout", "ADataType"),
    parameters=PARAMETERS,
    tile=("tile_m", "tile_n", "warp_m", "warp_n", "warp_k", "warp_tile_m", "warp_tile_n"),
    mode=("tile_k", "warp_tile_k", "pipeline", "scheduler", "KBatch"),
    parts=(("epilogue", "pad_m", "pad_n", "pad_k"), ("persistent",), ("k_block_per_cu",)),
    summary=(*(each.name for each in PARAMETERS[:12] if each.name != "warp_k"), "KBatch"),
    rules=tuple(rules),
    is_meant_for=shared.meant_for("plain"),
    short_form=replace(shared.SHORT_FORM, padding=""),
    signature=lambda problem: replace(problem.signature, padding=""),
    tile_lengths=lambda values: Mnk(values["tile_m"], values["tile_n"], values["tile_k"]),
    stages=partial(evaluate, stages),
    work=work,
    thread_at=partial(waves.thread_at, warp_gemm.sides),
    multiples=_multiples,
)
