"""The XDL forward convolution with CK's newer pipelines, for every GPU with matrix cores."""

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import blockwise_pipeline, direct_load, swizzle, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy, Route, Way
from cktune.solver.kernels.matrix.blockwise_pipeline import SCHEDULER, VERSION
from cktune.solver.kernels.matrix.direct_load import DIRECT_LOAD
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.model.rules import Complaint, Derived, RuleBook, derived
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST
from cktune.solver.ops.conv.shared import channels_first, conv, forward_transposes, large_tensors
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_fwd_multiple_abd_xdl_cshuffle_v3.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v3_multi_d.hpp"


def routing(copy: Copy) -> Derived:
    @derived(swizzle.multi_d_route(copy), DIRECT_LOAD.name)
    def route(usual: Route, is_direct: int) -> Route:
        return Route(Way.DIRECT) if is_direct else usual

    return route


@derived(blockwise_pipeline.prefetch_stages, DIRECT_LOAD.name)
def stages(usual: int, is_direct: int) -> int:
    return min(usual, 2) if is_direct else usual


a = Copy(0, "AK1", any_extra=True, routing=routing)
b = Copy(1, "BK1", any_extra=True, routing=routing, has_dense_k=True)
alignment = forward_transposes.store_alignment(common.alignment(2), channels_first.applies)
kernel = Kernel(
    header=DEVICE_OP,
    gridwise=GRIDWISE,
    tile=xdl.TILE,
    copies=(a, b),
    shuffle=Shuffle(xdl.TILE, "CDEBlockTransfer", alignment=alignment),
    loop=blockwise_pipeline.loop(blockwise_pipeline.XDL_PIPELINES, stages),
    other_bytes=channels_first.transposed_bytes(channels_first.applies),
)
rules = RuleBook(
    xdl.v3_rules(),
    conv.problem_rules("MNK", GRIDWISE),
    common.offsets_fit(large_tensors.fits_in_launches, conv.TRANSFORM),
    channels_first.layout_rule((CHANNELS_FIRST,), DEVICE_OP),
    forward_transposes.transpose_rules(kernel.shuffle, channels_first.applies, DEVICE_OP),
    *(swizzle.along_k_rules(copy, GRIDWISE) for copy in (a, b)),
    *(blockwise_pipeline.loads_to_schedule(x, direct_load.load_length(x)) for x in (a, b)),
    direct_load.kernel_rules(DEVICE_OP),
    *(direct_load.copy_rules(copy, GRIDWISE) for copy in (a, b)),
)


@rules.advice("forced-padding", [a.extra, DIRECT_LOAD.name, "target"])
def _(extra: int, is_direct: int, target: Target) -> Complaint:
    """On gfx950 CK pads LDS by one row whatever the parameters say, so proposals set the padding
    that CK uses."""
    return (target.matrix == "gfx950" and extra != 1 - is_direct) and "a duplicate"


FAMILY = kernel.family(
    rules,
    name="xdl-v3",
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle_V3",
    introduction=(
        f"{__doc__}\n\n{conv.AS_GEMM}",
        *(forward_transposes.__doc__, swizzle.__doc__, direct_load.__doc__),
    ),
    short_form=ConvSignature(),
    stock=(conv.STOCK + "*_xdl_comp_instance.hpp", conv.STOCK + "*_xdl_mem_instance.hpp"),
    compute_default="ADataType",
    fixed=conv.FIXED,
    optional=(SCHEDULER.name, VERSION.name, *conv.COMPUTE_TYPES, DIRECT_LOAD.name),
    more=(DIRECT_LOAD,),
)
