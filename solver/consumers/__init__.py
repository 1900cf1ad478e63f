"""The programs that `--for` names. Each gives the wrapper through which it runs a problem."""

from collections.abc import Callable

from cktune.solver.consumers import aiter
from cktune.solver.errors import unknown
from cktune.solver.model.problem import Problem
from cktune.solver.model.wrapper import Wrapper

CONSUMERS: dict[str, Callable[[Problem], Wrapper]] = {"aiter": aiter.module_for}


def checked_consumer(name: str | None) -> str | None:
    if name is not None and name not in CONSUMERS:
        raise unknown("consumer", name, CONSUMERS)
    return name


def find_wrapper(consumer: str | None, problem: Problem) -> Wrapper | None:
    """Raises `InputError` if the consumer does not run the problem on CK."""
    name = checked_consumer(consumer)
    return CONSUMERS[name](problem) if name else None
