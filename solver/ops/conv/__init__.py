"""The grouped convolution, which is an op in each of its three directions."""

from collections.abc import Callable
from types import ModuleType

from cktune.solver.model.family import Instance
from cktune.solver.model.op import IsLegal, Op
from cktune.solver.model.problem import Problem
from cktune.solver.ops.conv import (
    bwd_data_wmma,
    bwd_data_xdl,
    bwd_data_xdl_large,
    bwd_weight_dl,
    bwd_weight_two_stage,
    bwd_weight_wmma,
    bwd_weight_xdl,
    bwd_weight_xdl_large,
    fwd_dl,
    fwd_wmma,
    fwd_xdl,
    fwd_xdl_large,
    fwd_xdl_large_nchw,
    fwd_xdl_v3,
)
from cktune.solver.ops.conv.short_form import read_conv
from cktune.solver.ops.conv.small_shapes import (
    probe_backward_data,
    probe_backward_weight,
    probe_forward,
    smaller,
)
from cktune.solver.ops.conv.variants import variants


def _op(
    direction: str,
    channels: str,
    probe: Callable[[Instance, int, IsLegal], Problem | None],
    *modules: ModuleType,
) -> Op:
    return Op(
        name=modules[0].FAMILY.op,
        package=__name__,
        families=tuple(module.FAMILY for module in modules),
        read=read_conv,
        nominal=lambda s: (
            f"N=96 {channels} input={'4x' * (s.ndim == 3)}64x64 filter=3 pad=1 "
            f"layout={s.problem_layout}"
        ),
        variants=variants,
        probe=probe,
        smaller=smaller,
        launch=lambda instance: (
            f"Conv<{instance.signature.ndim}>",
            f"prepare_conv<{{}}, Direction::{direction}, {instance.signature.ndim}>",
        ),
    )


OPS = (
    _op(
        "fwd",
        "C=256 K=768",
        probe_forward,
        fwd_dl,
        fwd_wmma,
        fwd_xdl,
        fwd_xdl_v3,
        fwd_xdl_large,
        fwd_xdl_large_nchw,
    ),
    _op(
        "bwd_data",
        "C=768 K=256",
        probe_backward_data,
        bwd_data_wmma,
        bwd_data_xdl,
        bwd_data_xdl_large,
    ),
    _op(
        "bwd_weight",
        "C=768 K=768",
        probe_backward_weight,
        bwd_weight_dl,
        bwd_weight_wmma,
        bwd_weight_xdl,
        bwd_weight_two_stage,
        bwd_weight_xdl_large,
    ),
)
