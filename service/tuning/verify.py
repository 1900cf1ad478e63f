"""Running instances for their correctness alone, as `check --run` does."""

from collections.abc import Iterator, Sequence
from math import ceil

from cktune.hip.builds.builder import LARGEST_BATCH, Build
from cktune.hip.executor import LocalExecutor
from cktune.hip.results import Failure, Measurement, Outcome
from cktune.solver import Instance, Problem
from cktune.solver.engine.small_shapes import probes


def prove(
    executor: LocalExecutor,
    instances: Sequence[Instance],
    problem: Problem | None,
    workers: int,
    *,
    draft: bool = False,
) -> Iterator[Measurement]:
    """One result for each instance, in order: its first failure, or else its last success.

    With no problem, each instance runs on small problems that take every path through it. A back
    end that runs the IR cannot judge the compiler, so a draft always serves there.
    """

    def verify(instance: Instance, build: Build | Failure) -> Measurement:
        if isinstance(build, Failure):
            return Measurement.failed(instance, build)
        result = Measurement(instance, Outcome.UNSUPPORTED, "no test problem fits this instance")
        for each in [problem] if problem else probes(instance, executor.device.target):
            plan = executor.plan(build, each)
            if isinstance(plan, Failure):
                return Measurement.failed(instance, plan, each)
            result = executor.measure(plan, give_up_ms=None)
            if not result.ok:
                return Measurement.failed(instance, Failure(result.outcome, result.message), each)
        return result

    def run(batch: Sequence[Instance]) -> list[Measurement]:
        return list(map(verify, batch, executor.build(batch, draft=draft)))

    draft = draft or not executor.device.backend.runs_machine_code
    if problem:
        executor.check_room(problem)
    size = min(max(ceil(len(instances) / workers), 1), LARGEST_BATCH if draft else 1)
    with executor.processes.pool(workers) as pool:
        batches = (instances[start : start + size] for start in range(0, len(instances), size))
        for results in pool.map(run, batches):
            yield from results
