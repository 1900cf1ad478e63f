"""`cktune best`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from cktune.service.cli.formats import Format, FormatOption, print_instances
from cktune.service.cli.options import (
    Arch,
    BackendChoice,
    Db,
    Epilogue,
    Json,
    MaxError,
    ProblemArgument,
)
from cktune.service.cli.output import print_json, say
from cktune.service.cli.remote import Server
from cktune.solver import NotFoundError, Problem, find_target, read_problem
from cktune.solver.model.accuracy import checked_max_error

if TYPE_CHECKING:
    from cktune.service.replies import Best
    from cktune.service.schemas import Asker

_OTHER = {
    "compute_units": "number of compute units",
    "device": "GPU",
    "ck": "CK",
    "compiler": "compiler",
}


def best(
    problem: ProblemArgument,
    arch: Arch,
    epilogue: Epilogue = None,
    compute_units: Annotated[
        int | None, Option(min=1, max=10_000, help="Your GPU's, where cards of a target differ.")
    ] = None,
    backend: Annotated[
        BackendChoice, Option(help="Only this back end's results. `cuda` ranks by NVIDIA time.")
    ] = BackendChoice.AUTO,
    max_error: MaxError = None,
    fallback: Annotated[
        bool, Option("--fallback", help="With no winner: a near shape's, or the model's best.")
    ] = False,
    db: Db = None,
    server: Server = None,
    form: FormatOption = Format.TABLE,
    as_json: Json = False,
) -> None:
    """Show the stored winner for a problem."""
    shape, target = read_problem(problem, epilogue=epilogue), find_target(arch)
    from cktune.service.answer import Answer
    from cktune.service.cli.report import print_answer
    from cktune.service.replies import Best
    from cktune.service.schemas import Asker

    checked_max_error(max_error)
    asker = Asker(
        arch=arch, compute_units=compute_units, backend=backend.named, max_error=max_error
    )
    if server:
        where, found = _ask_server(server, shape, asker)
    else:
        where, found = _ask_database(db, shape, asker, fallback)
    if found is None or not (fallback or found["match"] == "exact"):
        raise NotFoundError(
            f'{where} has no winner for "{shape}" on {target.name}; '
            "`cktune tune` finds one, and --fallback gives the best guess"
        )
    reply = Best(**found)
    if reply.differs:
        say(f"This was tuned with another {' and '.join(map(_OTHER.__getitem__, reply.differs))}.")
    if as_json:
        print_json({key: value for key, value in found.items() if fallback or key != "match"})
    elif reply.match == "exact":
        print_answer(Answer.from_reply(reply), form, as_json)
    else:
        _print_guess(reply, shape, form)


def _ask_server(url: str, problem: Problem, asker: "Asker") -> tuple[str, dict[str, Any] | None]:
    from cktune.service.client import Client

    with Client(url) as client:
        reply = client.best(problem, **asker.model_dump())
    return client.url, reply.model_dump(mode="json", exclude_unset=True)


def _ask_database(
    db: str | None, problem: Problem, asker: "Asker", may_predict: bool
) -> tuple[str, dict[str, Any] | None]:
    from cktune.service.store.database import Database
    from cktune.service.store.lookup import Setup, best_json, stored_json
    from cktune.service.store.store import Store

    database = Database(db)
    store, setup = Store(database), Setup.of(asker)
    if may_predict:
        return database.name, best_json(store, problem, setup)
    return database.name, stored_json(store, problem, setup, store.compilers())


def _print_guess(reply: "Best", problem: Problem, form: Format) -> None:
    source = f'the winner of "{reply.tuned_for["text"]}"' if reply.tuned_for else "the model's best"
    say(f"This is {source}. It is legal for this problem, and has not run on it.")
    print_instances(form, [reply.best.to_instance()], find_target(reply.arch), problem, "model")
