"""Opening the database, and bringing its schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from platformdirs import user_data_path
from sqlalchemy import URL, Connection, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError

from cktune import migrations
from cktune.solver import CktuneError, InputError

_LOCK_WAIT_SECONDS = 60


class DatabaseError(CktuneError):
    """The database cannot be read or written."""


class Database:
    """`where` is an SQLAlchemy URL or the path of an SQLite file, which is created if need be."""

    def __init__(self, where: str | None = None) -> None:
        try:
            url = _url(where or str(user_data_path("cktune") / "cktune.db"))
            is_sqlite = url.get_backend_name() == "sqlite"
            if is_sqlite:
                if url.database in (None, "", ":memory:"):
                    raise InputError("an SQLite database in memory would lose every result")
                Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)
            waits = {"timeout": _LOCK_WAIT_SECONDS} if is_sqlite else {}
            self._engine = create_engine(url, connect_args=waits)
        except InputError:
            raise
        except (ArgumentError, ValueError):  # their text may repeat a password
            raise InputError("cannot read the database URL; try sqlite:///results.db") from None
        except ImportError as error:
            raise DatabaseError(f"this database needs the Python package {error.name}") from None
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._migrate()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except IntegrityError:
            raise
        except DBAPIError as error:
            raise DatabaseError(f"cannot use the database {self.name}: {error.orig}") from error

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        config = Config()
        folder = Path(migrations.__file__).parent
        config.set_main_option("script_location", str(folder).replace("%", "%%"))
        scripts = ScriptDirectory.from_config(config)
        with self.transaction() as connection:
            options = {"version_table": migrations.VERSION_TABLE}
            current = MigrationContext.configure(connection, opts=options).get_current_revision()
            if current == scripts.get_current_head():
                return
            if current and current not in {each.revision for each in scripts.walk_revisions()}:
                raise DatabaseError(
                    f"{self.name} was written by a newer cktune; upgrade to open it"
                )
            if connection.dialect.name == "sqlite":
                # Python's driver would commit each statement, and let two processes race.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def _url(where: str) -> URL:
    if "://" in where or where.startswith("sqlite:"):
        return make_url(where)
    return URL.create("sqlite", database=str(Path(where).expanduser()))
