"""The lines of an export. Version 1 lacks the fields that have defaults, and 2 the withdrawals."""

import shlex
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from cktune.hip.results import Backend, Environment
from cktune.service.store.records import InstanceRecord, Record, ResultRecord
from cktune.solver import Instance, Problem, find_target, read_problem

_Count = Annotated[int, Field(ge=0, lt=2**31)]
_Text = Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$", max_length=500)]


class Line(Record):
    id: int

    def value(self) -> Any:
        """What later lines need of this one. Raises `ValueError` if the row makes no sense."""


class ProblemLine(Line):
    type: Literal["problem"]
    text: str

    def value(self) -> Problem:
        return read_problem(self.text)


class EnvironmentLine(Line):
    type: Literal["environment"]
    arch: str
    backend: Backend
    device: _Text
    compute_units: _Count
    ck: _Text
    compiler: _Text
    flags: Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$")]
    method: _Text
    runtime: _Text = ""

    def value(self) -> Environment:
        shlex.split(self.flags)
        own = self.model_dump(mode="json", exclude={"id", "type"})
        return replace(Environment(**own), arch=find_target(self.arch).name)


class InstanceLine(Line, InstanceRecord):
    type: Literal["instance"]

    def value(self) -> Instance:
        return self.to_instance()


class KeyedLine(Line):
    problem_id: int
    environment_id: int
    created_at: float


class MeasurementLine(KeyedLine, ResultRecord):
    type: Literal["measurement"]
    instance_id: int
    message: Annotated[str, Field(pattern=r"^[^\x00]*$")]
    samples_ms: tuple[Annotated[float, Field(gt=1e-9, lt=1e12)], ...]
    is_final: bool


class WithdrawalLine(Line):
    type: Literal["withdrawal"]
    measurement_id: int
    created_at: float


class WinnerLine(KeyedLine):
    type: Literal["winner"]
    best_id: int
    stock_id: int | None
    stock_tried: _Count
    stock_shipped: _Count
    stock_open: _Count = Field(
        default_factory=lambda row: max(row.get("stock_shipped", 0) - row.get("stock_tried", 0), 0)
    )


class EndLine(Record):
    type: Literal["end"]
    rows: int


RowLine = (
    ProblemLine | EnvironmentLine | InstanceLine | MeasurementLine | WithdrawalLine | WinnerLine
)
LINE = TypeAdapter[RowLine | EndLine](Annotated[RowLine | EndLine, Field(discriminator="type")])
