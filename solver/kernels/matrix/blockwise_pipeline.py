"""The loop over K is one of five pipelines:

| version | what it does |
|---|---|
| v1 | loads the next step while it multiplies one |
| v2 | holds 2 to 8 steps in registers, enough for 32 KiB of loads: for problems bound by memory |
| v3 | also reads the next step's operands from LDS while it multiplies: for large problems |
| v4 | is v3 with two LDS buffers, and one barrier a step |
| v5 | is v3 with two steps in registers, and only one pack of operands |

The Interwave scheduler gives a wave priority while it multiplies, so that the waves of a SIMD take
turns. Intrawave interleaves the instructions within each wave.
"""

from collections.abc import Callable, Mapping
from functools import partial

from cktune.solver.hardware.matrix_cores import WMMA_GENERATIONS
from cktune.solver.hardware.targets import Target
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.kernel import Kernel, Loop
from cktune.solver.kernels.matrix_cost import IDEAL_BUFFERS, IN_FLIGHT, Buffers
from cktune.solver.model.parameter import Parameter
from cktune.solver.model.problem import Mnk
from cktune.solver.model.rules import Complaint, Derived, Operand, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature

SCHEDULER = Parameter(
    "BlkGemmPipeSched",
    "How waves share a SIMD.",
    ("Intrawave", "Interwave"),
    enum="BlockGemmPipelineScheduler",
    affects_cost=False,
)
VERSION = Parameter(
    "BlkGemmPipelineVer",
    "The pipeline of the loop over K.",
    ("v1", "v2", "v3", "v4", "v5"),
    cuda="main loop and stages",
    enum="BlockGemmPipelineVersion",
    ideal=IDEAL_BUFFERS.pipeline,
)
Pipelines = Mapping[str, tuple[str, ...]]  # the schedulers of each version that an op has
_BOTH, _INTRAWAVE = ("Intrawave", "Interwave"), ("Intrawave",)
XDL_PIPELINES = {"v1": _BOTH, "v2": _BOTH, "v3": _INTRAWAVE, "v4": _INTRAWAVE, "v5": _INTRAWAVE}
WMMA_PIPELINES = {"v1": _BOTH, "v3": _INTRAWAVE}


@derived(VERSION.name, "BlockSize", "MPerBlock", "NPerBlock", "KPerBlock", "signature", "target")
def prefetch_stages(
    version: str, block: int, m: int, n: int, k: int, signature: Signature, target: Target
) -> int:
    if version not in ("v2", VERSION.ideal):
        return {"v1": 1, "v3": 2}.get(version, 3)
    in_flight = IN_FLIGHT // max(4 * target.wave // block, 1)
    size_a, size_b = signature.sizes
    return min(
        max(-(-in_flight // ((m * size_a + n * size_b) * k)), 2 if version == "v2" else 3), 8
    )


def loop(
    pipelines: Pipelines,
    stages: Derived = prefetch_stages,
    two_buffers: tuple[str, ...] = ("v4",),
    introduction: str | None = __doc__,
) -> Loop:
    def lds_buffers(version: str) -> int:
        return 2 if version in two_buffers else 1

    @derived(VERSION.name, stages)
    def buffers(version: str, count: int) -> Buffers:
        staged = {"v2": count, "v5": 2}.get(version, 1)
        operands = {"v4": 2, "v5": 1 / 2, VERSION.ideal: 1 / 2}.get(version, 1)
        return Buffers(count, staged, lds_buffers(version), operands, version)

    most_stages = 2 if "v2" not in pipelines else 8 if "BlockSize" in stages.over else 3
    return Loop(
        trailing=(SCHEDULER, VERSION),
        stages=stages,
        buffers=buffers,
        ideal=IDEAL_BUFFERS._replace(ahead=most_stages),
        lds_buffers=derived(VERSION.name)(lds_buffers),
        rules=partial(_rules, pipelines, stages),
        introduction=introduction,
    )


@rule_set
def _rules(rules: RuleBook, pipelines: Pipelines, stages: Derived, kernel: Kernel) -> None:
    source, gemm = kernel.gridwise, kernel.grid.gemm

    def exists(version: str, scheduler: str) -> Complaint:
        if version not in pipelines:
            return f"{VERSION.name} is {version}, not one of {', '.join(pipelines)}"
        return scheduler not in pipelines[version] and f"pipeline {version} has no {scheduler}"

    both = " and ".join(name for name, own in pipelines.items() if own == _BOTH)
    which = f"Only {both}" if both else "None"
    exists.__doc__ = f"The pipeline is one of {', '.join(pipelines)}. {which} can be Interwave."
    rules.template("pipeline", [VERSION.name, SCHEDULER.name], source)(exists)

    @rules.problem("enough-steps", [VERSION.name, stages, "KPerBlock", gemm], source)
    def _(version: str, count: int, k: int, gemm: Mnk) -> Complaint:
        """Except with v1, a block takes more steps than its pipeline has under way: 2 in v3, 3 in
        v4 and v5, and 2 to 8 in v2."""
        steps = -(-gemm.k // k)
        return (version != "v1" and steps <= count) and (
            f"a block has {gemm.k} of K, or {steps} steps of KPerBlock={k}, "
            f"but pipeline {version} needs more than {count}"
        )

    @rules.advice("same-padding", [copy.extra for copy in kernel.copies])
    def _(in_a: int, in_b: int) -> Complaint:
        """A and B have the same padding in LDS."""
        return in_a != in_b and "mixed padding"

    @rules.advice("memory-pipeline", [VERSION.name, "BlockSize", "MPerBlock", "NPerBlock"])
    def _(version: str, block: int, m: int, n: int) -> Complaint:
        """v2 is for tiles of at most 32 outputs a thread, and v3 to v5 for those of over 16."""
        fits = {"v1": True, "v2": m * n <= 32 * block}.get(version, m * n > 16 * block)
        return not fits and "a pipeline for other tiles"


def _is_scheduled(version: str, target: Target) -> bool:
    return version in ("v4", "v5") or (version == "v3" and target.matrix not in WMMA_GENERATIONS)


@rule_set
def loads_to_schedule(
    rules: RuleBook, copy: Copy, vector: Operand, is_scheduled: Callable[..., bool] = _is_scheduled
) -> None:
    """For the XDL pipelines. `vector` is the length of one load."""
    scheduled = rules.where([VERSION.name, "target"], is_scheduled)
    name, source = f"{copy.prefix}-loads-to-schedule", "blkgemmpipe_scheduler.hpp"

    @scheduled.template(name, [vector, copy.rows, "KPerBlock", "BlockSize"], source)
    def _(length: int, rows: int, k: int, block: int) -> Complaint:
        """Some pipelines spread their other instructions among the loads, and divide by the number
        of loads: v4, v5, with MFMA also v3, and those with block scales. So the tile is 1 to 256
        loads for every thread of the block."""
        return not 1 <= rows * k // (block * length) <= 256 and (
            f"{copy.rows}={rows} x KPerBlock={k} is {rows * k / (block * length):g} loads of "
            f"{length} for each of {block} threads"
        )
