"""Reading an export in, in one transaction. Rows that are already there are not added again."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, TextIO

from pydantic import ValidationError
from sqlalchemy import Connection, Table, bindparam, insert, select

from cktune.hip.results import Outcome
from cktune.service.store.database import Database, Lock
from cktune.service.store.store import kind_of, row_id
from cktune.service.store.tables import environments, instances, measurements, problems, winners
from cktune.service.store.transfer import lines
from cktune.solver import InputError, find_target, read_problem

_SAME = {
    measurements: ("problem_id", "environment_id", "created_at", "instance_id"),
    winners: ("problem_id", "environment_id", "created_at", "best_id"),
}
_FIND = {
    table: select(table.c.id).filter_by(**{name: bindparam(name) for name in names}).limit(1)
    for table, names in _SAME.items()
}
_REFERS_TO = {"best_id": "measurement", "stock_id": "measurement"}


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
                line = lines.LINE.validate_json(text)
                if not isinstance(line, lines.EndLine):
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
    for number, text in enumerate(iter(lambda: stream.readline(lines.LONGEST_LINE), ""), 1):
        if len(text) == lines.LONGEST_LINE:
            raise InputError(f"line {number} is over {lines.LONGEST_LINE} characters long")
        if text.strip():
            yield number, text


def _check_head(text: str) -> None:
    try:
        head = json.loads(text)
    except (ValueError, RecursionError):
        head = None
    if not isinstance(head, dict) or head.get("format") != lines.FORMAT:
        raise InputError("the first line is not that of a file from `cktune export`")
    if head.get("version") not in range(1, lines.VERSION + 1):
        raise InputError(
            f"the file is not of version 1 to {lines.VERSION}; if a newer cktune wrote it, upgrade"
        )


class _Importer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._ids: defaultdict[str, dict[int, int]] = defaultdict(dict)  # file to database
        self.added: Counter[str] = Counter()

    def add(self, line: lines.RowLine) -> None:
        if line.id in self._ids[line.type]:
            raise InputError(f"there are two of {line.type} {line.id}")
        self._ids[line.type][line.id] = self._store(line)

    def _store(self, line: lines.RowLine) -> int:
        connection, row = self._connection, line.model_dump(mode="json", exclude={"id", "type"})
        if isinstance(line, lines.ProblemLine):
            problem = read_problem(line.text)
            return row_id(connection, problems, {"text": str(problem)}, kind=kind_of(problem))
        if isinstance(line, lines.EnvironmentLine):
            shlex.split(line.flags)
            return row_id(connection, environments, row | {"arch": find_target(line.arch).name})
        if isinstance(line, lines.InstanceLine):
            line.to_instance()
            return row_id(connection, instances, {"digest": line.digest}, **row)
        for name, id_ in row.items():
            if name.endswith("_id") and id_ is not None:
                kind = _REFERS_TO.get(name, name.removesuffix("_id"))
                if id_ not in self._ids[kind]:
                    raise InputError(f"{name} is {id_}, and no such {kind} comes before it")
                row[name] = self._ids[kind][id_]
        if isinstance(line, lines.WinnerLine):
            self._check_winner(row)
        return self._append(line.type, lines.TABLES[line.type][0], row)

    def _check_winner(self, row: dict[str, Any]) -> None:
        keys = {name: row[name] for name in ("problem_id", "environment_id")}
        for id_ in filter(None, (row["best_id"], row["stock_id"])):
            is_sound = select(measurements.c.id).filter_by(id=id_, outcome=Outcome.OK.value, **keys)
            if not self._connection.scalar(is_sound):
                raise InputError("a winner needs verified measurements of its own problem")

    def _append(self, kind: str, table: Table, row: dict[str, Any]) -> int:
        found = self._connection.scalar(_FIND[table], {name: row[name] for name in _SAME[table]})
        if found is None:
            self.added[kind] += 1
            found = self._connection.scalar(insert(table).returning(table.c.id), row)
        return int(found)
