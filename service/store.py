"""Measurements and winners. Nothing stored is ever changed or removed."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

from sqlalchemy import ColumnElement, Row, Table, func, insert, select
from sqlalchemy.exc import IntegrityError

from cktune.hip.outcomes import Environment, Measurement, NvidiaResources, Outcome, Resources
from cktune.service.answer import Answer
from cktune.service.database import Database
from cktune.service.tables import environments, instances, measurements, problems, winners
from cktune.solver import Instance, Problem, Signature, read_problem
from cktune.solver.families import BY_DEVICE_OP


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, problem: Problem, environment: Environment, measurement: Measurement) -> int:
        resources, nvidia = measurement.resources, measurement.nvidia
        row = {
            **self._keys(problem, environment),
            "instance_id": self._instance_id(measurement.instance),
            "outcome": measurement.outcome.value,
            "message": measurement.message,
            "samples_ms": measurement.samples_ms,
            "resources": asdict(resources) if resources else None,
            "nvidia": asdict(nvidia) if nvidia else None,
            "created_at": time.time(),
        }
        with self._database.transaction() as connection:
            return int(connection.scalar(insert(measurements).returning(measurements.c.id), row))

    def latest(self, problem: Problem, environment: Environment) -> dict[int, Measurement]:
        """The last measurement of each instance, by its id."""
        last = (
            select(func.max(measurements.c.id))
            .filter_by(**self._keys(problem, environment))
            .group_by(measurements.c.instance_id)
        )
        return self._measurements(measurements.c.id.in_(last.correlate(None)))

    def crown(self, answer: Answer, best_id: int, stock_id: int | None) -> None:
        """Make `answer` the winner. The ids are those of its two measurements."""
        row = {
            **self._keys(answer.problem, answer.environment),
            "best_id": best_id,
            "stock_id": stock_id,
            "stock_tried": answer.stock_tried,
            "stock_shipped": answer.stock_shipped,
            "created_at": time.time(),
        }
        with self._database.transaction() as connection:
            connection.execute(insert(winners), row)

    def winners(self, problem: Problem, arch: str) -> list[Answer]:
        """The winner in each environment, the newest first."""
        last = (
            select(func.max(winners.c.id))
            .join(problems)
            .join(environments)
            .where(problems.c.text == str(problem), environments.c.arch == arch)
            .group_by(winners.c.environment_id)
        )
        query = select(winners, environments).join(environments)
        query = query.where(winners.c.id.in_(last.correlate(None))).order_by(winners.c.id.desc())
        with self._database.transaction() as connection:
            rows = connection.execute(query).all()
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
            )
            for row in rows
            if row.best_id in found
        ]

    def relatives(self, problem: Problem, arch: str) -> list[Problem]:
        """The other problems of its kind that have a winner for `arch`."""
        query = (
            select(problems.c.text)
            .distinct()
            .select_from(winners.join(problems).join(environments))
            .where(problems.c.kind == _kind(problem), problems.c.text != str(problem))
            .where(environments.c.arch == arch)
        )
        with self._database.transaction() as connection:
            return [read_problem(text) for text in connection.scalars(query)]

    def _measurements(self, condition: ColumnElement[bool]) -> dict[int, Measurement]:
        columns = (instances.c.device_op, instances.c.signature, instances.c.params)
        query = select(measurements, *columns).join(instances).where(condition)
        # A later cktune may have stored families that this one lacks.
        query = query.where(instances.c.device_op.in_(BY_DEVICE_OP)).order_by(measurements.c.id)
        with self._database.transaction() as connection:
            return {row.id: _measurement(row) for row in connection.execute(query)}

    def _keys(self, problem: Problem, environment: Environment) -> dict[str, int]:
        return {
            "problem_id": self._id(problems, {"text": str(problem)}, kind=_kind(problem)),
            "environment_id": self._id(environments, asdict(environment)),
        }

    def _instance_id(self, instance: Instance) -> int:
        row = {
            "device_op": instance.family.device_op,
            "signature": asdict(instance.signature),
            "params": instance.params,
        }
        digest = hashlib.sha256(json.dumps(row, sort_keys=True).encode()).hexdigest()
        return self._id(instances, {"digest": digest}, **row)

    def _id(self, table: Table, key: dict[str, Any], **rest: object) -> int:
        """The id of the row with `key`, which is added if it is new."""
        query = select(table.c.id).filter_by(**key)
        with suppress(IntegrityError), self._database.transaction() as connection:
            if (found := connection.scalar(query)) is not None:
                return int(found)
            connection.execute(insert(table), key | rest)  # another process may add it first
        with self._database.transaction() as connection:
            return int(connection.execute(query).scalar_one())


def _kind(problem: Problem) -> str:
    return f"{problem.op} {problem.dtype} {problem.ndim}d"


def _measurement(row: Row[Any]) -> Measurement:
    params = {name: v if isinstance(v, int) else tuple(v) for name, v in row.params.items()}
    return Measurement(
        Instance.of(BY_DEVICE_OP[row.device_op], Signature(**row.signature), params),
        Outcome(row.outcome),
        row.message,
        tuple(row.samples_ms),
        Resources(**row.resources) if row.resources else None,
        NvidiaResources(**row.nvidia) if row.nvidia else None,
    )
