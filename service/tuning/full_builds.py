"""The full builds that a final needs. Those of the best stock instances can start before it."""

from collections.abc import Callable, Hashable
from concurrent.futures import Executor as Pool
from concurrent.futures import Future

from cktune.codegen import cpp_type
from cktune.service.tuning.executors import Executor
from cktune.solver import Instance, Problem

Use = tuple[Instance, Problem]


class FullBuilds:
    """The executor has a build cached once it is complete."""

    def __init__(self, executor: Executor, pool: Pool, workers: int) -> None:
        self._executor, self._pool, self._workers = executor, pool, workers
        self._builds: dict[Use, Future[object]] = {}

    def start(self, uses: list[Use], *, early: bool = False) -> None:
        """One compile for each C++ type, or for each set of its kernels if there are workers
        enough. `early` builds leave most of the workers to the search."""
        room = self._workers // 4 if early else self._workers
        groups = _grouped(uses, lambda use: cpp_type(use[0]))
        if len(groups) < room:
            finer = [
                part
                for group in groups
                for part in _grouped(group, lambda use: self._executor.kernels(*use))
            ]
            groups = finer if len(finer) <= room else groups
        for own in groups[: room if early else None]:
            self._builds |= dict.fromkeys(own, self._pool.submit(self._build, own))

    def complete(self, uses: list[Use]) -> None:
        """The end of the search's budget may have stopped an early build, which then runs again."""
        try:
            self.start([use for use in uses if use not in self._builds])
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


def _grouped(uses: list[Use], key: Callable[[Use], Hashable]) -> list[list[Use]]:
    groups: dict[Hashable, list[Use]] = {}
    for use in uses:
        groups.setdefault(key(use), []).append(use)
    return list(groups.values())
