"""The bodies of REST requests. Only typed values get past here, never text for a compiler."""

import hashlib
import io
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, model_validator

from cktune.codegen import instance_line
from cktune.codegen.aiter.tuned import Tuned
from cktune.codegen.formats import FORMATS, Output, consumer_for
from cktune.codegen.miopen import MiopenDbs
from cktune.service import queries
from cktune.service.request import (
    BACKEND_NAMES,
    MOST_LAYERS,
    MOST_TRIALS,
    SAMPLERS,
    Request,
    merged,
    read_budget,
)
from cktune.solver import InputError, Instance, Problem, find_target, read_problem
from cktune.solver.consumers import CONSUMERS
from cktune.solver.model.accuracy import LARGEST_MAX_ERROR
from cktune.solver.ops import find_families
from cktune.solver.readers import EXAMPLE, LONGEST_LINE, command_lines, read_directions
from cktune.solver.readers.files import Given
from cktune.solver.readers.workload import Layer, Refusal, Workload, read_workload

LARGEST_BODY = 2**20
LARGEST_UPLOAD = 2**27
MOST_LISTED_LINES = 10_000  # the numbers of lines that were left out
MOST_INSTANCES = 200  # in one answer of the solver, or in a baseline
MOST_PROBLEMS = 1000  # in a batch; also the most instances in a check
LARGEST_PAGE = 200

if TYPE_CHECKING:
    BackendName = str
    SamplerName = str
    ConsumerName = str
    FormatName = str
else:
    BackendName = Literal[BACKEND_NAMES]
    ConsumerName = Literal[tuple(CONSUMERS)]
    SamplerName = Literal[SAMPLERS]
    FormatName = Literal[tuple(FORMATS)]
Name = Annotated[str, Field(max_length=200)]
Arch = Annotated[Name, Field(examples=["gfx1030"])]
ProblemLine = Annotated[str, Field(max_length=LONGEST_LINE, examples=[EXAMPLE])]
_Count = Annotated[StrictInt, Field(ge=0, le=MOST_TRIALS)]
_LineNumber = Annotated[StrictInt, Field(ge=0, le=10**12)]
_Calls = Annotated[StrictInt, Field(ge=1, le=10**12)]
# The page shows a key's description under its field.
_Epilogue = Annotated[Name, Field(description="Where the problem does not say.")]
_Dtype = Annotated[Name, Field(description="Where the input does not say.")]
_Layout = Annotated[Name, Field(description="A GEMM's, such as rcr, where the input does not say.")]
_FileLayout = Annotated[
    Name,
    Field(description="A GEMM's, where the input does not say. NHWC overrules a convolution's."),
]
_Limit = Annotated[StrictInt, Field(ge=1, le=MOST_INSTANCES)]
_MaxError = Annotated[
    float,
    Field(ge=1, le=LARGEST_MAX_ERROR, description="Times the unsplit kernel's error. Default: 2."),
]
# `for` is a keyword of Python, where the key is `consumer`.
_Consumer = Annotated[
    ConsumerName | None, Field(alias="for", description="Only what this program can build.")
]
_Pins = dict[Name, StrictInt | str | list[StrictInt] | list[str] | list[list[StrictInt]]]


class Body(BaseModel):
    # Any limit on a string also refuses text that is not Unicode, which could not be sent back.
    model_config = ConfigDict(
        extra="forbid", frozen=True, str_max_length=LARGEST_BODY, populate_by_name=True
    )


class _Machine(BaseModel):
    arch: Arch
    epilogue: _Epilogue | None = None
    compute_units: Annotated[int, Field(ge=1, le=10_000, description="Your GPU's.")] | None = None
    compiler: Annotated[Name | None, Field(description="A part of the compiler's version.")] = None
    ck: Annotated[Name | None, Field(description="The digest of CK's headers.")] = None
    backend: Annotated[
        BackendName | None, Field(description="One back end only. cuda ranks by NVIDIA time.")
    ] = None


class Asker(_Machine):
    """The GPU and the toolchain of whoever asks for a winner."""

    model_config = ConfigDict(populate_by_name=True)

    max_error: _MaxError | None = None
    consumer: _Consumer = None


