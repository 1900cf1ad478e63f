"""When no instance is legal for a problem: what else would be served."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from cktune.solver.errors import InputError
from cktune.solver.hardware.targets import TARGETS, Target
from cktune.solver.model.family import Family
from cktune.solver.model.problem import Problem
from cktune.solver.ops import OPS

Serving = Callable[[Problem, Target], list[Family]]  # the families that have an instance


def alternatives(problem: Problem, target: Target, serving: Serving) -> list[str]:
    """Each in words. Another family is the least change, and so is given alone."""
    if families := serving(problem, target):
        return [f"the family {family.name}" for family in families]
    found = [words for words, other in _variants(problem) if serving(other, target)]
    found = found or [
        f"{first} and {second}"
        for i, (first, once) in enumerate(_variants(problem))
        for second, twice in list(_variants(once))[i:]
        if serving(twice, target)
    ]
    if names := [each.name for each in TARGETS.values() if serving(problem, each)]:
        found.append(f"one of the targets {', '.join(names)}")
    return found


def _variants(problem: Problem) -> Iterator[tuple[str, Problem]]:
    yield from OPS[problem.op].variants(problem)
    if problem.epilogue != "none":
        yield (
            f"no epilogue, with {problem.epilogue} as its own step",
            replace(problem, epilogue="none"),
        )
    if problem.dtype != "fp16":
        with suppress(InputError):  # scales, for one, go with 8-bit types alone
            yield "fp16", replace(problem, dtype="fp16")
