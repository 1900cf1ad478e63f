"""The DL forward convolution, which every target runs."""

from collections.abc import Iterator

from cktune.solver.kernels import common
from cktune.solver.kernels.dl.block_transfer import OUT_DIM, OUT_VECTOR
from cktune.solver.kernels.dl.kernel import INNER_PRODUCTS, Kernel
from cktune.solver.model.family import Instance
from cktune.solver.model.rules import Complaint, RuleBook
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import conv
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_fwd_dl_multiple_d_nhwc_kyxc_nhwk.hpp"
GRIDWISE = "gridwise_gemm_dl_multiple_d.hpp"

kernel = Kernel(header=DEVICE_OP, gridwise=GRIDWISE, any_layout=False)
rules = RuleBook(
    conv.channels_last(DEVICE_OP),
    conv.problem_rules("MN", GRIDWISE),
    common.offsets_fit(conv.fits_at_once, GRIDWISE),
)


@rules.template("types", ["signature"], "binary_element_wise_operation.hpp")
def _(signature: ConvSignature) -> Complaint:
    """The type is fp16, bf16, fp32 or int8. CK has no AddRelu for bf16 and no Add for int8."""
    if signature.dtype not in INNER_PRODUCTS:
        return f"the DL convolution has no {signature.dtype}"
    return (signature.dtype, signature.elementwise) in (("bf16", "AddRelu"), ("int8", "Add")) and (
        f"CK has no {signature.elementwise} for the accumulator of {signature.dtype}"
    )


@rules.template("output-dimension", [OUT_DIM], DEVICE_OP)
def _(dim: int) -> Complaint:
    """Stores run along the output channels, which are dimension 5."""
    return dim != 5 and f"{OUT_DIM} is {dim}, not 5"


@rules.template("epilogue-vector", [OUT_VECTOR, "N1PerThread", "signature"], GRIDWISE)
def _(vector: int, patch: int, signature: ConvSignature) -> Complaint:
    """With a bias or a residual, one store covers a patch's whole row. Otherwise CK rewinds its
    place in that tensor twice at the end of each row, and adds the wrong elements."""
    return (signature.elementwise != "PassThrough" and vector < patch) and (
        f"with the epilogue {signature.elementwise}, {OUT_VECTOR}={vector} must equal "
        f"N1PerThread={patch}"
    )


@rules.problem("whole-steps", ["K0PerBlock", "K1", "signature", "problem"], DEVICE_OP)
def _(k0: int, k1: int, signature: ConvSignature, problem: Conv) -> Complaint:
    """The GEMM's K is a whole number of steps of K0PerBlock x K1. Padding helps little, because CK
    pads K to a multiple of K0PerBlock alone. CK then refuses most such problems, and on the rest
    drops the end of K."""
    k = problem.gemm.k
    padded = -(-k // k0) * k0 if "K" in signature.padding else k
    return padded % (k0 * k1) != 0 and (
        f"the GEMM's K (filter taps x C) is {k}, {padded} after padding, which is no multiple of "
        f"K0PerBlock={k0} x K1={k1}"
    )


def _multiples(instance: Instance) -> Iterator[tuple[str, int]]:
    yield from common.unpadded_multiples(instance)
    if instance.params["K1"] > 1:
        yield "filter taps x C", instance.tile.k


FAMILY = kernel.family(
    rules,
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdDlMultipleD_NHWC_KYXC_NHWK",
    introduction=f"{__doc__}\n\n{conv.AS_GEMM}",
    short_form=ConvSignature(),
    stock=(conv.STOCK + "*_dl_instance.hpp",),
    fixed=(
        *("NDimSpatial", "ADataType", "BDataType", "DsDataType", "EDataType", "AccDataType"),
        *("ALayout", "BLayout", "DsLayout", "ELayout", *conv.OPERATIONS),
    ),
    multiples=_multiples,
)
