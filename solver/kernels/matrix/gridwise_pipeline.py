"""The loop over K has one LDS buffer. While the waves multiply one step, the loads of the next are
under way; with two prefetch stages, or pipeline v2, those of the step after it too. The Interwave
scheduler gives a wave priority while it multiplies, so that the waves of a SIMD take turns.
"""

from cktune.solver.kernels.matrix.kernel import Kernel, Loop
from cktune.solver.model.parameter import Parameter
from cktune.solver.model.problem import Mnk
from cktune.solver.model.rules import Complaint, Derived, Kind, RuleBook, derived

_PIPELINE = "gridwise_gemm_pipeline_v1.hpp"
SCHEDULER = Parameter(
    "LoopSched", "How waves share a SIMD.", ("Default", "Interwave"), enum="LoopScheduler"
)
VERSION = Parameter(
    "PipelineVer",
    "v2 loads a step earlier than v1, with no second set of registers.",
    ("v1", "v2", "v4", "weight_only"),
    cuda="main loop",
    enum="PipelineVersion",
)


def add(kernel: Kernel, *, has_version: bool, prefetch: str = "NumGemmKPrefetchStage") -> Loop:
    rules = kernel.rules
    version: Derived = derived(VERSION.name)(str) if has_version else derived()(lambda: "v1")
    stages = derived(prefetch, version)(lambda count, name: 2 if name == "v2" else count)

    if has_version:
        _add_version_rule(rules)

    @rules.add(Kind.TEMPLATE, "prefetch", [stages], _PIPELINE)
    def _(count: int) -> Complaint:
        """Pipeline v1 has 1 or 2 prefetch stages."""
        return count > 2 and f"{prefetch} is {count}, not 1 or 2"

    @rules.add(Kind.PROBLEM, "even-steps", [stages, "KPerBlock", kernel.gemm], _PIPELINE)
    def _(count: int, k: int, gemm: Mnk) -> Complaint:
        """A loop that has two steps under way takes an even number of steps."""
        steps = -(-gemm.k // k)
        return (count == 2 and steps % 2 == 1) and (
            f"the GEMM's K={gemm.k} is {steps} steps of KPerBlock={k}, an odd number"
        )

    @rules.add(Kind.ADVICE, "one-trick", [prefetch, SCHEDULER.name, version])
    def _(count: int, scheduler: str, name: str) -> Complaint:
        """The loop uses at most one of a second prefetch stage, Interwave and pipeline v2."""
        return (count > 1) + (scheduler != "Default") + (name != "v1") > 1 and "too many tricks"

    for copy in kernel.copies:

        @rules.add(Kind.ADVICE, "lds-padding", [copy.extra])
        def _(extra: int) -> Complaint:
            """LDS has one row of padding."""
            return extra != 1 and "bank conflicts"

    meaning = "Steps whose tiles a thread holds in registers."
    return Loop(
        leading=(Parameter(prefetch, meaning, (1, 2), cuda="stages"),),
        trailing=(SCHEDULER, VERSION) if has_version else (SCHEDULER,),
        stages=stages,
        register_buffers=derived(prefetch, version)(lambda n, name: 1 if name == "v2" else n),
        step_multiple=stages,
        introduction=str(__doc__),
    )


def _add_version_rule(rules: RuleBook) -> None:
    @rules.add(Kind.TEMPLATE, "pipeline", [VERSION.name], "gridwise_gemm_pipeline_selector.hpp")
    def _(name: str) -> Complaint:
        """The pipeline is v1 or v2. The others belong to other device ops."""
        return name not in ("v1", "v2") and f"PipelineVer is {name}, not v1 or v2"


def add_wmma_barrier_rule(rules: RuleBook, loop: Loop) -> None:
    interwave = rules.where([SCHEDULER.name], lambda scheduler: scheduler == "Interwave")

    @interwave.add(Kind.TEMPLATE, "interwave-barrier", [loop.stages, "BlockSize"], _PIPELINE)
    def _(stages: int, block: int) -> Complaint:
        """With one prefetch stage, the Interwave loop leaves a barrier to XDL's multiply, which
        WMMA's lacks. So a block of several waves overwrites LDS while it is being read."""
        return (stages == 1 and block > 32) and (
            f"Interwave with one prefetch stage makes {block // 32} waves race for LDS"
        )

    @interwave.add(Kind.ADVICE, "no-interwave", [])
    def _() -> Complaint:
        """Where Interwave is legal, it gives the same kernel as Default."""
        return "a duplicate"
