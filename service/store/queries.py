"""The store's SQL: which winners are current, which faults stand, and what is withdrawn."""

from dataclasses import asdict
from typing import Any

from sqlalchemy import ColumnElement, exists, select, tuple_

from cktune.hip.results import FAULTS, Environment, Outcome
from cktune.service.store.reading import ENVIRONMENT_COLUMNS, INSTANCE_COLUMNS
from cktune.service.store.tables import (
    environments,
    instances,
    measurements,
    problems,
    winners,
    withdrawals,
)
from cktune.solver import Problem
from cktune.solver.ops import BY_DEVICE_OP


def is_withdrawn(measurement_id: ColumnElement[Any]) -> ColumnElement[bool]:
    return exists().where(withdrawals.c.measurement_id == measurement_id)


def is_of(problem: Problem, environment: Environment) -> ColumnElement[bool]:
    problem_id = select(problems.c.id).filter_by(text=str(problem)).scalar_subquery()
    environment_id = select(environments.c.id).filter_by(**asdict(environment)).scalar_subquery()
    is_problem = measurements.c.problem_id == problem_id
    return is_problem & (measurements.c.environment_id == environment_id)


# An import adds old winners late, so the current winner is the last by time and not by id.
_later = winners.alias()
IS_CURRENT = ~exists().where(
    _later.c.problem_id == winners.c.problem_id,
    _later.c.environment_id == winners.c.environment_id,
    tuple_(_later.c.created_at, _later.c.id) > tuple_(winners.c.created_at, winners.c.id),
)
IS_FAULT = measurements.c.outcome.in_(FAULTS)
# A fault stands until the same back end, which alone can see the fault, passes the instance again.
_passes, _their_environments = measurements.alias(), environments.alias()
IS_STANDING_FAULT = IS_FAULT & ~exists().where(
    _passes.c.problem_id == measurements.c.problem_id,
    _passes.c.instance_id == measurements.c.instance_id,
    _passes.c.outcome == Outcome.OK,
    ~is_withdrawn(_passes.c.id),
    _passes.c.environment_id == _their_environments.c.id,
    _their_environments.c.arch == environments.c.arch,
    _their_environments.c.backend == environments.c.backend,
    _passes.c.created_at > measurements.c.created_at,
    # A kernel that is wrong only now and then is wrong.
    (measurements.c.outcome != Outcome.WRONG)
    | (_passes.c.environment_id != measurements.c.environment_id),
)
WINNERS = (
    select(winners, problems.c.text, *ENVIRONMENT_COLUMNS)
    .select_from(winners.join(problems).join(environments))
    .where(IS_CURRENT)
)
# A later cktune may have stored families that this one lacks.
MEASUREMENTS = (
    select(measurements, *INSTANCE_COLUMNS)
    .join(instances)
    .where(instances.c.device_op.in_(BY_DEVICE_OP))
    .order_by(measurements.c.created_at, measurements.c.id)
)