class ForgetRequest(_Machine, Body):
    """The options of `cktune forget`. Each one that is given narrows what is withdrawn."""

    problem: ProblemLine
    instance: Annotated[str, Field(max_length=LONGEST_LINE)] | None = None
    dry_run: bool = False


class BestQuery(Asker):
    problem: ProblemLine
    format: FormatName | None = None

    @model_validator(mode="after")
    def _imply_consumer(self) -> Self:
        if consumer := consumer_for(self.consumer, FORMATS.get(self.format or "")):
            self.consumer = consumer
        return self


class BatchRequest(Asker, Body):
    problems: Annotated[list[ProblemLine], Field(max_length=MOST_PROBLEMS)]


class SolveRequest(Body):
    """The options of `cktune solve`."""

    arch: Arch
    problem: ProblemLine | None = None
    op: Name | None = None
    family: Name | None = None
    dtype: _Dtype | None = None
    layout: _Layout | None = None
    epilogue: _Epilogue | None = None
    set: _Pins = {}
    max_error: _MaxError | None = None
    consumer: _Consumer = None
    stock: bool = Field(default=False, description="Rank only the stock instances.")
    limit: _Limit | None = Field(default=None, description="Instances to list. Default: 20.")
    sample: _Limit | None = Field(default=None, description="Draw this many at random instead.")
    seed: StrictInt = Field(default=0, description="For a sample.")
    format: FormatName | None = None

    def solve(self) -> dict[str, Any] | Output:
        form = FORMATS[self.format] if self.format else None
        options = self.model_dump(exclude={"set", "format"})
        found = queries.solve(pins=self.set, form=form, **options)
        if form:
            return form.write(found.selection)
        problem = found.selection.problem
        return {"instances": found.to_json(), "problem": problem and str(problem)}


class CheckRequest(Body):
    """The options of `cktune check`. `instances` is instance lines, or C++ source."""

    arch: Arch
    instances: str | list[str]
    problem: ProblemLine | None = None
    epilogue: Name | None = None

    def check(self) -> dict[str, Any]:
        text = self.instances if isinstance(self.instances, str) else "\n".join(self.instances)
        checks = queries.check(text, most=MOST_PROBLEMS, **self.model_dump(exclude={"instances"}))
        return {"verdicts": [each.to_json() | {"changed": each.changed} for each in checks]}


class Reading(Body):
    """The options of `cktune problems`."""

    dtype: _Dtype | None = None
    layout: _FileLayout | None = None
    epilogue: _Epilogue | None = None
    scale: Name | None = Field(default=None, description="A GEMM's, where the file does not say.")
    preshuffle: bool = Field(default=False, description="Of B, where the file does not say.")

    def given(self, file_name: str = "") -> Given:
        return Given(**self.model_dump(include=set(Reading.model_fields)), file_name=file_name)


class ProblemsQuery(Reading):
    file_name: str = Field(default="", max_length=1000, description="AITER's tables need theirs.")


class LayerRequest(Body):
    problem: ProblemLine
    weight: _Calls = 1
    line: _LineNumber = 0
    names: Annotated[list[str], Field(max_length=8)] = []


class LeftOutRequest(Body):
    """Lines of the file that gave no layer, for the report to name."""

    line: _LineNumber
    reason: str
    count: _Calls = 1
    lines: Annotated[list[_LineNumber], Field(max_length=MOST_LISTED_LINES)] = []


