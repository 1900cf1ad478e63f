"""What a job for a whole workload is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass

from cktune.service.request import Options
from cktune.solver import CktuneError, InputError, Instance, NotFoundError, Problem, Space, Target
from cktune.solver.readers.workload import Layer, Refusal, Workload
from cktune.solver.targets import Chip

MOST_LAYERS = 2000


@dataclass(frozen=True, kw_only=True)
class WorkloadRequest(Options):
    """`trials` and `pick` count rows."""

    workload: Workload
    pick: int | None = None
    baseline: tuple[Instance, ...] = ()

    def __post_init__(self) -> None:
        if (count := len(self.workload.layers)) > MOST_LAYERS:
            raise InputError(
                f"the workload has {count:,} distinct problems; a job takes up to {MOST_LAYERS:,}"
            )

    def space(self, problem: Problem, target: Target, chip: Chip | None = None) -> Space:
        return Space(problem, arch=target, family=self.family, pins=self.pins, chip=chip)

    def check(self, target: Target) -> None:
        """Raise now, with no compiler, if not one layer can be tuned."""
        self.sift(lambda problem: self.space(problem, target), first_only=True)

    def sift(
        self, open_space: Callable[[Problem], Space], *, first_only: bool = False
    ) -> tuple[dict[Layer, Space], list[Refusal]]:
        """The layers that have a space, and why the others have none."""
        spaces: dict[Layer, Space] = {}
        errors: dict[Layer, CktuneError] = {}
        for layer in self.workload.layers:
            try:
                spaces[layer] = open_space(layer.problem)
            except CktuneError as error:
                errors[layer] = error
            if spaces and first_only:
                break
        refusals = [Refusal(x.line, str(error), x.weight) for x, error in errors.items()]
        refusals = merged([*self.workload.refusals, *refusals])
        if spaces:
            return spaces, refusals
        # One cause for all, such as a misspelt pin, keeps its own kind of error.
        if len(set(map(str, errors.values()))) == 1 and not self.workload.refusals:
            raise next(iter(errors.values()))
        raise NotFoundError("\n".join(["no problem can be tuned", *map(str, refusals)]))


def merged(refusals: list[Refusal]) -> list[Refusal]:
    """One for each reason, in the order of the file."""
    by_reason: dict[str, Refusal] = {}
    for refusal in sorted(refusals):
        first = by_reason.get(refusal.reason, Refusal(refusal.line, refusal.reason, 0))
        by_reason[refusal.reason] = Refusal(first.line, first.reason, first.count + refusal.count)
    return list(by_reason.values())
