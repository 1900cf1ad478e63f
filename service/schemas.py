"""The bodies of REST requests. Only typed values get past here, never text for a compiler."""

import hashlib
import re
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from cktune.service.request import MOST_TRIALS, Request, read_budget
from cktune.solver import find_target, read_problem
from cktune.solver.readers import LONGEST_LINE
from cktune.solver.readers.short import EXAMPLE

LARGEST_BODY = 2**20
MOST_INSTANCES = 200  # in one answer of the solver
MOST_PROBLEMS = 1000  # in a batch or a workload
LARGEST_PAGE = 200

Name = Annotated[str, Field(max_length=200)]
Arch = Annotated[Name, Field(examples=["gfx1030"])]
ProblemLine = Annotated[str, Field(max_length=LONGEST_LINE, examples=[EXAMPLE])]
BackendName = Literal["rocm", "cuda", "cpu"]
_Count = Annotated[StrictInt, Field(ge=0, le=MOST_TRIALS)]
_Limit = Annotated[StrictInt, Field(ge=1, le=MOST_INSTANCES)]
_Pins = dict[Name, StrictInt | str | list[StrictInt] | list[str] | list[list[StrictInt]]]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Asker(BaseModel):
    """The GPU and the toolchain that a look-up is for."""

    arch: Arch
    epilogue: Name | None = None
    compute_units: Annotated[int, Field(ge=1, le=10_000)] | None = None
    compiler: Annotated[Name | None, Field(description="A part of its version.")] = None
    ck: Annotated[Name | None, Field(description="The digest of its headers.")] = None


class BestQuery(Asker):
    problem: ProblemLine


class BatchRequest(Asker, Body):
    problems: Annotated[list[ProblemLine], Field(max_length=MOST_PROBLEMS)]


class SolveRequest(Body):
    """The options of `cktune solve`."""

    arch: Arch
    problem: ProblemLine | None = None
    op: Name | None = None
    family: Name | None = None
    dtype: Name | None = None
    epilogue: Name | None = None
    set: _Pins = {}
    limit: _Limit | None = None
    sample: _Limit | None = None
    seed: StrictInt = 0


class CheckRequest(Body):
    """The options of `cktune check`. `instances` is instance lines, or C++ source."""

    arch: Arch
    instances: str | list[str]
    problem: ProblemLine | None = None
    epilogue: Name | None = None


class JobRequest(Body):
    """The options of `cktune tune`."""

    problem: ProblemLine
    arch: Arch
    epilogue: Name | None = None
    family: Name | None = None
    set: _Pins = {}
    backend: BackendName | None = None
    trials: _Count | None = None
    budget: Name | None = None
    stock: _Count | Literal["all"] | None = None

    @classmethod
    def of(cls, request: Request) -> "JobRequest":
        options = {
            "problem": str(request.problem),
            "arch": request.target and request.target.name,
            "set": request.pins,
            "budget": request.budget_seconds and f"{request.budget_seconds:f}s",
        }
        same = ("family", "backend", "trials", "stock")
        return cls.model_validate(options | {name: getattr(request, name) for name in same})

    def to_request(self) -> Request:
        return Request(
            problem=read_problem(self.problem, epilogue=self.epilogue),
            target=find_target(self.arch),
            family=self.family,
            pins=self.set,
            backend=self.backend,
            trials=self.trials,
            budget_seconds=None if self.budget is None else read_budget(self.budget),
            stock=self.stock,
        )

    def digest(self) -> str:
        """Equal for two bodies that ask the same, however each spells it."""
        pins = {name: str(re.findall(r"\w+", str(self.set[name]))) for name in sorted(self.set)}
        meaning = replace(self.to_request(), pins=pins, family=self.family and self.family.lower())
        return hashlib.sha256(repr(meaning).encode()).hexdigest()