class JobRequest(Reading):
    """The options of `cktune tune`. A `workload` is a file's text, or its layers."""

    problem: ProblemLine | None = None
    workload: str | Annotated[list[LayerRequest], Field(max_length=MOST_LAYERS)] | None = None
    left_out: list[LeftOutRequest] = []
    title: Name | None = Field(default=None, description="Default: the first problems.")
    arch: Arch
    op: Name | None = None
    family: Name | None = None
    set: _Pins = {}
    backend: BackendName | None = Field(default=None, description="Default: the server's.")
    trials: _Count | None = Field(default=None, description="New rows to try, besides CK's own.")
    sampler: SamplerName | None = Field(default=None, description="Chooses the rows. Default: gp.")
    budget: Name | None = Field(default=None, description="A time limit, such as 10m.")
    stock: _Count | Literal["all"] | None = Field(
        default=None, description="How many of CK's own instances to try, or all."
    )
    max_error: _MaxError | None = None
    consumer: _Consumer = None
    pick: Annotated[_Count, Field(ge=1, description="Ship at most this many rows.")] | None = None
    baseline: str | None = None

    @classmethod
    def of(cls, request: Request) -> "JobRequest":
        same = ("family", "backend", "trials", "sampler", "stock", "max_error", "consumer", "pick")
        body: dict[str, Any] = {name: getattr(request, name) for name in same}
        body |= {
            "arch": request.target and (request.target.product or request.target.name),
            "set": request.pins,
            "budget": request.budget_seconds and f"{request.budget_seconds:f}s",
            "baseline": _baseline_text(request.baseline) or None,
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
        workload, text = self.to_workload(), self.baseline
        return Request(
            workload=workload,
            target=find_target(self.arch),
            family=self.family and self.family.lower(),
            pins=self.set,
            backend=self.backend,
            trials=self.trials,
            sampler=self.sampler,
            budget_seconds=None if self.budget is None else read_budget(self.budget),
            stock=self.stock,
            max_error=self.max_error,
            pick=self.pick,
            consumer=self.consumer,
            baseline=()
            if text is None
            else queries.read_baseline(text, workload.problems, MOST_INSTANCES),
        )

    def check(self) -> None:
        """Raises what the job would raise at its start."""
        self.to_request().check(find_target(self.arch))

    @property
    def left_out_lines(self) -> dict[str, list[int]]:
        return {each.reason: each.lines for each in self.left_out}

    def digest(self) -> str:
        """Equal for two bodies that ask the same, however each spells it."""
        pins = {name: str(re.findall(r"\w+", str(self.set[name]))) for name in sorted(self.set)}
        target = replace(find_target(self.arch), product=None)  # the chip tells products apart
        request = replace(self.to_request(), pins=pins, target=target)
        return hashlib.sha256(repr((self.problem is None, request)).encode()).hexdigest()

    def to_workload(self) -> Workload:
        """The layers of other ops than `op` join the lines that are left out."""
        workload = self._workload()
        refusals = [Refusal(each.line, each.reason, each.count) for each in self.left_out]
        kept = tuple(each for each in workload.layers if self.op in (None, each.problem.op))
        if self.op is not None:
            find_families(self.op, self.family)
            if workload.layers and not kept:
                ops = dict.fromkeys(each.problem.op for each in workload.layers)
                raise InputError(f"the problem is {', '.join(ops)}, not {self.op}")
            refusals += [
                Refusal(each.line, f"the problem is {each.problem.op}, not {self.op}", each.weight)
                for each in workload.layers
                if each.problem.op != self.op
            ]
        return Workload(kept, tuple(merged([*workload.refusals, *refusals])), workload.ignored)

    def _workload(self) -> Workload:
        if self.problem is not None and len(command_lines(self.problem)) < 2:
            return Workload.of_line(read_directions(self.problem, epilogue=self.epilogue))
        text = self.problem or self.workload
        if isinstance(text, str):
            stream = io.StringIO(text.removeprefix(queries.BYTE_ORDER_MARK), newline=None)
            return read_workload(stream, self.given())
        layers: dict[Problem, Layer] = {}
        for number, each in enumerate(text or [], 1):
            try:
                problem = read_problem(each.problem, epilogue=self.epilogue)
            except InputError as error:
                raise InputError(f"layer {number}: {error}") from None
            first = layers.get(problem, Layer(problem, 0, each.line or number, tuple(each.names)))
            layers[problem] = replace(first, weight=first.weight + each.weight)
        return Workload(tuple(layers.values()))


def _baseline_text(baseline: tuple[Instance, ...] | Tuned | MiopenDbs) -> str:
    return "\n".join(map(instance_line, baseline)) if isinstance(baseline, tuple) else str(baseline)
