"""The XDL backward-weight convolution, for the GPUs with MFMA and for gfx12. It always adds to the
weights' gradient atomically, even where K is not split.

Its copies have one more dimension in front than those of other kernels. Its LDS padding is 4
elements after every 128 bytes.
"""

from dataclasses import replace
from math import prod

from cktune.solver.kernels import split_k
from cktune.solver.kernels.matrix import gridwise_pipeline, waves, xdl
from cktune.solver.kernels.matrix.block_transfer import ROWS, Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import NARROW, TYPE, Shuffle
from cktune.solver.model.aliases import Alias, constant, converted, renamed, same_as, with_aliases
from cktune.solver.model.parameter import Lengths
from cktune.solver.model.rules import Complaint, Derived, Kind, RuleBook, derived
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import backward, backward_transposes, conv
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_bwd_weight_xdl_cshuffle.hpp"
GRIDWISE = "gridwise_gemm_xdlops_bwd_weight.hpp"
_BANKS, _PADDING = 128, 4  # bytes, and elements


def _rows_together(k1: int, signature: ConvSignature) -> int:
    return _BANKS // signature.size // k1


class _PaddedCopy(Copy):
    def lds_elements(self, other: Copy) -> Derived:
        @derived(self.tile, self.extra, "signature")
        def elements(tile: Lengths, is_padded: int, signature: ConvSignature) -> int:
            gaps = prod(tile) * signature.size // _BANKS - 1
            return prod(tile) + is_padded * (gaps * _PADDING + -gaps * _PADDING % tile[2])

        return elements


a, b = (
    _PaddedCopy(operand, k1, named="K1", extra="AddExtra", splits_k1=True)
    for operand, k1 in enumerate(xdl.TILE.k1)
)
shuffle = Shuffle(xdl.TILE, "CBlockTransfer")
kernel = Kernel(xdl.TILE, (a, b), shuffle, GRIDWISE)
rules, own = kernel.rules, RuleBook()
is_transposed = derived("signature")(lambda signature: signature.is_channels_first)
xdl.add_rules(rules)
conv.add_problem_rules(rules, GRIDWISE)
backward.add_weight_rules(rules, (1, 2, 3), DEVICE_OP)
split_k.shorten(kernel)
split_k.add_atomics_rules(rules, shuffle.store, GRIDWISE)
backward_transposes.add(kernel, is_transposed, DEVICE_OP)


@rules.add(Kind.TEMPLATE, "layout-in-1d", ["signature"], DEVICE_OP)
def _(signature: ConvSignature) -> Complaint:
    """In 1D the groups come first."""
    return (signature.ndim == 1 and not signature.layout.startswith("G")) and (
        f"in 1D the layout is GNWC_GKXC_GNWK, not {signature.problem_layout}"
    )


def _add_copy_rules(copy: Copy) -> None:
    x, padded = copy.matrix.lower(), rules.where([copy.extra], bool)

    @own.add(Kind.TEMPLATE, f"{x}-load-along", [copy.dim], DEVICE_OP)
    def _(dim: int) -> Complaint:
        """Loads run along the channels, dimension 2."""
        return dim != ROWS + 1 and f"{copy.dim} is {dim}, not 2"

    @padded.add(Kind.TEMPLATE, f"{x}-padded-rows", [copy.rows, copy.k1, "signature"], GRIDWISE)
    def _(rows: int, k1: int, signature: ConvSignature) -> Complaint:
        """With padding, the tile's rows come in whole runs of 128 bytes."""
        together = _rows_together(k1, signature)
        return (not together or rows % together != 0) and (
            f"{copy.rows}={rows} rows of K1={k1} {signature.dtype} are no multiple of 128 bytes"
        )

    @padded.add(Kind.TEMPLATE, f"{x}-padded-slice", [copy.slice, copy.k1, "signature"], GRIDWISE)
    def _(piece: Lengths, k1: int, signature: ConvSignature) -> Complaint:
        """With padding, a thread's rows lie within one such run. CK does not step over the padding
        between them, and computes garbage."""
        together = _rows_together(k1, signature)
        return together % piece[ROWS] != 0 and (
            f"a thread's {piece[ROWS]} rows do not divide the {together} between two paddings"
        )


def _spell_copy(copy: Copy) -> dict[str, Alias]:
    named = {parameter.name: parameter for parameter in copy.parameters}
    sequences = (copy.cluster, copy.arrange_order, copy.access_order)
    along = "The dimension that a load runs along: 2, the channels."
    padding = "Whether LDS has padding against bank conflicts."
    return {
        **{name: backward.with_batch(named[name], own, GRIDWISE) for name in sequences},
        copy.dim: converted(named[copy.dim], lambda _: ROWS, usual=(ROWS + 1,), meaning=along),
        copy.extra: renamed(named[copy.extra], copy.extra, meaning=padding),
    }


def _pixels(problem: Conv) -> dict[str, int]:
    return {"the input's pixels": prod(problem.input), "the output's pixels": prod(problem.output)}


def _channels(problem: Conv) -> dict[str, int]:
    return {"G x C": problem.G * problem.C, "G x K": problem.G * problem.K}


for each in (a, b):
    _add_copy_rules(each)
CAPS = tuple(
    backward_transposes.vector_cap(
        kernel, is_transposed, f"MaxTransposeTransfer{name}ScalarPerVector", meaning, axis, runs
    )
    for name, meaning, axis, runs in (
        ("Src", "The longest load of a transpose.", 1, _pixels),
        ("Dst", "The longest store of a transpose.", 0, _channels),
    )
)
_KERNEL = kernel.family(
    replace(gridwise_pipeline.add(kernel, has_version=False), introduction=""),
    name="xdl",
    op="conv-bwd-weight",
    device_op="DeviceGroupedConvBwdWeight_Xdl_CShuffle",
    header=DEVICE_OP,
    introduction=(
        f"{__doc__}\n{backward.WEIGHT_AS_GEMM}",
        *(xdl.__doc__, backward_transposes.__doc__, split_k.__doc__),
    ),
    stock=(backward.WEIGHT_STOCK + "*_weight_xdl_instance.hpp",),
    fixed=backward.WEIGHT_FIXED,
    optional=("ComputeTypeA", "ComputeTypeB", *(cap.name for cap in CAPS)),
    with_shuffle=CAPS,
    more=(replace(split_k.K_BATCH, usual=(1, 2, 4, 8, 16, 32, 64, 128)),),
    short_form=backward.short_form("bwd_weight"),
)
FAMILY = with_aliases(
    _KERNEL,
    {
        TYPE: constant(NARROW),
        "NumGemmKPrefetchStage": constant(1),
        "LoopSched": constant("Default"),
        "KPerBlock": backward.step_in_k1s(),
        "AK1": renamed(waves.k1_parameter("K1", "A and B"), "K1"),
        "BK1": same_as("K1"),
        **_spell_copy(a),
        **_spell_copy(b),
        shuffle.store: renamed(
            _KERNEL.by_name[shuffle.store], "CBlockTransferScalarPerVector_NWaveNPerXdl"
        ),
    },
    own,
    without=("bk1-length", "prefetch", "even-steps", "a-load-dimension", "b-load-dimension"),
)
