"""The XDL backward-weight convolution, for the GPUs with MFMA and for gfx12. The op always adds to
the weights' gradient atomically, even where K is not split.

Compared with other kernels, the copies have one more dimension in front. The LDS padding is 4
elements after every 128 bytes.
"""

from dataclasses import replace
from math import prod

from cktune.solver.kernels import split_k
from cktune.solver.kernels.matrix import gridwise_pipeline, waves, xdl
from cktune.solver.kernels.matrix.block_transfer import ROWS, Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import NARROW, TYPE, Shuffle
from cktune.solver.kernels.type_support import TypeSupport
from cktune.solver.model.aliases import Alias, constant, renamed, same_as, with_aliases
from cktune.solver.model.parameter import Lengths
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived, rule_set
from cktune.solver.ops.conv.shared import backward, backward_transposes, channels_first
from cktune.solver.ops.conv.shared.backward_transposes import Cap
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_bwd_weight_xdl_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_xdlops_bwd_weight.hpp"
_BANKS, _PADDING = 128, 4  # bytes, and elements


def _lds_elements(copy: Copy, _: Copy) -> Derived:
    @derived(copy.tile, copy.extra, "signature")
    def elements(tile: Lengths, is_padded: int, signature: ConvSignature) -> int:
        gaps = prod(tile) * signature.size // _BANKS - 1
        return prod(tile) + is_padded * (gaps * _PADDING + -gaps * _PADDING % tile[2])

    return elements


@rule_set
def _padding_rules(rules: RuleBook, copy: Copy) -> None:
    x, padded = copy.prefix, rules.where([copy.extra])

    @padded.template(f"{x}-padded-rows", [copy.rows, copy.k1, "signature"], GRIDWISE)
    def _(rows: int, k1: int, signature: ConvSignature) -> Complaint:
        """With padding, the tile's rows come in whole runs of 128 bytes."""
        together = _BANKS // signature.size // k1
        return (not together or rows % together != 0) and (
            f"{copy.rows}={rows} rows of K1={k1} {signature.dtype} are no multiple of 128 bytes"
        )

    @padded.template(f"{x}-padded-slice", [copy.slice, copy.k1, "signature"], GRIDWISE)
    def _(piece: Lengths, k1: int, signature: ConvSignature) -> Complaint:
        """With padding, a thread's rows lie within one run of 128 bytes. CK does not step over the
        padding between a thread's rows, and computes garbage."""
        together = _BANKS // signature.size // k1
        return together % piece[ROWS] != 0 and (
            f"a thread's {piece[ROWS]} rows do not divide the {together} between two paddings"
        )


def _aliases(copy: Copy) -> dict[str, Alias]:
    named, own = {parameter.name: parameter for parameter in copy.parameters}, RuleBook()

    @own.template(f"{copy.prefix}-load-along", [copy.dim], DEVICE_OP)
    def _(dim: int) -> Complaint:
        """Loads run along the channels, dimension 2."""
        return dim != ROWS + 1 and f"{copy.dim} is {dim}, not 2"

    sequences = (copy.cluster, copy.arrange_order, copy.access_order)
    along = "The dimension that a load runs along: 2, the channels."
    dim = replace(named[copy.dim], usual=(ROWS + 1,), meaning=along)
    padding = "Whether LDS has padding against bank conflicts."
    return {
        **{name: backward.with_share(named[name], GRIDWISE) for name in sequences},
        copy.dim: Alias(dim, derived(copy.dim)(lambda _: ROWS), tuple(own)),
        copy.extra: renamed(named[copy.extra], copy.extra, meaning=padding),
    }


CAPS = (
    Cap("Src", "The longest load of a transpose.", 1, channels_first.pixels),
    Cap("Dst", "The longest store of a transpose.", 0, channels_first.channels),
)
a, b = (
    Copy(operand, k1, k_name="K", extra_name="AddExtra", splits_k1=True, lds_elements=_lds_elements)
    for operand, k1 in enumerate(xdl.TILE.k1)
)
shuffle = Shuffle(xdl.TILE, "CBlockTransfer")
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=xdl.TILE,
    copies=(a, b),
    shuffle=shuffle,
    loop=replace(gridwise_pipeline.loop(has_version=False), introduction=None),
    grid=replace(split_k.GRID, parameters=(backward.WEIGHT_SHARES,)),
    types=TypeSupport(converts=True, has_pairs=True, outputs=("fp32",)),
    other_bytes=channels_first.transposed_bytes(channels_first.applies),
)
rules = RuleBook(
    channels_first.one_type_rule(DEVICE_OP),
    backward.weight_rules((1, 2, 3), DEVICE_OP, GRIDWISE),
    split_k.atomics_rules(shuffle.store, GRIDWISE),
    backward_transposes.transpose_rules(kernel, channels_first.applies, CAPS),
    *map(_padding_rules, kernel.copies),
)


@rules.template("layout-in-1d", ["signature"], DEVICE_OP)
def _(signature: ConvSignature) -> Complaint:
    """In 1D the groups come first."""
    return (signature.ndim == 1 and not signature.layout.startswith("G")) and (
        f"in 1D the layout is GNWC_GKXC_GNWK, not {signature.problem_layout}"
    )


_DIMENSION_RULES = ("a-load-dimension", "b-load-dimension", "a-load-along", "b-load-along")
_USUAL_NAMES = kernel.family(
    rules,
    name="xdl",
    op="conv-bwd-weight",
    device_op="DeviceGroupedConvBwdWeight_Xdl_CShuffle",
    introduction=(f"{__doc__}\n{backward.WEIGHT_AS_GEMM}", backward_transposes.__doc__),
    stock=(backward.WEIGHT_STOCK + "*_weight_xdl_instance.hpp",),
    compute_default="ADataType",
    fixed=backward.WEIGHT_FIXED,
    optional=("ComputeTypeA", "ComputeTypeB", *(cap.parameter.name for cap in CAPS)),
    with_shuffle=tuple(cap.parameter for cap in CAPS),
    short_form=backward.short_form("bwd_weight"),
)
FAMILY = with_aliases(
    _USUAL_NAMES,
    {
        TYPE: constant(NARROW),
        "NumGemmKPrefetchStage": constant(1),
        "LoopSched": constant("Default"),
        "KPerBlock": backward.STEP_IN_K1S,
        "AK1": renamed(waves.k1_parameter("K1", "A and B"), "K1"),
        "BK1": same_as("K1"),
        **_aliases(a),
        **_aliases(b),
        shuffle.store: renamed(shuffle.parameters[-1], backward.WEIGHT_STORE),
    },
    without=("bk1-length", "prefetch", "even-steps", *_DIMENSION_RULES),
)
