"""The loop over K has one LDS buffer. While the waves multiply one step, the loads of the next step
are under way. With two prefetch stages, or pipeline v2, so are the loads of the step after that.
The Interwave scheduler gives a wave priority while it multiplies, so that the waves of a SIMD take
turns.
"""

from cktune.solver.kernels.matrix.kernel import Kernel, Loop
from cktune.solver.kernels.matrix_cost import Buffers
from cktune.solver.model.parameter import Parameter
from cktune.solver.model.problem import Mnk
from cktune.solver.model.rules import Complaint, Derived, RuleBook, always, derived, rule_set

_PIPELINE = "gridwise_gemm_pipeline_v1.hpp"
SCHEDULER = Parameter(
    "LoopSched",
    "How waves share a SIMD.",
    ("Default", "Interwave"),
    enum="LoopScheduler",
    affects_cost=False,
)
VERSION = Parameter(
    "PipelineVer",
    "v2 loads a step earlier than v1, with no second set of registers.",
    ("v1", "v2", "v4", "weight_only"),
    cuda="main loop",
    enum="PipelineVersion",
)


def loop(
    *, has_version: bool = True, is_wmma: bool = False, prefetch: str = "NumGemmKPrefetchStage"
) -> Loop:
    """`prefetch` is the op's name for the number of prefetch stages."""
    version = derived(VERSION.name)(str) if has_version else always("v1")
    stages = derived(prefetch, version)(lambda count, name: 2 if name == "v2" else count)

    @derived(prefetch, version)
    def buffers(count: int, name: str) -> Buffers:
        return Buffers(2, 1, lds=1) if name == "v2" else Buffers(count, count, lds=1)

    @rule_set
    def loop_rules(rules: RuleBook, kernel: Kernel) -> None:
        if has_version:
            rules.template("pipeline", [version], "gridwise_gemm_pipeline_selector.hpp")(_is_known)

        @rules.template("prefetch", [stages], _PIPELINE)
        def _(count: int) -> Complaint:
            """Pipeline v1 has 1 or 2 prefetch stages."""
            return count > 2 and f"{prefetch} is {count}, not 1 or 2"

        @rules.problem("even-steps", [stages, "KPerBlock", kernel.grid.gemm], _PIPELINE)
        def _(count: int, k: int, gemm: Mnk) -> Complaint:
            """A loop that has two steps under way takes an even number of steps."""
            steps = -(-gemm.k // k)
            return (count == 2 and steps % 2 == 1) and (
                f"the GEMM's K={gemm.k} is {steps} steps of KPerBlock={k}, an odd number"
            )

        @rules.advice("one-trick", [prefetch, SCHEDULER.name, version])
        def _(count: int, scheduler: str, name: str) -> Complaint:
            """The loop uses at most one of a second prefetch stage, Interwave and pipeline v2."""
            tricks = (count > 1) + (scheduler != "Default") + (name != "v1")
            return tricks > 1 and "too many tricks"

        for copy in kernel.copies:

            @rules.advice("lds-padding", [copy.extra])
            def _(extra: int) -> Complaint:
                """LDS has one row of padding."""
                return extra != 1 and "bank conflicts"

        if is_wmma:
            rules.include(_wmma_rules(stages))

    meaning = "Steps whose tiles a thread holds in registers."
    return Loop(
        leading=(Parameter(prefetch, meaning, (1, 2), cuda="stages"),),
        trailing=(SCHEDULER, VERSION) if has_version else (SCHEDULER,),
        stages=stages,
        buffers=buffers,
        step_multiple=stages,
        rules=loop_rules,
        introduction=__doc__,
    )


def _is_known(version: str) -> Complaint:
    """The pipeline is v1 or v2. The other versions belong to other device ops."""
    return version not in ("v1", "v2") and f"PipelineVer is {version}, not v1 or v2"


@rule_set
def _wmma_rules(rules: RuleBook, stages: Derived) -> None:
    interwave = rules.where([SCHEDULER.name], lambda scheduler: scheduler == "Interwave")

    @interwave.template("interwave-barrier", [stages, "BlockSize"], _PIPELINE)
    def _(count: int, block: int) -> Complaint:
        """With one prefetch stage, the Interwave loop leaves a barrier to XDL's multiply, and
        WMMA's multiply has no barrier. So in a block of several waves, one wave overwrites LDS
        while another reads."""
        return (count == 1 and block > 32) and (
            f"Interwave with one prefetch stage makes {block // 32} waves race for LDS"
        )

    @interwave.advice("no-interwave", [])
    def _() -> Complaint:
        """With WMMA, a legal Interwave gives the same kernel as Default."""
        return "a duplicate"
