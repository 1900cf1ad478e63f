"""Measurements and winners. Nothing stored is ever changed or removed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, exists, func, insert, select, tuple_
from sqlalchemy.exc import IntegrityError

from cktune.hip.results import FAULTS, Environment, Measurement, Outcome
from cktune.service.answer import Answer
from cktune.service.store.database import Database, Lock
from cktune.service.store.records import InstanceRecord, result_json, stored_measurement
from cktune.service.store.tables import environments, instances, measurements, problems, winners
from cktune.solver import InputError, Problem, read_problem
from cktune.solver.ops import BY_DEVICE_OP

_PAGE = 200
# An import adds old winners late, so the current winner is the last by time and not by id.
_later = winners.alias()
_IS_CURRENT = ~exists().where(
    _later.c.problem_id == winners.c.problem_id,
    _later.c.environment_id == winners.c.environment_id,
    tuple_(_later.c.created_at, _later.c.id) > tuple_(winners.c.created_at, winners.c.id),
)
_IS_FAULT = measurements.c.outcome.in_(FAULTS)
# A fault stands until the same back end, which alone can see the fault, passes the instance again.
_passes, _their_environments = measurements.alias(), environments.alias()
_IS_STANDING_FAULT = _IS_FAULT & ~exists().where(
    _passes.c.problem_id == measurements.c.problem_id,
    _passes.c.instance_id == measurements.c.instance_id,
    _passes.c.outcome == Outcome.OK,
    _passes.c.environment_id == _their_environments.c.id,
    _their_environments.c.arch == environments.c.arch,
    _their_environments.c.backend == environments.c.backend,
    _passes.c.created_at > measurements.c.created_at,
    # A kernel that is wrong only now and then is wrong.
    (measurements.c.outcome != Outcome.WRONG)
    | (_passes.c.environment_id != measurements.c.environment_id),
)
_WINNERS = (
    select(winners, problems.c.text, *(environments.c[f.name] for f in fields(Environment)))
    .select_from(winners.join(problems).join(environments))
    .where(_IS_CURRENT)
)
# A later cktune may have stored families that this one lacks.
_MEASUREMENTS = (
    select(measurements, instances.c.device_op, instances.c.signature, instances.c.params)
    .join(instances)
    .where(instances.c.device_op.in_(BY_DEVICE_OP))
    .order_by(measurements.c.created_at, measurements.c.id)
)


class Fault(NamedTuple):
    backend: str
    measurement: Measurement


class Mark(NamedTuple):
    """The ids of the last winner and the last fault."""

    winner: int
    fault: int


class Store:
    """With a `job`, every measurement is stored with that job's id."""

    def __init__(self, database: Database, job: str | None = None) -> None:
        self._database, self._rows, self._job = database, database.rows, job

    def record(self, problem: Problem, environment: Environment, measurement: Measurement) -> int:
        return self._record(problem, environment, [measurement], is_final=False)[0]

    def record_final(
        self, problem: Problem, environment: Environment, retimed: Sequence[Measurement]
    ) -> list[int]:
        """Stores the results of a final in one transaction."""
        return self._record(problem, environment, retimed, is_final=True)

    def latest(self, problem: Problem, environment: Environment) -> dict[int, Measurement]:
        """The last measurement of each instance, by its id."""
        found = self._measurements(_is_of(problem, environment))
        last = {measurement.instance: id_ for id_, measurement in found.items()}
        return {id_: each for id_, each in found.items() if last[each.instance] == id_}

    def faults(self, problem: Problem, arch: str) -> list[Fault]:
        """The instances that were wrong, crashed or hung on the problem, in any environment."""
        query = (
            _MEASUREMENTS.add_columns(environments.c.backend)
            .join(problems)
            .join(environments)
            .where(problems.c.text == str(problem), environments.c.arch == arch, _IS_STANDING_FAULT)
        )
        return [Fault(row.backend, stored_measurement(row._mapping)) for row in self._rows(query)]

    def problems_with_faults(self) -> set[str]:
        query = select(problems.c.text).distinct().join(measurements)
        return {row.text for row in self._rows(query.where(_IS_FAULT))}

    def of_job(
        self, problem: Problem, environment: Environment, *, final: bool = False
    ) -> dict[int, Measurement]:
        """What this job has stored, in all its runs: its first measurements, or else its final."""
        if self._job is None:
            return {}
        is_own = (measurements.c.job_id == self._job) & (measurements.c.is_final == final)
        return self._measurements(_is_of(problem, environment) & is_own)

    def save_winner(self, answer: Answer, best_id: int, stock_id: int | None) -> None:
        """Make `answer` the winner. The ids are those of its best and its stock measurement."""
        keys = self._keys(answer.problem, answer.environment)
        row = {
            **keys,
            "best_id": best_id,
            "stock_id": stock_id,
            "stock_tried": answer.stock_tried,
            "stock_shipped": answer.stock_shipped,
            "stock_open": answer.stock_open,
        }
        # The lock makes winners appear in the order of their ids, which `changes` relies on.
        with self._database.transaction(Lock.WINNERS) as connection:
            last = connection.scalar(select(func.max(winners.c.created_at)).filter_by(**keys))
            now = connection.execute(select(self._database.now())).scalar_one()
            connection.execute(insert(winners), row | {"created_at": max(now, last or 0)})

    def winners(self, problem: Problem, arch: str) -> list[Answer]:
        """The winner in each environment, the newest first."""
        return self._newest_first(problems.c.text == str(problem), environments.c.arch == arch)

    def recent_winners(self, most: int) -> Iterator[list[Answer]]:
        """`winners` for each target of the problems that were tuned last."""
        ids = select(winners.c.problem_id).group_by(winners.c.problem_id)
        recent = [x[0] for x in self._rows(ids.order_by(func.max(winners.c.id).desc()).limit(most))]
        for start in range(0, len(recent), _PAGE):
            groups = defaultdict(list)
            for answer in self._newest_first(winners.c.problem_id.in_(recent[start:][:_PAGE])):
                groups[answer.problem, answer.environment.arch].append(answer)
            yield from groups.values()

    def browse(
        self, arch: str | None, words: Sequence[str], before: int | None, limit: int
    ) -> tuple[list[Answer], int | None]:
        """A page of the winners whose problems hold all `words`, and `before` for the next page."""
        query = _WINNERS.where(*(problems.c.text.icontains(w, autoescape=True) for w in words))
        if arch:
            query = query.where(environments.c.arch == arch)
        if before:
            query = query.where(winners.c.id < before)
        rows = self._rows(query.order_by(winners.c.id.desc()).limit(limit + 1))
        following = rows[limit - 1].id if rows[limit:] else None
        return [
            each for each in self._answers(rows[:limit]) if not self._is_faulty(each)
        ], following

    def _is_faulty(self, answer: Answer) -> bool:
        faults = self.faults(answer.problem, answer.environment.arch)
        return any(fault.measurement.instance == answer.best.instance for fault in faults)

    def relatives(self, problem: Problem, arch: str) -> list[Problem]:
        """The other problems of the same kind that have a winner for `arch`."""
        query = (
            select(problems.c.text)
            .distinct()
            .select_from(winners.join(problems).join(environments))
            .where(problems.c.kind == kind_of(problem), problems.c.text != str(problem))
            .where(environments.c.arch == arch)
        )
        return [other for row in self._rows(query) if (other := _problem(row.text))]

    def compilers(self) -> dict[tuple[str, str], str]:
        """For each target and back end, the compiler that made the newest winner."""
        columns = (environments.c.arch, environments.c.backend, environments.c.compiler)
        query = select(*columns).select_from(winners.join(environments)).group_by(*columns)
        rows = self._rows(query.order_by(func.max(winners.c.created_at)))
        return {(row.arch, row.backend): row.compiler for row in rows}

    def mark(self) -> Mark:
        faults = select(func.max(measurements.c.id)).where(_IS_FAULT)
        return Mark(*(self._rows(x)[0][0] or 0 for x in (select(func.max(winners.c.id)), faults)))

    def changes(self, since: Mark) -> tuple[Mark, set[str]]:
        """A mark for the next call, and the problems that got a winner or a fault after `since`."""
        news = (
            (winners, winners.c.id > since.winner),
            (measurements, (measurements.c.id > since.fault) & _IS_FAULT),
        )
        queries = (select(t.c.id, problems.c.text).join(problems).where(new) for t, new in news)
        found = list(map(self._rows, queries))
        lasts = (max((row.id for row in rows), default=0) for rows in found)
        return Mark(*map(max, since, lasts)), {row.text for rows in found for row in rows}

    def _record(
        self, problem: Problem, environment: Environment, new: Sequence[Measurement], is_final: bool
    ) -> list[int]:
        common = {**self._keys(problem, environment), "job_id": self._job, "is_final": is_final}
        rows = [common | result_json(m) | {"instance_id": self._instance_id(m)} for m in new]
        statement = insert(measurements).values(created_at=self._database.now())
        # Faults, like winners, must appear in the order of their ids.
        lock = Lock.WINNERS if any(each.outcome in FAULTS for each in new) else None
        with self._database.transaction(lock) as connection:
            return [connection.scalar(statement.returning(measurements.c.id), row) for row in rows]

    def _newest_first(self, *conditions: ColumnElement[bool]) -> list[Answer]:
        newest = winners.c.created_at.desc(), winners.c.id.desc()
        return self._answers(self._rows(_WINNERS.where(*conditions).order_by(*newest)))

    def _answers(self, rows: Sequence[Any]) -> list[Answer]:
        ids = [each for row in rows for each in (row.best_id, row.stock_id) if each]
        found = self._measurements(measurements.c.id.in_(ids)) if ids else {}
        return [
            Answer(
                problem,
                Environment(**{f.name: getattr(row, f.name) for f in fields(Environment)}),
                found[row.best_id],
                found.get(row.stock_id),
                row.stock_tried,
                row.stock_shipped,
                row.stock_open,
            )
            for row in rows
            if row.best_id in found and (problem := _problem(row.text))
        ]

    def _measurements(self, condition: ColumnElement[bool]) -> dict[int, Measurement]:
        rows = self._rows(_MEASUREMENTS.where(condition))
        return {row.id: stored_measurement(row._mapping) for row in rows}

    def _keys(self, problem: Problem, environment: Environment) -> dict[str, int]:
        return {
            "problem_id": self._id(problems, {"text": str(problem)}, kind=kind_of(problem)),
            "environment_id": self._id(environments, asdict(environment)),
        }

    def _instance_id(self, measurement: Measurement) -> int:
        record = InstanceRecord.of(measurement.instance)
        return self._id(instances, {"digest": record.digest}, **record.model_dump())

    def _id(self, table: Table, key: dict[str, Any], **rest: object) -> int:
        with self._database.transaction() as connection:
            return row_id(connection, table, key, **rest)


def row_id(connection: Connection, table: Table, key: dict[str, Any], **rest: object) -> int:
    """The id of the row with `key`, which is added if it is new."""
    query = select(table.c.id).filter_by(**key)
    if (found := connection.scalar(query)) is not None:
        return int(found)
    with suppress(IntegrityError), connection.begin_nested():
        connection.execute(insert(table), key | rest)  # another process may add the row first
    return int(connection.execute(query).scalar_one())


def kind_of(problem: Problem) -> str:
    return f"{problem.op} {problem.dtype} {problem.signature.ndim}d"


def _is_of(problem: Problem, environment: Environment) -> ColumnElement[bool]:
    problem_id = select(problems.c.id).filter_by(text=str(problem)).scalar_subquery()
    environment_id = select(environments.c.id).filter_by(**asdict(environment)).scalar_subquery()
    is_problem = measurements.c.problem_id == problem_id
    return is_problem & (measurements.c.environment_id == environment_id)


@lru_cache(maxsize=50_000)
def _problem(text: str) -> Problem | None:
    try:
        return read_problem(text)
    except InputError:  # a later cktune stored it
        return None
