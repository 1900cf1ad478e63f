"""What CK's grouped backward convolutions share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cktune.solver.kernels import common, split_k
from cktune.solver.kernels.common import TWO_GIB
from cktune.solver.kernels.matrix import gridwise_pipeline, wmma
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.model.aliases import Alias, converted, renamed, with_aliases
from cktune.solver.model.family import Family
from cktune.solver.model.parameter import Lengths, Parameter, show
from cktune.solver.model.rules import Complaint, Operand, RuleBook, Rules, derived, rule_set
from cktune.solver.ops.conv.layouts import CHANNELS_LAST, as_operands
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import conv
from cktune.solver.ops.conv.signature import ConvSignature

DATA_AS_GEMM = """\
CK computes each group as GEMMs, one for each phase of the stride: M runs over the phase's input
pixels, N over the input channels, and K over the filter taps that reach it x the output channels.
A is the output's gradient, and B the weights, which are transposed on their way to LDS."""
WEIGHT_AS_GEMM = """\
CK computes each group as a GEMM: M runs over the output channels, N over filter taps x input
channels, and K over the output pixels. A is the output's gradient, and B the image. Both are
transposed on their way to LDS."""
DATA_TRANSFORM = "transform_conv_bwd_data_to_gemm_v1.hpp"
DATA_STOCK = conv.STOCK.replace("fwd", "bwd_data")
WEIGHT_STOCK = conv.STOCK.replace("fwd", "bwd_weight")
DATA_FIXED = (
    *conv.FIXED[: -len(conv.OPERATIONS)],
    *("AElementwiseOp", "BElementwiseOp", "CDEElementwiseOp", "ConvBackwardDataSpecialization"),
)
WEIGHT_FIXED = (
    *("NDimSpatial", "InLayout", "WeiLayout", "OutLayout"),
    *("InDataType", "WeiDataType", "OutDataType", "AccDataType"),
    *(f"{tensor}ElementwiseOperation" for tensor in ("In", "Wei", "Out")),
    "ConvBackwardWeightSpecialization",
)
MOST_SHARES = 128  # that MIOpen and ckProfiler try
WEIGHT_SHARES = replace(split_k.K_BATCH, usual=(1, 2, 4, 8, 16, 32, 64, MOST_SHARES))
WEIGHT_STORE = "CBlockTransferScalarPerVector_NWaveNPerXdl"
WMMA_GRIDWISE = "gridwise_gemm_multiple_d_wmma_cshuffle.hpp"
_K0 = "Groups of K1 in one step along K. The rules write KPerBlock for K0PerBlock x K1."
# For the ops that have K0PerBlock in the place of KPerBlock.
STEP_IN_K1S = Alias(
    Parameter("K0PerBlock", _K0, (1, 2, 4, 8, 16, 32), 256, "block tile K / K1"),
    derived("K0PerBlock", "K1")(int.__mul__),
)


def short_form(direction: str) -> ConvSignature:
    return ConvSignature(layout="_".join(as_operands(direction, *CHANNELS_LAST.split("_"))))


def _fits(tile_m: int, problem: Conv) -> Complaint:
    """Byte offsets are 32 bits, and the top bit marks a store to drop. So each tensor is at most
    2 GiB, with a tile's rows to spare in the result."""
    *inputs, result = problem.tensor_bytes
    row = problem.G * problem.gemm.n * problem.signature.output_size
    size = max(*inputs, result + (tile_m - 1) * row)
    return size > TWO_GIB and f"a tensor is {size:,} bytes, more than 2 GiB"


@rule_set
def _rules(rules: RuleBook, ranks: tuple[int, ...], source: str, gridwise: str) -> None:
    rules.include(conv.problem_rules("MN", gridwise))

    @rules.template("dimensions", ["signature"], source)
    def _(signature: ConvSignature) -> Complaint:
        """Backward data is 2D or 3D. Backward weight may be 1D too, but with WMMA only 3D."""
        known = " or ".join(f"{rank}D" for rank in ranks)
        return signature.ndim not in ranks and f"this op is {known}, not {signature.ndim}D"

    rules.include(common.offsets_fit(_fits, source))


