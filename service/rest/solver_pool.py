"""The solver runs in child processes, where it can be stopped and does not slow the look-ups."""

import faulthandler
import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import anyio
from anyio import to_process

from cktune.solver import CktuneError

SOLVER_SECONDS = 20
SOLVERS = 2
MOST_WAITING = 16

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class BusyError(CktuneError):
    """Too many questions are waiting."""


class SolverTimeoutError(CktuneError):
    """The solver ran out of time."""


class SolverPool:
    def __init__(self) -> None:
        self._turns = anyio.Semaphore(SOLVERS)

    async def ask(self, question: Callable[[*Ts], T], *arguments: *Ts) -> T:
        if self._turns.statistics().tasks_waiting >= MOST_WAITING:
            raise BusyError(f"{MOST_WAITING} questions are waiting for the solver; try again later")
        async with self._turns:
            with anyio.move_on_after(SOLVER_SECONDS):
                return await to_process.run_sync(
                    _answer, SOLVER_SECONDS, question, arguments, cancellable=True
                )
        raise SolverTimeoutError(
            f"the solver's limit of {SOLVER_SECONDS} s ran out; ask for less at a time, "
            "or use the command line, which has no limit"
        )


def _answer(seconds: float, question: Callable[[*Ts], T], arguments: tuple[*Ts]) -> T:
    gc.set_threshold(50_000)  # the solver makes many objects, and little garbage
    with Path(os.devnull).open("w") as nowhere:
        # The child ends itself at the limit, in case the server was killed and cannot end it.
        faulthandler.dump_traceback_later(seconds + 1, exit=True, file=nowhere)
        try:
            return question(*arguments)
        finally:
            faulthandler.cancel_dump_traceback_later()
