"""Answering from the store: the problem's own winner, a near shape's, or the model's best."""

from collections.abc import Iterator
from dataclasses import replace
from math import log
from typing import Any

from cktune.codegen import instance_json
from cktune.hip.runtimes import Backend
from cktune.service.answer import Answer
from cktune.service.store import Store
from cktune.solver import Instance, Problem, Signature, Space, Target
from cktune.solver.verdict import violations

_NEAR = 4.0  # the furthest that a shape can be and still say more than the estimate


def stored_answer(store: Store, problem: Problem, target: Target) -> Answer | None:
    return min(store.winners(problem, target.name), key=_preference, default=None)


def _preference(answer: Answer) -> tuple[int, bool, bool]:
    """An AMD time beats any other; then the pinned CK, and plain flags. The newest wins a tie."""
    environment = answer.environment
    rank = list(Backend).index(Backend(environment.backend))
    return rank, answer.is_stale, bool(environment.flags)


def near_winners(
    store: Store, problem: Problem, target: Target, backend: str | None = None
) -> Iterator[tuple[Answer, Instance]]:
    """The winners of near shapes, nearest first, each as a legal instance for `problem`."""

    def distance(other: Problem) -> float:
        # The best tile depends most on N, and little on M or K once they are large.
        pairs = zip((*problem.gemm, problem.gemms), (*other.gemm, other.gemms), strict=True)
        return sum(w * abs(log(a / b)) for w, (a, b) in zip((0.5, 4, 1, 0.5), pairs, strict=True))

    for other in sorted(store.relatives(problem, target.name), key=distance):
        if distance(other) > _NEAR:
            return
        for answer in sorted(store.winners(other, target.name), key=_preference):
            instance = replace(answer.best.instance, signature=Signature.of(problem))
            is_wanted = backend in (None, answer.environment.backend)
            if is_wanted and not violations(instance, target, problem):
                yield answer, instance
                break


def best_json(store: Store, problem: Problem, target: Target) -> dict[str, Any]:
    """What `GET /v1/best` says. Only an exact match has been run on this problem."""
    if answer := stored_answer(store, problem, target):
        return answer.to_json() | {"match": "exact"}
    match: dict[str, Any]
    if near := next(near_winners(store, problem, target), None):
        instance, match = near[1], {"match": "nearest", "tuned_for": near[0].problem.to_json()}
    else:
        instance, match = next(Space(problem, arch=target).ranked()), {"match": "predicted"}
    return {
        "problem": problem.to_json(),
        "arch": target.name,
        "best": instance_json(instance) | {"time_ms": None, "device": None},
        "stock": None,
        "speedup": None,
        **match,
    }
