"""The backward WMMA convolutions are the forward one's kernel, with other names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cktune.solver.kernels.matrix import gridwise_pipeline, wmma
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel, Loop
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.model.aliases import Alias, renamed, with_aliases
from cktune.solver.model.family import Family
from cktune.solver.ops.conv.shared import backward, conv

GRIDWISE = "gridwise_gemm_multiple_d_wmma_cshuffle.hpp"


def start(copies: tuple[Copy, Copy], shuffle_stem: str, device_op: str) -> tuple[Kernel, Loop]:
    kernel = Kernel(wmma.CLASSIC_TILE, copies, Shuffle(wmma.CLASSIC_TILE, shuffle_stem), GRIDWISE)
    wmma.add_rules(kernel.rules, device_op)
    wmma.add_classic_step_rules(kernel.rules, GRIDWISE)
    conv.add_channels_last_rule(kernel.rules, device_op)
    conv.add_problem_rules(kernel.rules, GRIDWISE)
    for copy in copies:
        copy.require_dimension(kernel.rules, device_op)
    loop = gridwise_pipeline.add(kernel, has_version=True)
    gridwise_pipeline.add_wmma_barrier_rule(kernel.rules, loop)
    return kernel, loop


def finish(kernel: Kernel, loop: Loop, aliases: Mapping[str, Alias], **facts: Any) -> Family:
    optional = ("NumGemmKPrefetchStage", "LoopSched", "PipelineVer")
    last = replace(loop, leading=(), trailing=(*loop.leading, *loop.trailing))
    family = kernel.family(last, name="wmma", optional=optional, **facts)
    sizes = {name: renamed(family.by_name[name], name[:4] + "WMMA") for name in kernel.tile.sizes}
    return with_aliases(family, {"KPerBlock": backward.step_in_k1s(), **sizes, **aliases})
