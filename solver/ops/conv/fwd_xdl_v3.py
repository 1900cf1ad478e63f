"""The XDL forward convolution with CK's newer pipelines, for every GPU with matrix cores."""

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import common
from cktune.solver.kernels.matrix import blockwise_pipeline, direct_load, swizzle, xdl
from cktune.solver.kernels.matrix.block_transfer import Copy, Route, Way
from cktune.solver.kernels.matrix.direct_load import DIRECT_LOAD
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.model.rules import Complaint, Kind, derived
from cktune.solver.ops.conv.layouts import CHANNELS_FIRST
from cktune.solver.ops.conv.shared import conv, forward_transposes, large_tensors
from cktune.solver.ops.conv.signature import ConvSignature

DEVICE_OP = "device_grouped_conv_fwd_multiple_abd_xdl_cshuffle_v3.hpp"
GRIDWISE = "gridwise_gemm_xdl_cshuffle_v3_multi_d.hpp"


def _route(extra: int, version: str, is_direct: int, target: Target) -> Route:
    if is_direct:
        return Route(Way.DIRECT)
    return swizzle.route(1 if target.matrix == "gfx950" else extra, version)


@derived(blockwise_pipeline.prefetch_stages, DIRECT_LOAD.name)
def stages(usual: int, is_direct: int) -> int:
    return min(usual, 2) if is_direct else usual


kernel = Kernel(
    xdl.TILE,
    (Copy(0, "AK1", any_extra=True), Copy(1, "BK1", any_extra=True)),
    Shuffle(xdl.TILE, "CDEBlockTransfer"),
    GRIDWISE,
)
rules = kernel.rules
xdl.add_rules(rules)
xdl.add_v3_rules(rules)
conv.add_problem_rules(rules, GRIDWISE)
common.add_whole_tiles(rules, "K", GRIDWISE)
large_tensors.add_batch_rule(rules, conv.TRANSFORM)
is_transposed = derived("signature")(lambda signature: signature.is_channels_first)
forward_transposes.add(kernel, (CHANNELS_FIRST,), is_transposed, DEVICE_OP)
for copy in kernel.copies:
    copy.route = derived(copy.extra, blockwise_pipeline.VERSION.name, DIRECT_LOAD.name, "target")(
        _route
    )
    copy.require_dimension(rules, DEVICE_OP)
    swizzle.add_rule(rules, copy, GRIDWISE)
    blockwise_pipeline.add_scheduling_rule(rules, copy, direct_load.load_length(copy))
direct_load.add_rules(kernel, DEVICE_OP)


@rules.add(Kind.ADVICE, "forced-padding", [kernel.copies[0].extra, DIRECT_LOAD.name, "target"])
def _(extra: int, is_direct: int, target: Target) -> Complaint:
    """On gfx950 CK pads LDS by one row whatever the parameters say, so they say so too."""
    return (target.matrix == "gfx950" and extra != 1 - is_direct) and "a duplicate"


FAMILY = kernel.family(
    blockwise_pipeline.add(kernel, blockwise_pipeline.XDL_PIPELINES, GRIDWISE, stages),
    name="xdl-v3",
    op="conv-fwd",
    device_op="DeviceGroupedConvFwdMultipleABD_Xdl_CShuffle_V3",
    header=DEVICE_OP,
    introduction=(
        f"{__doc__}\n\n{conv.AS_GEMM}",
        *(xdl.__doc__, forward_transposes.__doc__, swizzle.__doc__, direct_load.__doc__),
    ),
    short_form=ConvSignature(),
    stock=(conv.STOCK + "*_xdl_comp_instance.hpp", conv.STOCK + "*_xdl_mem_instance.hpp"),
    fixed=conv.FIXED,
    optional=(
        *(blockwise_pipeline.SCHEDULER.name, blockwise_pipeline.VERSION.name),
        *("AComputeDataType", "BComputeDataType", DIRECT_LOAD.name),
    ),
    more=(DIRECT_LOAD,),
)
