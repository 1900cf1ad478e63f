"""`cktune best`."""

from cktune.service.cli.options import (
    Arch,
    Db,
    Epilogue,
    Format,
    FormatOption,
    Json,
    ProblemArgument,
)
from cktune.solver import NotFoundError, find_target, read_problem


def best(
    problem: ProblemArgument,
    arch: Arch,
    epilogue: Epilogue = None,
    db: Db = None,
    form: FormatOption = Format.TABLE,
    as_json: Json = False,
) -> None:
    """Show the stored winner for a problem."""
    shape, target = read_problem(problem, epilogue=epilogue), find_target(arch)
    from cktune.service.cli.report import print_answer
    from cktune.service.database import Database
    from cktune.service.lookup import stored_answer
    from cktune.service.store import Store

    database = Database(db)
    answer = stored_answer(Store(database), shape, target)
    if answer is None:
        raise NotFoundError(
            f'{database.name} has no winner for "{shape}" on {target.name}; '
            "`cktune tune` finds one, and `cktune solve` predicts one"
        )
    print_answer(answer, form, as_json)
