"""From calls to kernels: tuning their problems, here or on a server, and building the winners."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace

from typer import Exit

from cktune.hip.executor import LocalExecutor
from cktune.hip.export import export
from cktune.hip.results import Backend, Failure
from cktune.hip.run.recording import Step
from cktune.hip.settings import load_settings
from cktune.service.cli.progress import showing_progress
from cktune.service.cli.remote import tune_on_server
from cktune.service.request import Request
from cktune.service.store.database import Database
from cktune.service.store.store import Store
from cktune.service.tuning import tuner
from cktune.service.tuning.report import Report
from cktune.solver import Instance, NotFoundError, Problem
from cktune.torch.ops import CPU_DRIVER


@dataclass(frozen=True)
class Winner:
    instance: Instance
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Where:
    """The options of `tune` that are no part of its request."""

    db: str | None
    study: str | None
    server: str | None
    verbose: bool


def tunable(problem: Problem, request: Request) -> Problem:
    """`problem` with as much of its epilogue as any instance has. A fallback family's transposes
    cost more than PyTorch's epilogue, so such a family comes last."""
    assert request.target
    epilogues = dict.fromkeys([problem.epilogue, problem.epilogue.partition("_")[0], "none"])
    errors, fallbacks = [], []
    for epilogue in epilogues:
        try:
            space = request.space(replace(problem, epilogue=epilogue), request.target)
        except NotFoundError as error:
            errors.append(error)
            continue
        if not all(family.is_fallback for family in space.families):
            return space.problem
        fallbacks.append(space.problem)
    if not fallbacks:
        raise errors[-1]
    return fallbacks[0]


def tune(
    request: Request, backend: Backend, where: Where
) -> tuple[dict[Problem, Winner | str], dict[str, bytes]]:
    """Each problem's winner or why it has none, and the winners' code for `backend`."""
    layers, server = request.workload.layers, where.server
    try:
        report = tune_on_server(server, request) if server else _tune_here(request, where)
    except Exit:
        raise KeyboardInterrupt from None
    except NotFoundError as error:
        if server:
            raise
        return {layer.problem: str(error) for layer in layers}, {}
    if report.interrupted:
        raise KeyboardInterrupt
    reasons = {each.line: each.reason for each in report.refusals}  # each at its first layer only
    others = " or ".join(each.reason for each in report.refusals if each.count > 1)
    found: dict[Problem, Winner | str] = {x.problem: reasons.get(x.line, others) for x in layers}
    winners = {each.layer.problem: each.answer.best.instance for each in report.layers}
    built, code = _build(request, backend, winners)
    return found | built, code


def _tune_here(request: Request, where: Where) -> Report:
    database, settings = Database(where.db or os.environ.get("CKTUNE_DB")), load_settings()
    try:
        progress = showing_progress(each=False) if where.verbose else nullcontext(lambda *_: None)
        with progress as listener:
            return tuner.tune(
                request, Store(database), study=where.study, settings=settings, listener=listener
            )
    finally:
        database.close()


def _build(
    request: Request, backend: Backend, winners: Mapping[Problem, Instance]
) -> tuple[dict[Problem, Winner | str], dict[str, bytes]]:
    settings, code = load_settings(), dict[str, bytes]()
    with LocalExecutor.open(
        request.target, backend, ops=request.ops, flags=request.flags, settings=settings
    ) as executor:

        def winner(problem: Problem, instance: Instance) -> Winner | str:
            (made,) = executor.build([instance], draft=is_draft, problems=[problem])
            result = made if isinstance(made, Failure) else export(executor, made, problem)
            if isinstance(result, Failure):
                return f"here, the winner is {result.outcome}: {result.message}"
            code.update(result[1])
            return Winner(instance, result[0])

        is_draft = not backend.runs_machine_code  # only machine code gains from a full build
        with executor.processes.pool(settings.compilers) as pool:
            found = dict(zip(winners, pool.map(winner, winners, winners.values()), strict=True))
        if backend is Backend.CPU:
            code[CPU_DRIVER] = executor.runtimes.cpu_driver().read_bytes()
    return found, code
