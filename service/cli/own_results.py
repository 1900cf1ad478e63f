"""The correction of `solve`'s estimates. Most stores have no AMD time, and the libraries that open
a store take longer to import than `solve` takes to answer."""

import sqlite3
from contextlib import closing, suppress

from platformdirs import user_data_path

from cktune.service.cli.output import say
from cktune.service.estimates import Correction
from cktune.solver import CktuneError, InputError, Problem, Target


def own_correction(db: str | None, problem: Problem, target: Target) -> Correction:
    if not (db or _usual_store_has_times(target)):
        return Correction()
    from cktune.service.store.corrections import correction
    from cktune.service.store.database import Database
    from cktune.service.store.store import Store

    try:
        with closing(Database(db, create=False)) as database:
            return correction(Store(database), problem, target)
    except InputError:
        raise
    except CktuneError as error:
        say(f"cktune: {error}, so no stored result corrects the estimates.")
        return Correction()


def _usual_store_has_times(target: Target) -> bool:
    uri = f"{(user_data_path('cktune') / 'cktune.db').as_uri()}?mode=ro"
    query = "SELECT 1 FROM environments WHERE backend = 'rocm' AND arch = ?"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        return bool(connection.execute(query, [target.name]).fetchone())
    return False