@rule_set
def data_rules(rules: RuleBook, kernel: Kernel, split: Operand) -> None:
    """`split` is the number of shares of K."""
    source, stages = kernel.header, kernel.loop.stages
    rules.include(_rules((2, 3), source, kernel.gridwise))

    @rules.problem("every-pixel-reached", ["problem"], source)
    def _(problem: Conv) -> Complaint:
        """With an epilogue, the filter reaches every input pixel. CK only clears a pixel that the
        filter skips."""
        steps = zip(problem.filter, problem.strides, problem.dilations, strict=True)
        has_gaps = any(stride > taps or min(stride, spread) > 1 for taps, stride, spread in steps)
        return (has_gaps and problem.epilogue != "none") and (
            f"this stride can skip input pixels, which would get no {problem.epilogue}"
        )

    @rules.problem("even-phases", [stages, "KPerBlock", split, "problem"], DATA_TRANSFORM)
    def _(count: int, step: int, shares: int, problem: Conv) -> Complaint:
        """With two steps under way, the GEMM of every phase takes an even number of steps."""
        odd = [taps for taps in problem.phases if -(-taps * problem.K // (step * shares)) % 2]
        return (count == 2 and bool(odd)) and (
            f"a phase has {odd[0]} taps x K={problem.K}, an odd number of steps of {step}"
        )


@rule_set
def weight_rules(rules: RuleBook, ranks: tuple[int, ...], source: str, gridwise: str) -> None:
    """`ranks` are the numbers of spatial dimensions that the op takes."""
    rules.include(_rules(ranks, source, gridwise), common.no_epilogue(source))


def with_share(parameter: Parameter, source: str) -> Alias:
    """A sequence with one more dimension in front, for the shares of K. The kernel's rules leave
    that dimension out."""
    name, meaning = parameter.name, parameter.meaning + " Dimension 0 is the share of K."
    usual = [value for value in parameter.usual if isinstance(value, tuple)]
    if parameter.is_order:
        orders = tuple((0, *(dim + 1 for dim in order)) for order in usual)
        return converted(parameter, without_share, usual=orders, meaning=meaning)
    rules = RuleBook()

    @rules.template("one-share", [name], source)
    def _(lengths: Lengths) -> Complaint:
        """A block copies from one share of K, so the lengths of a copy start with 1. The other
        rules leave that dimension out, in their numbering too."""
        return lengths[0] != 1 and f"{name} is {show(lengths)}, but must start with 1"

    limit = (1, *parameter.limit) if isinstance(parameter.limit, tuple) else None
    longer = replace(parameter, usual=tuple((1, *x) for x in usual), limit=limit, meaning=meaning)
    return Alias(longer, derived(name)(lambda lengths: lengths[1:]), tuple(rules))


def without_share(order: Lengths) -> Lengths:
    return tuple(dim - 1 for dim in order if dim)


def wmma_kernel(header: str, copies: tuple[Copy, Copy], shuffle_stem: str) -> Kernel:
    """The backward WMMA ops are the forward op's kernel, with all of the loop's parameters last."""
    tile, loop = wmma.tile_with_one_k1(header, WMMA_GRIDWISE), gridwise_pipeline.loop(is_wmma=True)
    return Kernel(
        header=header,
        gridwise=WMMA_GRIDWISE,
        tile=tile,
        copies=copies,
        shuffle=Shuffle(tile, shuffle_stem),
        loop=replace(loop, leading=(), trailing=(*loop.leading, *loop.trailing)),
    )


def wmma_family(kernel: Kernel, own: Rules, aliases: Mapping[str, Alias], **facts: Any) -> Family:
    """The family of a `wmma_kernel`, under the backward ops' names for its parameters."""
    rules = RuleBook(conv.channels_last(kernel.header), own)
    optional = tuple(parameter.name for parameter in kernel.loop.trailing)
    family = kernel.family(rules, name="wmma", optional=optional, **facts)
    sizes = {name: renamed(family.by_name[name], name[:4] + "WMMA") for name in kernel.tile.sizes}
    return with_aliases(family, {"KPerBlock": STEP_IN_K1S, **sizes, **aliases})
