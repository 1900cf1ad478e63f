"""The format of an export: JSON Lines.

The first line names the format and its version. Each later line is a row, after the rows that it
refers to. The last line counts the rows, so that a file which was cut short is noticed.
"""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter
from sqlalchemy import Table

from cktune.hip.results import Backend
from cktune.service.store.records import InstanceRecord, Record, ResultRecord
from cktune.service.store.tables import environments, instances, measurements, problems, winners

FORMAT, VERSION = "cktune-results", 2  # version 1 lacks the fields that have defaults
LONGEST_LINE = 2**20

_Count = Annotated[int, Field(ge=0, lt=2**31)]
_Text = Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$", max_length=500)]


class _Row(Record):
    id: int


class ProblemLine(_Row):
    type: Literal["problem"]
    text: str


class EnvironmentLine(_Row):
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


class InstanceLine(_Row, InstanceRecord):
    type: Literal["instance"]


class KeyedLine(_Row):
    problem_id: int
    environment_id: int
    created_at: float


class MeasurementLine(KeyedLine, ResultRecord):
    type: Literal["measurement"]
    instance_id: int
    message: Annotated[str, Field(pattern=r"^[^\x00]*$")]
    samples_ms: tuple[Annotated[float, Field(gt=1e-9, lt=1e12)], ...]
    is_final: bool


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


RowLine = ProblemLine | EnvironmentLine | InstanceLine | MeasurementLine | WinnerLine
Line = RowLine | EndLine
LINE: TypeAdapter[Line] = TypeAdapter(Annotated[Line, Field(discriminator="type")])
TABLES: dict[str, tuple[Table, type[_Row]]] = {
    "problem": (problems, ProblemLine),
    "environment": (environments, EnvironmentLine),
    "instance": (instances, InstanceLine),
    "measurement": (measurements, MeasurementLine),
    "winner": (winners, WinnerLine),
}
