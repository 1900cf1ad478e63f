"""`cktune export` and `cktune import`."""

from collections import Counter
from typing import Annotated

from typer import Argument, Exit, Option

from cktune.service.cli.options import Db, check_files, open_text
from cktune.service.cli.output import say
from cktune.service.outputs import EXPORT, OutputFile
from cktune.solver import InputError

_EMPTY_EXPORT_BYTES = 100  # an export's first and last lines


def export(
    file: Annotated[str, Argument(help="Where to write; - for standard output.")] = "-",
    db: Db = None,
) -> None:
    """Write every measurement and winner as JSON Lines."""
    from cktune.service.store.database import Database
    from cktune.service.store.transfer import export_results

    output = OutputFile(file, EXPORT)
    check_files([output], db)
    database = Database(db, create=False)
    with output.open() as stream:
        counts = export_results(database, stream)
        is_emptier = not counts["measurement"] and output.size > _EMPTY_EXPORT_BYTES
        if is_emptier or (counts["damaged"] and output.size):
            raise InputError(
                f"{database.name} {'has no results' if is_emptier else 'is damaged'}, so the "
                f"earlier export {file} is not replaced; give another name"
            )
    say(f"Exported {_summary(counts)} from {database.name}.")
    if counts["damaged"]:
        say(f"Damaged rows: {counts['damaged']:,}. `cktune import --skip-refused` takes the rest.")
        raise Exit(1)


def import_(
    file: Annotated[str, Argument(help="An export; - for standard input.")],
    skip_refused: Annotated[
        bool, Option("--skip-refused", help="Name the rows that are refused, and add the rest.")
    ] = False,
    db: Db = None,
) -> None:
    """Add the results of an export: all of them, or on any error none."""
    from cktune.service.store.database import Database
    from cktune.service.store.transfer import RefusedRowError, import_results

    with open_text(file, errors="strict") as stream:
        database = Database(db)
        try:
            counts = import_results(database, stream, skip=skip_refused)
        except UnicodeDecodeError:
            raise InputError(f"nothing was imported: {file} is not UTF-8 text") from None
        except InputError as error:
            hint = "\n--skip-refused takes the other rows." * isinstance(error, RefusedRowError)
            raise InputError(f"nothing was imported: {error}{hint}") from None
    say(f"Imported {_summary(counts)} that {database.name} did not have.")
    if counts["skipped"]:
        say(f"Skipped rows: {counts['skipped']:,}.")
        raise Exit(1)


def _summary(counts: Counter[str]) -> str:
    withdrawals = f", {counts['withdrawal']:,} withdrawals" if counts["withdrawal"] else ""
    return f"{counts['measurement']:,} measurements{withdrawals} and {counts['winner']:,} winners"
