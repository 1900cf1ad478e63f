"""Measurements and winners. Nothing stored is ever changed or removed, but a result that is
withdrawn, damaged or unsound is not given out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, func, insert, select
from sqlalchemy.exc import IntegrityError

from cktune.hip.results import FAULTS, Backend, Environment, Measurement, Outcome
from cktune.service.answer import Answer
from cktune.service.store import reading
from cktune.service.store.database import Database, DatabaseError, Lock
from cktune.service.store.queries import (
    IS_CURRENT,
    IS_FAULT,
    IS_STANDING_FAULT,
    MEASUREMENTS,
    WINNERS,
    is_of,
    is_withdrawn,
)
from cktune.service.store.records import InstanceRecord, result_json
from cktune.service.store.soundness import objection
from cktune.service.store.tables import (
    environments,
    instances,
    measurements,
    problems,
    winners,
    withdrawals,
)
from cktune.solver import Instance, Problem, Target

_PAGE = 200
Relatives = dict[Problem, list[Instance]]


class Fault(NamedTuple):
    backend: str
    measurement: Measurement


class Mark(NamedTuple):
    """The ids of the last winner, the last fault and the last withdrawal."""

    winner: int
    fault: int
    withdrawal: int


class Store:
    """With a `job`, every measurement is stored with that job's id."""

    def __init__(self, database: Database, job: str | None = None) -> None:
        self._database, self._rows, self._job = database, database.rows, job
        self._ids: dict[object, int] = {}  # a row's id never changes
        self._relatives: tuple[Mark | None, dict[object, Relatives]] = None, {}

    def record(self, problem: Problem, environment: Environment, measurement: Measurement) -> int:
        return self._record(problem, environment, [measurement], is_final=False)[0]

    def record_final(
        self, problem: Problem, environment: Environment, retimed: Sequence[Measurement]
    ) -> list[int]:
        """Stores the results of a final in one transaction."""
        return self._record(problem, environment, retimed, is_final=True)

    def knows(self, problem: Problem) -> bool:
        """False if nothing was ever stored for the problem."""
        return bool(self._rows(select(problems.c.id).filter_by(text=str(problem))))

    def latest(self, problem: Problem, environment: Environment) -> dict[int, Measurement]:
        """The last measurement of each instance, by its id."""
        found = self._measurements(problem, environment)
        last = {measurement.instance: id_ for id_, measurement in found.items()}
        return {id_: each for id_, each in found.items() if last[each.instance] == id_}

    def faults(self, problem: Problem, arch: str) -> list[Fault]:
        """The instances that were wrong, crashed or hung on the problem, in any environment."""
        query = (
            MEASUREMENTS.add_columns(environments.c.backend)
            .join(problems)
            .join(environments)
            .where(problems.c.text == str(problem), environments.c.arch == arch, IS_STANDING_FAULT)
        )
        found = ((row.backend, reading.stored_fault(row)) for row in self._rows(query))
        return [Fault(backend, fault) for backend, fault in found if fault]

    def problems_with_faults(self) -> set[str]:
        query = select(problems.c.text).distinct().join(measurements)
        return {row.text for row in self._rows(query.where(IS_FAULT))}

    def of_job(
        self, problem: Problem, environment: Environment, *, final: bool = False
    ) -> dict[int, Measurement]:
        """What this job has stored, in all its runs: its first measurements, or else its final."""
        if self._job is None:
            return {}
        is_own = (measurements.c.job_id == self._job) & (measurements.c.is_final == final)
        return self._measurements(problem, environment, is_own)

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
            if not isinstance(last, float | None):
                raise DatabaseError(f"a stored winner of {answer.problem} has a damaged date")
            now = connection.execute(select(self._database.now())).scalar_one()
            connection.execute(insert(winners), row | {"created_at": max(now, last or 0)})

    def winners(self, problem: Problem, arch: str) -> list[Answer]:
        """The winner in each environment, the newest first. A `best` that is withdrawn or unsound
        is `unsupported`, and its environment may have other results."""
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
        query = WINNERS.where(*(problems.c.text.icontains(w, autoescape=True) for w in words))
        if arch:
            query = query.where(environments.c.arch == arch)
        if before:
            query = query.where(winners.c.id < before)
        rows = self._rows(query.order_by(winners.c.id.desc()).limit(limit + 1))
        following = rows[limit - 1].id if rows[limit:] else None
        answers = self._answers(rows[:limit])
        return [each for each in answers if each.best.ok and not self._is_faulty(each)], following

    def amd_winners(self, op: str, target: Target, most: int) -> list[Answer]:
        """The newest usable winners of an op, from AMD GPUs with the target's compute units."""
        query = WINNERS.where(
            problems.c.kind.startswith(f"{op} "),
            environments.c.arch == target.name,
            environments.c.backend == Backend.ROCM.value,
            environments.c.compute_units == target.chip.compute_units,
        )
        answers = self._answers(self._rows(query.order_by(winners.c.id.desc()).limit(most)))
        doubtful = self.problems_with_faults() if answers else set()
        usable = (each for each in answers if each.best.ok)
        return [x for x in usable if not (str(x.problem) in doubtful and self._is_faulty(x))]

    def _is_faulty(self, answer: Answer) -> bool:
        faults = self.faults(answer.problem, answer.environment.arch)
        return any(fault.measurement.instance == answer.best.instance for fault in faults)

    def relatives(self, problem: Problem, arch: str, backends: Sequence[str]) -> Relatives:
        """The other problems of the same kind that have winners for `arch`, each with those of its
        winning instances that are not withdrawn. The instances are not judged."""
        mark, (read_at, known) = self.mark(), self._relatives
        known = known if mark == read_at else {}
        if (key := (kind_of(problem), arch, tuple(backends))) not in known:
            known[key] = self._read_relatives(*key)
        self._relatives, found = (mark, known), known[key].copy()
        found.pop(problem, None)
        return found

    def _read_relatives(self, kind: str, arch: str, backends: Sequence[str]) -> Relatives:
        best = measurements.c.instance_id, is_withdrawn(winners.c.best_id)
        query = (
            select(problems.c.id, problems.c.text, *best)
            .select_from(winners.join(problems).join(environments))
            .join(measurements, measurements.c.id == winners.c.best_id)
            .where(problems.c.kind == kind, IS_CURRENT)
            .where(environments.c.arch == arch, environments.c.backend.in_(backends))
        )
        rows = self._rows(query)
        by_id: dict[int, Instance | None] = {}
        ids = list({row[2] for row in rows})
        for start in range(0, len(ids), _PAGE):
            page = select(*reading.INSTANCE_COLUMNS).where(instances.c.id.in_(ids[start:][:_PAGE]))
            by_id |= {row.instance: reading.stored_instance(row) for row in self._rows(page)}
        found: Relatives = {}
        for id_, text, instance_id, withdrawn in rows:
            if other := reading.stored_problem(id_, text):
                instance = None if withdrawn else by_id.get(instance_id)
                found.setdefault(other, []).extend([instance] if instance else [])
        return found

    def compilers(self) -> dict[tuple[str, str], str]:
        """For each target and back end, the compiler that made the newest winner."""
        columns = (environments.c.arch, environments.c.backend, environments.c.compiler)
        query = select(*columns).select_from(winners.join(environments)).group_by(*columns)
        query = query.where(~is_withdrawn(winners.c.best_id))
        rows = self._rows(query.order_by(func.max(winners.c.created_at)))
        return {(row.arch, row.backend): row.compiler for row in rows}

    def mark(self) -> Mark:
        lasts = [select(func.max(each.c.id)) for each in (winners, measurements, withdrawals)]
        lasts[1] = lasts[1].where(IS_FAULT)
        (row,) = self._rows(select(*(each.scalar_subquery() for each in lasts)))
        return Mark(*(each or 0 for each in row))

    def changes(self, since: Mark) -> tuple[Mark, set[str]]:
        """A mark for the next call, and the problems that got a winner, a fault or a withdrawal
        after `since`."""
        if (mark := self.mark()) == since:
            return mark, set()
        texts = select(problems.c.text).select_from(problems).distinct()
        queries = (
            texts.join(winners).where(winners.c.id > since.winner),
            texts.join(measurements).where(measurements.c.id > since.fault, IS_FAULT),
            texts.join(measurements.join(withdrawals)).where(withdrawals.c.id > since.withdrawal),
        )
        return mark, {row.text for query in queries for row in self._rows(query)}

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
        return self._answers(self._rows(WINNERS.where(*conditions).order_by(*newest)))

    def _answers(self, rows: Sequence[Any]) -> list[Answer]:
        ids = [each for row in rows for each in (row.best_id, row.stock_id) if type(each) is int]
        query = MEASUREMENTS.add_columns(is_withdrawn(measurements.c.id).label("is_withdrawn"))
        own = self._rows(query.where(measurements.c.id.in_(ids))) if ids else ()
        found = {row.id: row for row in own}
        answers = (_answer(row, found.get(row.best_id), found.get(row.stock_id)) for row in rows)
        return list(filter(None, answers))

    def _measurements(
        self, problem: Problem, environment: Environment, *conditions: ColumnElement[bool]
    ) -> dict[int, Measurement]:
        query = MEASUREMENTS.where(is_of(problem, environment), ~is_withdrawn(measurements.c.id))
        rows = self._rows(query.where(*conditions))
        found = ((row.id, reading.stored_measurement(row)) for row in rows)
        return {id_: x for id_, x in found if x and not objection(x, problem, environment)}

    def _keys(self, problem: Problem, environment: Environment) -> dict[str, int]:
        return {
            "problem_id": self._id(problems, {"text": str(problem)}, kind=kind_of(problem)),
            "environment_id": self._id(environments, asdict(environment)),
        }

    def _instance_id(self, measurement: Measurement) -> int:
        record = InstanceRecord.of(measurement.instance)
        return self._id(instances, {"digest": record.digest}, **record.model_dump())

    def _id(self, table: Table, key: dict[str, Any], **rest: object) -> int:
        if (known := (table, *key.values())) not in self._ids:
            with self._database.transaction() as connection:
                found = row_id(connection, table, key, **rest)
            self._ids[known] = found
        return self._ids[known]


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


def _answer(winner: Any, best_row: Any, stock_row: Any) -> Answer | None:
    problem = reading.stored_problem(winner.problem_id, winner.text)
    environment, counts = reading.stored_environment(winner), reading.stored_counts(winner)
    if not (problem and environment and counts):
        return None

    def judged(row: Any) -> Measurement | None:
        keys = winner.problem_id, winner.environment_id
        if not (row and (row.problem_id, row.environment_id) == keys):
            return None
        if not (result := reading.stored_measurement(row)):
            return None
        if not row.is_withdrawn:
            if not (cause := objection(result, problem, environment)):
                return result
            reading.warn_once(f'A stored result for "{problem}" is not served: {cause}')
        return replace(result, outcome=Outcome.UNSUPPORTED)

    best, stock = judged(best_row), judged(stock_row)
    stock = stock if stock and stock.ok else None
    if best is None:
        return None
    fields: dict[str, Any] = counts
    return Answer(problem, environment, best, stock, **fields)
