"""The full builds that a final needs. Those of the best stock instances can start before it."""

from collections.abc import Iterable
from concurrent.futures import Executor as Pool
from concurrent.futures import Future

from cktune.codegen import cpp_type
from cktune.service.tuning.executors import Executor
from cktune.solver import Instance, Problem

Use = tuple[Instance, Problem]


class FullBuilds:
    """Each C++ type is built once, for all of its problems. The executor then has it cached."""

    def __init__(self, executor: Executor, pool: Pool) -> None:
        self._executor, self._pool = executor, pool
        self._builds: dict[Use, Future[object]] = {}

    def start(self, uses: Iterable[Use], most_types: int | None = None) -> None:
        by_type: dict[str, list[Use]] = {}
        for use in uses:
            by_type.setdefault(cpp_type(use[0]), []).append(use)
        for own in list(by_type.values())[:most_types]:
            self._builds |= dict.fromkeys(own, self._pool.submit(self._build, own))

    def complete(self, uses: list[Use]) -> None:
        """The end of the search's budget may have stopped an early build, which then runs again."""
        try:
            self.start(use for use in uses if use not in self._builds)
            self.start([use for use in uses if self._builds[use].exception()])
            for use in uses:
                self._builds[use].result()
        except BaseException:
            self._executor.processes.pause()
            self._pool.shutdown(cancel_futures=True)
            raise

    def _build(self, uses: list[Use]) -> object:
        instances, problems = zip(*uses, strict=True)
        return self._executor.build(instances, problems=problems)
