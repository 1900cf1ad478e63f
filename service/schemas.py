"""The bodies of REST requests. Only typed values get past here, never text for a compiler."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from cktune.service.request import MOST_TRIALS, Request, read_budget
from cktune.solver import find_target, read_problem

_Count = Annotated[StrictInt, Field(ge=0, le=MOST_TRIALS)]


class JobRequest(BaseModel):
    """The options of `cktune tune`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    problem: str
    arch: str
    epilogue: str | None = None
    family: str | None = None
    set: dict[str, StrictInt | str | list[StrictInt] | list[list[StrictInt]]] = {}
    trials: _Count | None = None
    budget: str | None = None
    stock: _Count | Literal["all"] | None = None

    def to_request(self) -> Request:
        return Request(
            problem=read_problem(self.problem, epilogue=self.epilogue),
            target=find_target(self.arch),
            family=self.family,
            pins=self.set,
            trials=self.trials,
            budget_seconds=None if self.budget is None else read_budget(self.budget),
            stock=self.stock,
        )
