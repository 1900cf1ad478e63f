"""`cktune export` and `cktune import`: moving results between databases. Jobs are not moved.

An export is JSON Lines. The first line names the format and its version. Each later line is a row,
after the rows that it refers to. The last line counts the rows, so that a cut file is noticed.
"""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, TextIO

from sqlalchemy import Connection, Table, bindparam, func, insert, select

from cktune.service.store.database import Database, Lock
from cktune.service.store.lines import (
    LINE,
    EndLine,
    EnvironmentLine,
    InstanceLine,
    Line,
    MeasurementLine,
    ProblemLine,
    RowLine,
    WinnerLine,
    WithdrawalLine,
)
from cktune.service.store.queries import MEASUREMENTS, is_withdrawn
from cktune.service.store.reading import cause_of, stored_measurement
from cktune.service.store.soundness import impossibility, objection
from cktune.service.store.store import kind_of, row_id
from cktune.service.store.tables import (
    environments,
    instances,
    measurements,
    problems,
    winners,
    withdrawals,
)
from cktune.solver import InputError

log = logging.getLogger(__name__)

FORMAT, VERSION = "cktune-results", 3
_MOST_WARNINGS = 20
_LONGEST_LINE = 2**20
_PAGE = 5000  # rows to a transaction, since SQLite's writers wait for its readers

_TABLES: dict[str, tuple[Table, type[Line]]] = {
    "problem": (problems, ProblemLine),
    "environment": (environments, EnvironmentLine),
    "instance": (instances, InstanceLine),
    "measurement": (measurements, MeasurementLine),
    "withdrawal": (withdrawals, WithdrawalLine),
    "winner": (winners, WinnerLine),
}
# The columns by which an import knows a row that the database has already.
_SAME = {
    measurements: ("problem_id", "environment_id", "created_at", "instance_id"),
    withdrawals: ("measurement_id",),
    winners: ("problem_id", "environment_id", "created_at", "best_id"),
}
_FIND = {
    table: select(table.c.id).filter_by(**{name: bindparam(name) for name in names}).limit(1)
    for table, names in _SAME.items()
}
_ADD = {table: insert(table).returning(table.c.id) for table in _SAME}
_BY_ID = MEASUREMENTS.add_columns(is_withdrawn(measurements.c.id).label("is_withdrawn")).where(
    measurements.c.id == bindparam("wanted")
)
_REFERS_TO = {"best_id": "measurement", "stock_id": "measurement"}


def export_results(database: Database, stream: TextIO) -> Counter[str]:
    """Returns how many rows of each type were written, and how many of those are `damaged`. Jobs
    may go on adding rows meanwhile."""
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
            for row in rows:
                print(text := json.dumps({"type": kind, **row._mapping}, default=repr), file=stream)
                try:
                    line.model_validate_json(text).value()
                except ValueError as error:
                    _warn(counts, "damaged", f"The stored {kind} {row.id} is damaged", error)
            counts[kind] += len(rows)
    print(json.dumps({"type": "end", "rows": sum(counts[x] for x in _TABLES)}), file=stream)
    return counts


class RefusedRowError(InputError):
    """One row of a file that is otherwise an export."""


def import_results(database: Database, stream: TextIO, *, skip: bool = False) -> Counter[str]:
    """Returns how many rows of each type were new. On any error, nothing is changed. With `skip`,
    a row that is refused is counted as `skipped`, as is each row that needs it."""
    numbered = _numbered_lines(stream)
    _check_head(next(numbered, (1, ""))[1])
    with database.transaction(Lock.WINNERS) as connection:
        importer, end = _Importer(connection), None
        for rows, (number, text) in enumerate(numbered):
            if end:
                raise InputError(f"line {number}: it follows the last line of an export")
            try:
                line = LINE.validate_json(text)
                if not isinstance(line, EndLine):
                    importer.add(line)
                    continue
            except ValueError as error:
                if not skip:
                    raise RefusedRowError(f"line {number}: {cause_of(error)}") from None
                _warn(importer.added, "skipped", f"Line {number} is skipped", error)
                continue
            if (end := line).rows != rows:
                raise InputError(f"the export had {end.rows} rows, but the file has {rows}")
        if not end:
            raise InputError("the file was cut short: its last line is missing")
    return importer.added


def _warn(counts: Counter[str], key: str, subject: str, error: ValueError) -> None:
    counts[key] += 1
    if counts[key] <= _MOST_WARNINGS:
        log.warning("%s: %s", subject, cause_of(error))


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
        self._values: defaultdict[str, dict[int, Any]] = defaultdict(dict)  # by the file's ids
        self.added: Counter[str] = Counter()

    def add(self, line: RowLine) -> None:
        if line.id in self._ids[line.type]:
            raise InputError(f"there are two of {line.type} {line.id}")
        if value := line.value():
            self._values[line.type][line.id] = value
        self._ids[line.type][line.id] = self._store(line, value)

    def _store(self, line: RowLine, value: Any) -> int:
        connection, row = self._connection, line.model_dump(mode="json", exclude={"id", "type"})
        if isinstance(line, ProblemLine):
            return row_id(connection, problems, {"text": str(value)}, kind=kind_of(value))
        if isinstance(line, EnvironmentLine):
            return row_id(connection, environments, asdict(value))
        if isinstance(line, InstanceLine):
            return row_id(connection, instances, {"digest": line.digest}, **row)
        for name, id_ in row.items():
            if name.endswith("_id") and id_ is not None:
                kind = _REFERS_TO.get(name, name.removesuffix("_id"))
                if id_ not in self._ids[kind]:
                    raise InputError(f"{name} is {id_}, and no such {kind} comes before it")
                row[name] = self._ids[kind][id_]
        if not isinstance(line, WithdrawalLine):
            self._judge(line, row)
        return self._append(line.type, row)

    def _judge(self, line: MeasurementLine | WinnerLine, row: dict[str, Any]) -> None:
        """A measurement of an illegal instance is history, and only a winner must be legal."""
        values = self._values
        where = values["problem"][line.problem_id], values["environment"][line.environment_id]
        if isinstance(line, MeasurementLine):
            result = line.to_measurement(values["instance"][line.instance_id])
            if cause := impossibility(result, *where):
                raise InputError(cause)
            return
        for id_ in filter(None, (row["best_id"], row["stock_id"])):
            own = self._connection.execute(_BY_ID, {"wanted": id_}).one()
            is_own = all(getattr(own, x) == row[x] for x in ("problem_id", "environment_id"))
            if not (is_own and (stored := stored_measurement(own)) and stored.ok):
                raise InputError("a winner needs verified measurements of its own problem")
            if not own.is_withdrawn and (cause := objection(stored, *where)):
                raise InputError(f'a winner of "{where[0]}" cannot be served: {cause}')

    def _append(self, kind: str, row: dict[str, Any]) -> int:
        table = _TABLES[kind][0]
        found = self._connection.scalar(_FIND[table], {name: row[name] for name in _SAME[table]})
        if found is None:
            self.added[kind] += 1
            found = self._connection.scalar(_ADD[table], row)
        return int(found)
