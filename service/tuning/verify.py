"""Running instances for their correctness alone, as `check --run` does."""

from collections.abc import Iterator, Sequence
from math import ceil

from cktune.hip.builds.builder import LARGEST_BATCH, Build
from cktune.hip.executor import Bench
from cktune.hip.results import Failure, Measurement, Outcome
from cktune.solver import Instance, Problem
from cktune.solver.engine.probes import probes


def prove(
    bench: Bench,
    instances: Sequence[Instance],
    problem: Problem | None,
    workers: int,
    *,
    draft: bool = False,
) -> Iterator[Measurement]:
    """One result for each instance, in order: its first failure, or else its last success.

    With no problem, each runs on small ones that take every path through it. A back end that
    runs the IR cannot judge the compiler, so a draft always serves there.
    """

    def verify(instance: Instance, build: Build | Failure) -> Measurement:
        if isinstance(build, Failure):
            return Measurement.failed(instance, build)
        result = Measurement(instance, Outcome.UNSUPPORTED, "no test problem fits this instance")
        for each in [problem] if problem else probes(instance, bench.device.target):
            plan = bench.plan(build, each)
            if isinstance(plan, Failure):
                return Measurement.failed(instance, plan, each)
            result = bench.measure(plan, give_up_ms=None)
            if not result.ok:
                return Measurement.failed(instance, Failure(result.outcome, result.message), each)
        return result

    def run(batch: Sequence[Instance]) -> list[Measurement]:
        return list(map(verify, batch, bench.build(batch, draft=draft)))

    draft = draft or not bench.device.backend.runs_machine_code
    if problem:
        bench.check_room(problem)
    size = min(max(ceil(len(instances) / workers), 1), LARGEST_BATCH if draft else 1)
    with bench.processes.pool(workers) as pool:
        batches = (instances[start : start + size] for start in range(0, len(instances), size))
        for results in pool.map(run, batches):
            yield from results
