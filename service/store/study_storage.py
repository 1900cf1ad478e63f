"""Opening an Optuna storage, with the guards of cktune's own database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from optuna.exceptions import OptunaError
from optuna.storages import RDBStorage
from sqlalchemy import QueuePool, inspect
from sqlalchemy.exc import SQLAlchemyError

from cktune.service.store.database import Database, DatabaseError, database_file
from cktune.solver import InputError

_OPTUNA_TABLES = {"studies", "trials", "trial_params", "version_info"}


class StudyStorage(Database):
    """`where` is as for `Database`. Optuna gets open connections, and so never sees a password."""

    def __init__(self, where: str) -> None:
        with _about_the_study(where):
            super().__init__(where)

    def _migrate(self, create: bool) -> None:
        with self.transaction() as connection:
            found = inspect(connection)
            names = {*found.get_table_names(), *found.get_view_names()}
        # An SQLite file belongs to one program. Programs may share a PostgreSQL database.
        in_the_way = names if self._is_sqlite else names & {*_OPTUNA_TABLES, "alembic_version"}
        if in_the_way and not names >= _OPTUNA_TABLES:
            raise DatabaseError(f"{self.name} has tables that are not Optuna's, so it is not used")
        options = {"creator": self._connect, "poolclass": QueuePool, "pool_pre_ping": True}
        with self.naming_errors():
            self.optuna = RDBStorage(f"{self._engine.url.drivername}://", options)

    def _connect(self) -> Any:
        connection = self._engine.raw_connection()
        connection.detach()
        return connection.dbapi_connection

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Optuna raises `RuntimeError` for another schema, and `KeyError` for a deleted study."""
        try:
            yield
        except (OptunaError, SQLAlchemyError, RuntimeError, KeyError, ValueError) as error:
            cause = error.__cause__ or error
            reason = getattr(cause, "orig", cause)
            raise DatabaseError(f"cannot use the database {self.name}: {reason}") from None

    def close(self) -> None:
        if hasattr(self, "optuna"):
            self.optuna.engine.dispose()
        super().close()


def study_file(where: str) -> Path | None:
    """The file that `StudyStorage(where)` opens, if that is an SQLite database."""
    with _about_the_study(where):
        return database_file(where)


@contextmanager
def _about_the_study(where: str) -> Iterator[None]:
    """A command has two databases, so an error says which one it is about."""
    if not where:  # which would name cktune's own database
        raise InputError("--study needs a file such as study.db, or a URL")
    try:
        yield
    except (InputError, DatabaseError) as error:
        raise type(error)(f"--study: {error}") from None
