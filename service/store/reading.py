"""From the database's rows to values. A row that cannot be read is left out, with a warning."""

import json
import logging
import shlex
from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import NonNegativeInt, TypeAdapter, ValidationError
from sqlalchemy import Text, cast

from cktune.hip.results import Backend, Environment, Measurement, Outcome
from cktune.service.store.records import InstanceRecord, ResultRecord
from cktune.service.store.tables import environments, instances
from cktune.solver import Instance, Problem, find_target, read_problem

log = logging.getLogger(__name__)

T = TypeVar("T")

# As text, so that each distinct instance is parsed once.
INSTANCE_COLUMNS = (
    instances.c.id.label("instance"),
    instances.c.device_op,
    *(cast(instances.c[name], Text).label(name) for name in ("signature", "params")),
)
ENVIRONMENT_COLUMNS = tuple(environments.c[field.name] for field in fields(Environment))

_ENVIRONMENT = TypeAdapter(Environment)
_COUNTS = TypeAdapter(dict[str, NonNegativeInt])


def cause_of(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"]), first["msg"]])


@lru_cache(maxsize=10_000)
def warn_once(message: str) -> None:
    log.warning("%s", message)


def _read(kind: str, id_: int, read: Callable[..., T], *cells: object) -> T | None:
    try:
        return read(*cells)
    except ValueError as error:
        warn_once(
            f"The stored {kind} {id_} is left out, being damaged or from a newer cktune: "
            f"{cause_of(error)}"
        )
        return None


def stored_problem(id_: int, text: str) -> Problem | None:
    return _read("problem", id_, _problem, text)


def stored_instance(row: Any) -> Instance | None:
    return _read("instance", row.instance, _instance, row.device_op, row.signature, row.params)


def stored_environment(row: Any) -> Environment | None:
    cells = (getattr(row, column.name) for column in ENVIRONMENT_COLUMNS)
    return _read("environment", row.environment_id, _environment, *cells)


def stored_counts(winner: Any) -> dict[str, int] | None:
    cells = {x: getattr(winner, x) for x in ("stock_tried", "stock_shipped", "stock_open")}
    return _read("winner", winner.id, _COUNTS.validate_python, cells)


def stored_measurement(row: Any) -> Measurement | None:
    cells = {name: getattr(row, name) for name in ResultRecord.model_fields}
    instance = stored_instance(row)
    result = _read("measurement", row.id, ResultRecord.model_validate, cells)
    return result.to_measurement(instance) if instance and result else None


def stored_fault(row: Any) -> Measurement | None:
    """A fault counts against its instance, whatever else in its row is damaged."""
    instance = stored_instance(row)
    if not instance:
        return None
    return stored_measurement(row) or Measurement(instance, Outcome(row.outcome))


@lru_cache(maxsize=50_000)
def _problem(text: object) -> Problem:
    return read_problem(str(text))


@lru_cache(maxsize=20_000)
def _instance(device_op: str, signature: str, params: str) -> Instance:
    cells = {"signature": json.loads(signature), "params": json.loads(params)}
    return InstanceRecord(device_op=device_op, **cells).to_instance()


@lru_cache(maxsize=1000)
def _environment(*cells: object) -> Environment:
    names = (column.name for column in ENVIRONMENT_COLUMNS)
    found = _ENVIRONMENT.validate_python(dict(zip(names, cells, strict=True)))
    Backend(found.backend), find_target(found.arch), shlex.split(found.flags)
    return found
