"""`cktune export` and `cktune import`."""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument

from cktune.service.cli.options import Db, open_text
from cktune.service.cli.output import say
from cktune.solver import InputError


def export(
    file: Annotated[str, Argument(help="Where to write; - for standard output.")] = "-",
    db: Db = None,
) -> None:
    """Write every measurement and winner as JSON Lines."""
    from cktune.service.store.database import Database
    from cktune.service.store.transfer import export_results

    database = Database(db)
    if file == "-":
        counts = export_results(database, sys.stdout)
    else:
        path = Path(file).resolve()
        _check_replaceable(path)
        with TemporaryDirectory(dir=path.parent, prefix=".cktune-") as folder:
            with (partial := Path(folder, path.name)).open("w", encoding="utf-8") as stream:
                counts = export_results(database, stream)
            partial.replace(path)
    say(f"Exported {_summary(counts)} from {database.name}.")


def import_(
    file: Annotated[str, Argument(help="An export; - for standard input.")],
    db: Db = None,
) -> None:
    """Add the results of an export: all of them, or on any error none."""
    from cktune.service.store.database import Database
    from cktune.service.store.transfer import import_results

    with open_text(file, errors="strict") as stream:
        database = Database(db)
        try:
            counts = import_results(database, stream)
        except UnicodeDecodeError:
            raise InputError(f"nothing was imported: {file} is not UTF-8 text") from None
        except InputError as error:
            raise InputError(f"nothing was imported: {error}") from None
    say(f"Imported {_summary(counts)} that {database.name} did not have.")


def _check_replaceable(path: Path) -> None:
    from cktune.service.store.transfer import FORMAT

    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    if path.is_file():
        with path.open("rb") as stream:
            start = stream.read(40)
        if not start or FORMAT.encode() in start:
            return
    if path.exists():
        raise InputError(f"{path} is not an earlier export, so it is not replaced")


def _summary(counts: Counter[str]) -> str:
    return f"{counts['measurement']:,} measurements and {counts['winner']:,} winners"
