"""`cktune forget`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from cktune.service.cli import options
from cktune.service.cli.output import print_json
from cktune.solver import InputError, NotFoundError, find_target, read_problem

if TYPE_CHECKING:
    from cktune.service.replies import Forgotten, Withdrawn
    from cktune.service.schemas import ForgetRequest


def forget(
    problem: options.ProblemArgument,
    arch: Annotated[str, Option(help="A target, such as gfx942, or only one of its products.")],
    epilogue: options.Epilogue = None,
    instance: Annotated[
        str | None, Option(metavar="LINE", help="Only this instance, as `--format row` prints it.")
    ] = None,
    backend: Annotated[str | None, options.backend_option("Only this back end's results.")] = None,
    compute_units: Annotated[
        int | None, Option(min=1, max=10_000, help="Only the results of AMD GPUs with this many.")
    ] = None,
    compiler: Annotated[
        str | None, Option(help="Only the results of compilers whose version holds this text.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the results, and keep them.")] = False,
    db: options.Db = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Withdraw a problem's stored results: they are not served, and a job measures them again."""
    shape = read_problem(problem, epilogue=epilogue)
    find_target(arch)
    from pydantic import ValidationError

    from cktune.service.schemas import ForgetRequest

    try:
        request = ForgetRequest(
            problem=str(shape),
            arch=arch,
            instance=instance,
            backend=backend,
            compute_units=compute_units,
            compiler=compiler,
            dry_run=dry_run,
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"--{first['loc'][0]}: {first['msg']}") from None
    where, reply = _on_server(server, request) if server else _in_store(db, request)
    if not reply.withdrawn:
        raise NotFoundError(f'{where} has no such result for "{shape}" on {arch}')
    if as_json:
        print_json(reply.to_json())
    else:
        verb = "Would withdraw" if dry_run else "Withdrew"
        print(f'{verb} from {where}, for "{shape}" on {reply.arch}:')
        print(*map(_describe, reply.withdrawn), sep="\n")


def _describe(each: "Withdrawn") -> str:
    where, count = each.environment, each.measurements
    text = f"  {count:,} measurement{'s' * (count > 1)} on {where.backend}, {where.device}"
    time = f", {each.time_ms:.4g} ms" if each.time_ms else ""
    return f"{text}, {where.compiler}" + (
        f"\n    the winner{time}: {each.winner}" if each.winner else ""
    )


def _on_server(url: str, request: "ForgetRequest") -> tuple[str, "Forgotten"]:
    from cktune.service.client import Client

    with Client(url) as client:
        return client.url, client.forget(**request.model_dump())


def _in_store(db: str | None, request: "ForgetRequest") -> tuple[str, "Forgotten"]:
    from cktune.service.store.database import Database
    from cktune.service.store.forget import forget

    database = Database(db, create=False)
    return database.name, forget(database, request)
