"""`cktune export` and `cktune import`: moving results between databases. Jobs are not moved.

An export is JSON Lines. The first line names the format and its version. Each later line is a row,
after the rows that it refers to. The last line counts the rows, so that a cut file is noticed.
"""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TextIO

from pydantic import Field, TypeAdapter, ValidationError
from sqlalchemy import Connection, Table, bindparam, func, insert, select

from cktune.hip.results import Backend, Outcome
from cktune.service.store.database import Database, Lock
from cktune.service.store.records import InstanceRecord, Record, ResultRecord
from cktune.service.store.store import kind_of, row_id
from cktune.service.store.tables import environments, instances, measurements, problems, winners
from cktune.solver import InputError, find_target, read_problem

FORMAT, VERSION = "cktune-results", 2  # version 1 lacks the fields that have defaults
_LONGEST_LINE = 2**20
_PAGE = 5000  # rows to a transaction, since SQLite's writers wait for its readers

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
_LINE = TypeAdapter[RowLine | EndLine](Annotated[RowLine | EndLine, Field(discriminator="type")])
_TABLES: dict[str, tuple[Table, type[_Row]]] = {
    "problem": (problems, ProblemLine),
    "environment": (environments, EnvironmentLine),
    "instance": (instances, InstanceLine),
    "measurement": (measurements, MeasurementLine),
    "winner": (winners, WinnerLine),
}
# The columns by which an import knows a row that the database has already.
_SAME = {
    measurements: ("problem_id", "environment_id", "created_at", "instance_id"),
    winners: ("problem_id", "environment_id", "created_at", "best_id"),
}
_FIND = {
    table: select(table.c.id).filter_by(**{name: bindparam(name) for name in names}).limit(1)
    for table, names in _SAME.items()
}
_REFERS_TO = {"best_id": "measurement", "stock_id": "measurement"}


def export_results(database: Database, stream: TextIO) -> Counter[str]:
    """Returns how many rows of each type were written. Jobs may go on adding rows meanwhile."""
    # Rows are only ever added, and after the rows that they refer to. Reading the last ids in
    # reverse order therefore takes in everything that the exported rows need.
    ends = {
        kind: database.rows(select(func.max(table.c.id)))[0][0] or 0
        for kind, (table, _) in reversed(_TABLES.items())
    }
    print(json.dumps({"format": FORMAT, "version": VERSION}), file=stream)
    counts: Counter[str] = Counter()
    for kind, (table, line) in _TABLES.items():
        query = select(*(column for column in table.c if column.name in line.model_fields))
        for start in range(0, ends[kind], _PAGE):
            page = query.where(table.c.id.between(start + 1, min(start + _PAGE, ends[kind])))
            rows = database.rows(page.order_by(table.c.id))
            stream.writelines(json.dumps({"type": kind, **row._mapping}) + "\n" for row in rows)
            counts[kind] += len(rows)
    print(json.dumps({"type": "end", "rows": counts.total()}), file=stream)
    return counts


def import_results(database: Database, stream: TextIO) -> Counter[str]:
    """Returns how many measurements and winners were new. On any error, nothing is changed."""
    numbered = _numbered_lines(stream)
    _check_head(next(numbered, (1, ""))[1])
    with database.transaction(Lock.WINNERS) as connection:
        importer, rows, has_ended = _Importer(connection), 0, False
        for number, text in numbered:
            try:
                if has_ended:
                    raise InputError("it follows the last line of an export")
                line = _LINE.validate_json(text)
                if not isinstance(line, EndLine):
                    importer.add(line)
                    rows += 1
                elif not (has_ended := line.rows == rows):
                    raise InputError(f"the export had {line.rows} rows, but the file has {rows}")
            except ValidationError as error:
                first = error.errors()[0]
                cause = ": ".join([*map(str, first["loc"]), first["msg"]])
                raise InputError(f"line {number}: {cause}") from None
            except ValueError as error:
                raise InputError(f"line {number}: {error}") from None
        if not has_ended:
            raise InputError("the file was cut short: its last line is missing")
    return importer.added


def _numbered_lines(stream: TextIO) -> Iterator[tuple[int, str]]:
    for number, text in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), ""), 1):
        if len(text) == _LONGEST_LINE:
            raise InputError(f"line {number} is over {_LONGEST_LINE} characters long")
        if text.strip():
            yield number, text


def _check_head(text: str) -> None:
    try:
        head = json.loads(text)
    except (ValueError, RecursionError):
        head = None
    if not isinstance(head, dict) or head.get("format") != FORMAT:
        raise InputError("the first line is not that of a file from `cktune export`")
    if head.get("version") not in range(1, VERSION + 1):
        raise InputError(
            f"the file is not of version 1 to {VERSION}; if a newer cktune wrote it, upgrade"
        )


class _Importer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ids: defaultdict[str, dict[int, int]] = defaultdict(dict)  # file to database
        self.added: Counter[str] = Counter()

    def add(self, line: RowLine) -> None:
        if line.id in self._ids[line.type]:
            raise InputError(f"there are two of {line.type} {line.id}")
        self._ids[line.type][line.id] = self._store(line)

    def _store(self, line: RowLine) -> int:
        connection, row = self._connection, line.model_dump(mode="json", exclude={"id", "type"})
        if isinstance(line, ProblemLine):
            problem = read_problem(line.text)
            return row_id(connection, problems, {"text": str(problem)}, kind=kind_of(problem))
        if isinstance(line, EnvironmentLine):
            shlex.split(line.flags)
            return row_id(connection, environments, row | {"arch": find_target(line.arch).name})
        if isinstance(line, InstanceLine):
            line.to_instance()
            return row_id(connection, instances, {"digest": line.digest}, **row)
        for name, id_ in row.items():
            if name.endswith("_id") and id_ is not None:
                kind = _REFERS_TO.get(name, name.removesuffix("_id"))
                if id_ not in self._ids[kind]:
                    raise InputError(f"{name} is {id_}, and no such {kind} comes before it")
                row[name] = self._ids[kind][id_]
        if isinstance(line, WinnerLine):
            self._check_winner(row)
        return self._append(line.type, row)

    def _check_winner(self, row: dict[str, Any]) -> None:
        keys = {name: row[name] for name in ("problem_id", "environment_id")}
        for id_ in filter(None, (row["best_id"], row["stock_id"])):
            is_sound = select(measurements.c.id).filter_by(id=id_, outcome=Outcome.OK.value, **keys)
            if not self._connection.scalar(is_sound):
                raise InputError("a winner needs verified measurements of its own problem")

    def _append(self, kind: str, row: dict[str, Any]) -> int:
        table = _TABLES[kind][0]
        found = self._connection.scalar(_FIND[table], {name: row[name] for name in _SAME[table]})
        if found is None:
            self.added[kind] += 1
            found = self._connection.scalar(insert(table).returning(table.c.id), row)
        return int(found)
