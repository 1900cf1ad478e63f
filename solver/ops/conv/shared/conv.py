"""What CK's grouped convolutions share."""

from cktune.solver.kernels import common
from cktune.solver.kernels.common import TWO_GIB, rounded_up
from cktune.solver.model.rules import Complaint, Derived, RuleBook, rule_set
from cktune.solver.ops.conv.layouts import CHANNELS_LAST, GROUPS_FIRST, layout_name
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.signature import ConvSignature

AS_GEMM = """\
CK computes each group as a GEMM: M runs over the output pixels, N over the output channels, and K
over filter taps x input channels. A is the image, and B the weights."""
TRANSFORM = "transform_conv_fwd_to_gemm.hpp"
STOCK = "library/include/ck/library/tensor_operation_instance/gpu/grouped_conv_fwd/"
OPERATIONS = (
    *("AElementwiseOperation", "BElementwiseOperation", "CDEElementwiseOperation"),
    *("ConvForwardSpecialization", "GemmSpec"),
)
COMPUTE_TYPES = ("AComputeDataType", "BComputeDataType")
# The fixed arguments of the ops with a CShuffle stage.
FIXED = (
    *("NDimSpatial", "ALayout", "BLayout", "DsLayout", "ELayout"),
    *("ADataType", "BDataType", "AccDataType", "CShuffleDataType", "DsDataType", "EDataType"),
    *OPERATIONS,
)


def is_channels_last(signature: ConvSignature) -> bool:
    known = (CHANNELS_LAST, GROUPS_FIRST)
    return any(signature.problem_layout == layout_name(layout, signature.ndim) for layout in known)


@rule_set
def channels_last(rules: RuleBook, source: str) -> None:
    @rules.template("layout", ["signature"], source)
    def _(signature: ConvSignature) -> Complaint:
        """Channels are the fastest dimension of input, weight and output."""
        last = layout_name("NHWC", signature.ndim)
        return not is_channels_last(signature) and (
            f"the layout is {signature.problem_layout}, but this convolution needs channels last "
            f"(in a MIOpenDriver line: -I {last} -f {last} -O {last})"
        )


@rule_set
def problem_rules(rules: RuleBook, tiled: str, source: str, gemm: Derived = common.lengths) -> None:
    """`tiled` holds the letters of the GEMM's dimensions that need whole tiles or padding."""
    rules.include(common.same_signature())

    @rules.problem("specialization", ("signature", "problem"), TRANSFORM)
    def _(signature: ConvSignature, problem: Conv) -> Complaint:
        """A specialisation hard-codes the filter, stride or padding that it is named for. Filter3x3
        also needs C=1."""
        best = problem.signature.specialization
        fits = {
            "Filter1x1Stride1Pad0": best == "Filter1x1Stride1Pad0",
            "Filter1x1Pad0": best != "Default",
            "Filter3x3": set(problem.filter) == {3} and problem.C == 1,
        }.get(signature.specialization, True)
        return not fits and f"{signature.specialization} does not describe {problem}"

    rules.include(common.whole_tiles(tiled, source, gemm))


def oversize(problem: Conv, batch: int, tile_m: int) -> Complaint:
    """Whether `batch` images are too much for 32-bit offsets, with the output's rows padded."""
    image, weight, _ = problem.tensor_bytes
    row = problem.G * problem.K * problem.signature.output_size
    output = rounded_up(problem.gemm.m // problem.N * batch, tile_m) * row
    size, name = max(
        (image // problem.N * batch, "input"), (weight, "weight"), (output, "padded output")
    )
    share = f" of {batch} of the {problem.N} images" if batch < problem.N else ""
    return size > TWO_GIB and f"the {name}{share} is {size:,} bytes, more than 2 GiB"


def fits_at_once(tile_m: int, problem: Conv) -> Complaint:
    """Byte offsets are 32 bits, and the top bit marks a store to drop. So each tensor, and the
    output with its padded rows, is at most 2 GiB."""
    return oversize(problem, problem.N, tile_m)
