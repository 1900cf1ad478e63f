"""The bodies of REST requests. Only typed values get past here, never text for a compiler."""

import hashlib
import io
import re
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from cktune.codegen import instance_line, read_instances
from cktune.service.request import MOST_LAYERS, MOST_TRIALS, Request, read_budget
from cktune.solver import InputError, Instance, Problem, find_target, read_problem
from cktune.solver.model.accuracy import LARGEST_MAX_ERROR
from cktune.solver.readers import LONGEST_LINE, read_directions
from cktune.solver.readers.files import Given
from cktune.solver.readers.short import EXAMPLE
from cktune.solver.readers.workload import Layer, Workload, read_workload

LARGEST_BODY = 2**20
MOST_INSTANCES = 200  # in one answer of the solver, or in a baseline
MOST_PROBLEMS = 1000  # in a batch
LARGEST_PAGE = 200
BYTE_ORDER_MARK = "\ufeff"  # a file's text may come with it

Name = Annotated[str, Field(max_length=200)]
Arch = Annotated[Name, Field(examples=["gfx1030"])]
ProblemLine = Annotated[str, Field(max_length=LONGEST_LINE, examples=[EXAMPLE])]
BackendName = Literal["rocm", "cuda", "cpu"]
_Count = Annotated[StrictInt, Field(ge=0, le=MOST_TRIALS)]
_Limit = Annotated[StrictInt, Field(ge=1, le=MOST_INSTANCES)]
_MaxError = Annotated[
    float,
    Field(ge=1, le=LARGEST_MAX_ERROR, description="A multiple of the unsplit kernel's rms error."),
]
_Pins = dict[Name, StrictInt | str | list[StrictInt] | list[str] | list[list[StrictInt]]]


class Body(BaseModel):
    # Any limit on a string also refuses text that is not Unicode, which could not be sent back.
    model_config = ConfigDict(extra="forbid", frozen=True, str_max_length=LARGEST_BODY)


class Asker(BaseModel):
    """The GPU and the toolchain that a look-up is for."""

    arch: Arch
    epilogue: Name | None = None
    compute_units: Annotated[int, Field(ge=1, le=10_000)] | None = None
    compiler: Annotated[Name | None, Field(description="A part of its version.")] = None
    ck: Annotated[Name | None, Field(description="The digest of its headers.")] = None
    backend: Annotated[
        BackendName | None, Field(description="Only its results. With cuda, by NVIDIA time.")
    ] = None
    max_error: _MaxError | None = None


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
    layout: Name | None = None
    epilogue: Name | None = None
    set: _Pins = {}
    max_error: _MaxError | None = None
    limit: _Limit | None = None
    sample: _Limit | None = None
    seed: StrictInt = 0


class CheckRequest(Body):
    """The options of `cktune check`. `instances` is instance lines, or C++ source."""

    arch: Arch
    instances: str | list[str]
    problem: ProblemLine | None = None
    epilogue: Name | None = None


class LayerRequest(Body):
    problem: ProblemLine
    weight: Annotated[StrictInt, Field(ge=1, le=10**12)] = 1
    line: Annotated[StrictInt, Field(ge=0, le=10**12)] = 0
    names: Annotated[list[str], Field(max_length=8)] = []


class JobRequest(Body):
    """The options of `cktune tune`. A `workload` is a file's text, or its layers."""

    problem: ProblemLine | None = None
    workload: str | Annotated[list[LayerRequest], Field(max_length=MOST_LAYERS)] | None = None
    arch: Arch
    epilogue: Name | None = None
    family: Name | None = None
    set: _Pins = {}
    backend: BackendName | None = None
    trials: _Count | None = None
    budget: Name | None = None
    stock: _Count | Literal["all"] | None = None
    max_error: _MaxError | None = None
    pick: Annotated[_Count, Field(ge=1)] | None = None
    baseline: str | None = None

    @classmethod
    def of(cls, request: Request) -> "JobRequest":
        same = ("family", "backend", "trials", "stock", "max_error", "pick")
        body: dict[str, Any] = {name: getattr(request, name) for name in same}
        body |= {
            "arch": request.target and (request.target.product or request.target.name),
            "set": request.pins,
            "budget": request.budget_seconds and f"{request.budget_seconds:f}s",
            "baseline": "\n".join(map(instance_line, request.baseline)) or None,
        }
        body["workload"] = [
            LayerRequest(problem=str(x.problem), weight=x.weight, line=x.line, names=list(x.names))
            for x in request.workload.layers
        ]
        return cls(**body)

    def to_request(self) -> Request:
        if (self.problem is None) == (self.workload is None):
            raise InputError("a job needs either `problem` or `workload`")
        if self.problem is not None and (self.pick or self.baseline):
            raise InputError("`pick` and `baseline` are for a `workload`, which may be one line")
        return Request(
            workload=self._workload(),
            target=find_target(self.arch),
            family=self.family and self.family.lower(),
            pins=self.set,
            backend=self.backend,
            trials=self.trials,
            budget_seconds=None if self.budget is None else read_budget(self.budget),
            stock=self.stock,
            max_error=self.max_error,
            pick=self.pick,
            baseline=() if self.baseline is None else _baseline(self.baseline),
        )

    def digest(self) -> str:
        """Equal for two bodies that ask the same, however each spells it."""
        pins = {name: str(re.findall(r"\w+", str(self.set[name]))) for name in sorted(self.set)}
        target = replace(find_target(self.arch), product=None)  # its figures say which one it is
        request = replace(self.to_request(), pins=pins, target=target)
        return hashlib.sha256(repr((self.problem is None, request)).encode()).hexdigest()

    def _workload(self) -> Workload:
        if self.problem is not None:
            return Workload.of_line(read_directions(self.problem, epilogue=self.epilogue))
        if isinstance(self.workload, str):
            text = io.StringIO(self.workload.removeprefix(BYTE_ORDER_MARK), newline=None)
            return read_workload(text, Given(epilogue=self.epilogue))
        layers: dict[Problem, Layer] = {}
        for number, each in enumerate(self.workload or (), 1):
            try:
                problem = read_problem(each.problem, epilogue=self.epilogue)
            except InputError as error:
                raise InputError(f"layer {number}: {error}") from None
            first = layers.get(problem, Layer(problem, 0, each.line or number, tuple(each.names)))
            layers[problem] = replace(first, weight=first.weight + each.weight)
        return Workload(tuple(layers.values()))


def _baseline(text: str) -> tuple[Instance, ...]:
    entries = read_instances(text.removeprefix(BYTE_ORDER_MARK))
    if errors := [entry.error for entry in entries if not entry.instance]:
        raise InputError(f"cannot read the baseline: {errors[0]}")
    if not 1 <= len(entries) <= MOST_INSTANCES:
        raise InputError(
            f"the baseline holds {len(entries)} instances; it takes 1 to {MOST_INSTANCES}"
        )
    return tuple(dict.fromkeys(entry.instance for entry in entries if entry.instance))
