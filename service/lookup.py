"""Answering from the store: the problem's own winner, a near shape's, or the model's best."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from math import log
from typing import Any

from cktune.hip.outcomes import Environment
from cktune.hip.runtimes import Backend
from cktune.hip.toolchain import PINNED_CK
from cktune.service.answer import Answer
from cktune.service.questions import predicted_json, unrun_json
from cktune.service.schemas import Asker
from cktune.service.store import Store
from cktune.solver import Instance, Problem, Target, find_target
from cktune.solver.verdict import violations

_NEAR = 4.0  # the furthest that a shape can be and still say more than the estimate

# By target and back end, the one in use: what an asker that names none is taken to have.
Compilers = Mapping[tuple[str, str], str]


@dataclass(frozen=True)
class Setup:
    """What the asker has. A `None` is unknown."""

    compute_units: int | None = None
    compiler: str | None = None  # a part of its version
    ck: str = PINNED_CK

    @classmethod
    def of(cls, asker: Asker) -> "Setup":
        target, units = find_target(asker.arch), asker.compute_units
        if "".join(filter(str.isalnum, asker.arch)).upper().endswith(target.products[0].upper()):
            units = units or target.chip.compute_units  # the one card whose figures are known
        return cls(units, asker.compiler, asker.ck or PINNED_CK)

    def differences(self, environment: Environment) -> list[str]:
        is_amd = environment.backend == Backend.ROCM
        differs = {
            "compute_units": is_amd and self.compute_units not in (None, environment.compute_units),
            "ck": self.ck != environment.ck,
            "compiler": (self.compiler or "") not in environment.compiler,
        }
        return [name for name, is_other in differs.items() if is_other]

    def preference(self, answer: Answer) -> tuple[int | bool, ...]:
        """An AMD time beats any other; then the asker's setup, and plain flags."""
        environment, differs = answer.environment, self.differences(answer.environment)
        rank = list(Backend).index(Backend(environment.backend))
        others = (name in differs for name in ("compute_units", "ck", "compiler"))
        return rank, *others, bool(environment.flags)


USUAL = Setup()


def stored_answer(
    store: Store, problem: Problem, target: Target, setup: Setup = USUAL
) -> Answer | None:
    """The newest wins a tie."""
    return min(store.winners(problem, target.name), key=setup.preference, default=None)


def near_winners(
    store: Store, problem: Problem, target: Target, backend: str | None = None, setup: Setup = USUAL
) -> Iterator[tuple[Answer, Instance]]:
    """The winners of near shapes, nearest first, each as a legal instance for `problem`."""

    def distance(other: Problem) -> float:
        # The best tile depends most on N, and little on M or K once they are large.
        pairs = zip((*problem.gemm, problem.gemms), (*other.gemm, other.gemms), strict=True)
        return sum(w * abs(log(a / b)) for w, (a, b) in zip((0.5, 4, 1, 0.5), pairs, strict=True))

    for other in sorted(store.relatives(problem, target.name), key=distance):
        if distance(other) > _NEAR:
            return
        for answer in sorted(store.winners(other, target.name), key=setup.preference):
            instance = answer.best.instance.fitted(problem)
            is_wanted = backend in (None, answer.environment.backend)
            if is_wanted and not violations(instance, target, problem):
                yield answer, instance
                break


def exact_json(winners: list[Answer], setup: Setup, compilers: Compilers) -> dict[str, Any]:
    """The best for `setup` among one problem's winners, which come newest first."""
    answer = min(winners, key=setup.preference)
    found: dict[str, Any] = answer.to_json() | _marks(answer.environment, setup, compilers)
    if "compute_units" in found.get("differs", ()):  # not timed on the GPU asked about
        for instance in filter(None, (found["best"], found["stock"])):
            instance["evidence"] = "verified"
    return found | {"match": "exact"}


def _marks(environment: Environment, setup: Setup, compilers: Compilers) -> dict[str, Any]:
    compiler = setup.compiler or compilers.get((environment.arch, environment.backend))
    differs = replace(setup, compiler=compiler).differences(environment)
    return {"differs": differs} if differs else {}


def stored_json(
    store: Store, problem: Problem, target: Target, setup: Setup, compilers: Compilers
) -> dict[str, Any] | None:
    """An exact or a nearest match."""
    if winners := store.winners(problem, target.name):
        return exact_json(winners, setup, compilers)
    for answer, instance in near_winners(store, problem, target, setup=setup):
        return unrun_json(instance, problem, target) | {
            "match": "nearest",
            **_marks(answer.environment, setup, compilers),
            "tuned_for": answer.problem.to_json(),
            "source": {
                "evidence": answer.evidence,
                "time_ms": answer.best.time_ms,
                "environment": asdict(answer.environment),
            },
        }
    return None


def best_json(
    store: Store, problem: Problem, target: Target, setup: Setup = USUAL
) -> dict[str, Any]:
    """What `GET /v1/best` says. Only an exact match has been run on this problem."""
    stored = stored_json(store, problem, target, setup, store.compilers())
    return stored or predicted_json(problem, target)
