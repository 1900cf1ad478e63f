"""The backward WMMA convolutions are the forward one's kernel, with other names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cktune.solver.kernels.matrix import classic_loop, wmma
from cktune.solver.kernels.matrix.block_copy import Copy
from cktune.solver.kernels.matrix.matrix import Kernel, Loop
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.model.aliases import Spelling, renamed, respelled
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
    loop = classic_loop.add(kernel, has_version=True)
    classic_loop.add_wmma_barrier_rule(kernel.rules, loop)
    return kernel, loop


def finish(kernel: Kernel, loop: Loop, spellings: Mapping[str, Spelling], **facts: Any) -> Family:
    optional = ("NumGemmKPrefetchStage", "LoopSched", "PipelineVer")
    last = replace(loop, leading=(), trailing=(*loop.leading, *loop.trailing))
    family = kernel.family(last, name="wmma", optional=optional, **facts)
    sizes = {name: renamed(family.by_name[name], name[:4] + "WMMA") for name in kernel.tile.sizes}
    return respelled(family, {"KPerBlock": backward.step_in_k1s(), **sizes, **spellings})
