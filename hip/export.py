"""A verified instance, made ready to run in another program: its recorded call, and its code."""

from dataclasses import replace
from functools import partial

from cktune.hip.builds.builder import Build
from cktune.hip.builds.code_object import read_kernels
from cktune.hip.executor import LocalExecutor
from cktune.hip.results import Backend, Failure
from cktune.hip.run.recording import Launch, Step, code_digest, record
from cktune.solver import Problem


def export(
    executor: LocalExecutor, build: Build, problem: Problem
) -> tuple[tuple[Step, ...], dict[str, bytes]] | Failure:
    """Verifies this very build first. The code is keyed on its digest."""
    plan = executor.plan(build, problem)
    if isinstance(plan, Failure):
        return plan
    if not (result := executor.measure(plan, give_up_ms=None)).ok:
        return Failure(result.outcome, result.message)
    layouts = {name: facts.arguments for name, facts in read_kernels(build.code_object).items()}
    task = partial(record, program=plan.program, problem=problem, layouts=layouts)
    steps = executor.runtimes.call(Backend.CPU, executor.device.target.name, task, seconds=120)
    if isinstance(steps, Failure):
        return steps
    lowered, code = {each.name: each for each in plan.program.kernels}, {}

    def with_code(step: Launch) -> Launch:
        own = lowered.get(step.name)
        content = (own.path if own else build.code_object).read_bytes()
        code[key := code_digest(content)] = content
        is_persistent = bool(build.instance.params.get("persistent"))
        lds_bytes = own.lds_bytes if own else 0
        return replace(step, code=key, lds_bytes=lds_bytes, is_persistent=is_persistent)

    return tuple(with_code(x) if isinstance(x, Launch) else x for x in steps), code
