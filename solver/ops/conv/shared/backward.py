"""What CK's grouped backward convolutions share."""

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.model.aliases import Alias, converted
from cktune.solver.model.parameter import Lengths, Parameter, show
from cktune.solver.model.rules import Complaint, Kind, Operand, RuleBook, derived
from cktune.solver.model.tensor import DTYPE_BYTES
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


def short_form(direction: str) -> ConvSignature:
    return ConvSignature(layout="_".join(as_operands(direction, *CHANNELS_LAST.split("_"))))


def add_rules(rules: RuleBook, ranks: tuple[int, ...], source: str) -> None:
    @rules.add(Kind.TEMPLATE, "dimensions", ["signature"], source)
    def _(signature: ConvSignature) -> Complaint:
        """Backward data is 2D or 3D. Backward weight may be 1D too, but with WMMA only 3D."""
        known = " or ".join(f"{rank}D" for rank in ranks)
        return signature.ndim not in ranks and f"this op is {known}, not {signature.ndim}D"

    def fits(tile_m: int, problem: Conv) -> Complaint:
        """Byte offsets are 32 bits, and the top bit marks a store to drop. So each tensor is at
        most 2 GiB, with a tile's rows to spare in the result."""
        *inputs, result = problem.tensor_bytes
        row = problem.G * problem.gemm.n * DTYPE_BYTES[problem.dtype]
        size = max(*inputs, result + (tile_m - 1) * row)
        return size > common.TWO_GIB and f"a tensor is {size:,} bytes, more than 2 GiB"

    rules.add(Kind.PROBLEM, "offsets-fit-32-bits", ("MPerBlock", "problem"), source)(fits)
    rules.add(Kind.PROBLEM, "offsets-fit-32-bits", ["problem"], source)(lambda p: fits(1, p))


def add_data_rules(rules: RuleBook, stages: Operand, split: Operand, source: str) -> None:
    add_rules(rules, (2, 3), source)

    @rules.add(Kind.PROBLEM, "every-pixel-reached", ["problem"], source)
    def _(problem: Conv) -> Complaint:
        """With an epilogue, the filter reaches every input pixel. The others are only cleared."""
        steps = zip(problem.filter, problem.strides, problem.dilations, strict=True)
        has_gaps = any(stride > taps or min(stride, spread) > 1 for taps, stride, spread in steps)
        return (has_gaps and problem.epilogue != "none") and (
            f"this stride can skip input pixels, which would get no {problem.epilogue}"
        )

    @rules.add(Kind.PROBLEM, "even-phases", [stages, "KPerBlock", split, "problem"], DATA_TRANSFORM)
    def _(count: int, step: int, shares: int, problem: Conv) -> Complaint:
        """With two steps under way, the GEMM of every phase takes an even number of steps."""
        odd = [taps for taps in problem.phases if -(-taps * problem.K // (step * shares)) % 2]
        return (count == 2 and bool(odd)) and (
            f"a phase has {odd[0]} taps x K={problem.K}, an odd number of steps of {step}"
        )


def add_weight_rules(rules: RuleBook, ranks: tuple[int, ...], source: str) -> None:
    add_rules(rules, ranks, source)

    @rules.add(Kind.TEMPLATE, "no-epilogue", ["signature"], source)
    def _(signature: ConvSignature) -> Complaint:
        """The op has no place for a bias or a residual."""
        return signature.elementwise != "PassThrough" and "backward weight has no epilogue"


def step_in_k1s() -> Alias:
    """For the ops that have K0PerBlock in the place of KPerBlock."""
    meaning = "Groups of K1 in one step along K. The rules write KPerBlock for K0PerBlock x K1."
    k0 = Parameter("K0PerBlock", meaning, (1, 2, 4, 8, 16, 32), 256, "block tile K, over K1")
    return Alias(k0, derived("K0PerBlock", "K1")(int.__mul__))


def with_batch(parameter: Parameter, rules: RuleBook, source: str) -> Alias:
    """A sequence with one more dimension in front, for the shares of K. The rules leave it out."""
    name, meaning = parameter.name, parameter.meaning + " Dimension 0 is the share of K."
    usual = [value for value in parameter.usual if isinstance(value, tuple)]
    if parameter.is_order:
        orders = tuple((0, *(dim + 1 for dim in order)) for order in usual)
        return converted(parameter, _without_batch, usual=orders, meaning=meaning)

    @rules.add(Kind.TEMPLATE, "one-share", [name], source)
    def _(lengths: Lengths) -> Complaint:
        """A block copies from one share of K, so the lengths of a copy start with 1. The other
        rules leave that dimension out, in their numbering too."""
        return lengths[0] != 1 and f"{name} is {show(lengths)}, but must start with 1"

    return converted(
        parameter,
        lambda lengths: lengths[1:],
        usual=tuple((1, *lengths) for lengths in usual),
        limit=(1, *parameter.limit) if isinstance(parameter.limit, tuple) else None,
        meaning=meaning,
    )


def _without_batch(order: Lengths) -> Lengths:
    return tuple(dim - 1 for dim in order if dim)


def weight_copies() -> tuple[Copy, Copy]:
    a, b = (Copy(operand, "K1", extra="AddExtra", splits_k1=True) for operand in (0, 1))
    return a, b
