"""`cktune serve` for the page's tests: a job's executor is a fake of its target and back end."""

from dataclasses import replace

from network_executor import NetworkExecutor

from cktune.service.cli import main
from cktune.service.jobs import scheduler
from cktune.service.tuning import executors
from fakes import FakeExecutor


class Executors:
    @staticmethod
    def open(target, backend, **options):
        """On `cuda`, the builds after the third measurement never end."""
        kind = FakeExecutor if backend == "cuda" else NetworkExecutor
        executor = kind(arch=target.name, backend=backend or "rocm")
        executor.device, executor.stall_after = replace(executor.device, target=target), 3
        return executor.open(target, backend, **options)


if __name__ == "__main__":
    executors.LocalExecutor, scheduler.POLL_SECONDS = Executors, 0.1
    main()
