"""Withdrawing results. A withdrawal is a row of its own, so the store is still only added to."""

from collections import defaultdict
from typing import Any

from sqlalchemy import insert, select

from cktune.codegen import instance_line, read_instance
from cktune.hip.results import Backend, Environment
from cktune.service.replies import Forgotten, Withdrawn
from cktune.service.schemas import Asker, ForgetRequest
from cktune.service.store.database import Database, Lock
from cktune.service.store.lookup import Setup
from cktune.service.store.queries import IS_FAULT, is_withdrawn
from cktune.service.store.reading import (
    ENVIRONMENT_COLUMNS,
    INSTANCE_COLUMNS,
    stored_environment,
    stored_instance,
)
from cktune.service.store.store import Store
from cktune.service.store.tables import environments, instances, measurements, problems, withdrawals
from cktune.solver import InputError, Instance, read_problem

_STANDING = (
    select(measurements.c.id, measurements.c.environment_id)
    .add_columns(*INSTANCE_COLUMNS, *ENVIRONMENT_COLUMNS)
    .select_from(measurements.join(problems).join(environments).join(instances))
    # A fault stays, since its instance would otherwise be served again.
    .where(~IS_FAULT, ~is_withdrawn(measurements.c.id))
    .order_by(measurements.c.id)
)


def forget(database: Database, request: ForgetRequest) -> Forgotten:
    if "" in (request.compiler, request.ck):  # such as a shell variable that is not set
        raise InputError("an empty compiler or CK would match every result; leave it out for that")
    problem = read_problem(request.problem, epilogue=request.epilogue)
    setup = Setup.of(Asker(**request.model_dump()))
    instance = None if request.instance is None else read_instance(request.instance)
    arch = setup.target.name
    winners = {each.environment: each.best for each in Store(database).winners(problem, arch)}
    query = _STANDING.where(problems.c.text == str(problem), environments.c.arch == arch)

    named: dict[Environment, list[Any]] = defaultdict(list)
    with database.transaction(None if request.dry_run else Lock.WINNERS) as connection:
        for row in connection.execute(query).all():
            where = stored_environment(row)
            if (
                where
                and _is_named(where, request, setup)
                and _is_same(stored_instance(row), instance)
            ):
                named[where].append({"measurement_id": row.id})
        for rows in () if request.dry_run else named.values():
            connection.execute(insert(withdrawals).values(created_at=database.now()), rows)

    def withdrawn(environment: Environment) -> Withdrawn:
        best = winners.get(environment)
        best = best if best and best.ok and _is_same(best.instance, instance) else None
        return Withdrawn(
            environment=environment,
            measurements=len(named[environment]),
            winner=instance_line(best.instance) if best else None,
            time_ms=best.time_ms if best else None,
        )

    every = list(map(withdrawn, named))
    return Forgotten(problem=problem.to_json(), arch=arch, dry_run=request.dry_run, withdrawn=every)


def _is_named(environment: Environment, request: ForgetRequest, setup: Setup) -> bool:
    """Where a look-up would only prefer the asker's setup, a withdrawal keeps to it."""
    differences = set(setup.differences(environment)) - (set() if request.ck else {"ck"})
    has_units = not request.compute_units or Backend(environment.backend).runs_machine_code
    return setup.admits(environment) and has_units and not differences


def _is_same(stored: Instance | None, named: Instance | None) -> bool:
    """The problem decides the signature, so an instance line need not spell that out."""
    return not named or bool(
        stored and (stored.family, stored.values) == (named.family, named.values)
    )
