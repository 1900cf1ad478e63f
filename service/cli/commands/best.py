"""`cktune best`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from cktune.codegen.formats import FORMATS, consumer_for
from cktune.service.cli import options
from cktune.service.cli.output import print_answer, print_formatted, print_json, say
from cktune.service.estimates import estimate_cell, estimate_note
from cktune.solver import NotFoundError, Problem, find_target, read_problem
from cktune.solver.consumers import find_wrapper
from cktune.solver.model.accuracy import checked_max_error

if TYPE_CHECKING:
    from cktune.service.replies import Best
    from cktune.service.schemas import Asker

_DIFFERENCES = {
    "compute_units": "number of compute units",
    "device": "GPU",
    "ck": "CK",
    "compiler": "compiler",
}


def best(
    problem: options.ProblemArgument,
    arch: options.Arch,
    epilogue: options.Epilogue = None,
    compute_units: Annotated[
        int | None, Option(min=1, max=10_000, help="Your GPU's, where cards of a target differ.")
    ] = None,
    backend: Annotated[
        str | None, options.backend_option("Keep to one back end. `cuda` ranks by NVIDIA time.")
    ] = None,
    max_error: options.MaxError = None,
    consumer: options.Consumer = None,
    fallback: Annotated[
        bool, Option("--fallback", help="With no winner: a near shape's, or the model's best.")
    ] = False,
    db: options.Db = None,
    server: options.Server = None,
    form: options.Format = None,
    as_json: options.Json = False,
) -> None:
    """Show the stored winner for a problem."""
    shape, target = read_problem(problem, epilogue=epilogue), find_target(arch)
    checked_max_error(max_error)
    find_wrapper(consumer := consumer_for(consumer, form), shape)
    from cktune.service.answer import Answer, best_selection
    from cktune.service.schemas import Asker

    asker = Asker(
        arch=arch,
        compute_units=compute_units,
        backend=backend,
        max_error=max_error,
        consumer=consumer,
    )
    where, reply = (
        _ask_server(server, shape, asker) if server else _ask_store(db, shape, asker, fallback)
    )
    if reply is None or not (fallback or reply.match == "exact"):
        raise NotFoundError(
            f'{where} has no winner for "{shape}" on {target.name}; '
            f"`cktune tune{f' --for {consumer}' * bool(consumer)}` finds one, and --fallback gives "
            "the best guess"
        )
    if reply.differs:
        say(f"This was tuned with another {' and '.join(_DIFFERENCES[x] for x in reply.differs)}.")
    if as_json:
        print_json({key: x for key, x in reply.to_json().items() if fallback or key != "match"})
    elif reply.match == "exact":
        print_answer(Answer.from_reply(reply), form, as_json)
    else:
        near = reply.tuned_for
        source = f'the winner of "{near["text"]}"' if near else "the model's best"
        say(f"This is {source}. It is legal for this problem, and has not run on it.")
        if note := estimate_note([fields := reply.best.to_json()]):
            say(f"estimate_us: {estimate_cell(fields)}. {note}")
        print_formatted(form or FORMATS["row"], best_selection(reply))


def _ask_server(url: str, problem: Problem, asker: "Asker") -> tuple[str, "Best | None"]:
    from cktune.service.client import Client

    with Client(url) as client:
        return client.url, client.best(problem, **asker.model_dump())


def _ask_store(
    db: str | None, problem: Problem, asker: "Asker", may_predict: bool
) -> tuple[str, "Best | None"]:
    from cktune.service.answer import predicted_json
    from cktune.service.replies import Best
    from cktune.service.store.database import Database, NoDatabaseError
    from cktune.service.store.lookup import Setup, best_json, stored_json
    from cktune.service.store.store import Store

    setup = Setup.of(asker)
    try:
        database = Database(db, create=False)
    except NoDatabaseError as error:
        if not may_predict:
            raise NotFoundError(
                f"{error}, and so no winner; `cktune tune` finds one, and --fallback gives the "
                "best guess"
            ) from None
        say(f"cktune: {error}.")
        return "", Best(
            **predicted_json(problem, setup.target, setup.max_error, frozenset(), setup.consumer)
        )
    store = Store(database)
    if may_predict:
        return database.name, Best(**best_json(store, problem, setup))
    found = stored_json(store, problem, setup, store.compilers())
    return database.name, Best(**found) if found else None
