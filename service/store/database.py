"""Opening the database, and bringing its schema up to date."""

import json
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum, auto
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from platformdirs import user_data_path
from sqlalchemy import (
    URL,
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Executable,
    Text,
    cast,
    column,
    create_engine,
    extract,
    func,
    inspect,
    literal,
    make_url,
    select,
    table,
)
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from cktune import migrations
from cktune.solver import CktuneError, InputError

_LOCK_WAIT_SECONDS = 60
# In place of the libraries' messages, which may repeat a password.
_BAD_URL = (
    "cannot read the database's name; give a file such as results.db, or a URL such as "
    "sqlite:///results.db or postgresql://user@host/name"
)
# What names a server without being a URL: keywords as libpq and ODBC have them, `user:password@`,
# or a URL that lacks a slash.
_CONNECTION_STRING = re.compile(
    r"(^|[\s;'\"])(host|hostaddr|port|dbname|user|service|sslmode|server|database)\s*="
    r"|(password|pwd)\s*=|^[^/\\]*:(?![/\\]).*@|^\s*(postgres|jdbc)[\w+]*:",
    re.IGNORECASE,
)

_VERSION = select(column("version_num", Text)).select_from(table(migrations.VERSION_TABLE))
_ALEMBIC = threading.Lock()  # its `op` is one object for all threads, whatever their databases


class DatabaseError(CktuneError):
    """The database cannot be read or written."""


class NoDatabaseError(DatabaseError):
    """Nothing has been stored there yet."""


class Lock(IntEnum):
    """What only one transaction at a time may change. PostgreSQL names its locks by number."""

    SCHEMA = int.from_bytes(b"cktune0")
    JOBS = auto()
    WINNERS = auto()


class Database:
    """`where` is an SQLAlchemy URL or the path of an SQLite file. Only a caller that stores
    results should `create` a database, so that a mistyped name is noticed."""

    def __init__(self, where: str | None = None, *, create: bool = True) -> None:
        url, file = _url(where), database_file(where)
        self._is_sqlite = file is not None
        try:
            self._engine = _sqlite(url) if file else _postgresql(url)
        except InputError:
            raise
        except (ArgumentError, ValueError):
            raise InputError(_BAD_URL) from None
        except ImportError as error:
            raise DatabaseError(
                f"this database needs the Python package {error.name}; "
                "cktune's extra `postgres` has PostgreSQL's"
            ) from None
        self.name = url.set(query={}).render_as_string(hide_password=True)
        if file and create:
            file.parent.mkdir(parents=True, exist_ok=True)
        elif file and not file.exists():
            raise NoDatabaseError(f"there is no database {self.name}")
        try:
            self._migrate(create)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def transaction(self, lock: Lock | None = None) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                if lock:
                    self._lock(connection, lock)
                yield connection
        except IntegrityError:
            raise
        except DBAPIError as error:
            raise DatabaseError(f"cannot use the database {self.name}: {error.orig}") from None
        except PoolTimeoutError:
            raise DatabaseError(f"the database {self.name} is too busy") from None

    def rows(self, query: Executable) -> Sequence[Any]:
        """The rows of one statement, which is a transaction of its own."""
        with self.transaction() as connection:
            return connection.execute(query).all()

    def now(self) -> ColumnElement[float]:
        """Seconds since 1970, by the one clock that all users of this database share."""
        if self._is_sqlite:
            return literal(time.time(), Double)
        return cast(extract("epoch", func.clock_timestamp()), Double)

    def close(self) -> None:
        self._engine.dispose()

    def _lock(self, connection: Connection, lock: Lock) -> None:
        if self._is_sqlite:  # Python's driver would begin only at the first change of a row
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(select(func.pg_advisory_xact_lock(literal(int(lock), BigInteger))))

    def _migrate(self, create: bool) -> None:
        with self.transaction() as connection:
            has_version = inspect(connection).has_table(migrations.VERSION_TABLE)
            current = connection.scalar(_VERSION) if has_version else None
            if current == migrations.HEAD:
                return
            from alembic import command  # which is slow to import, and seldom needed
            from alembic.config import Config
            from alembic.script import ScriptDirectory

            config, folder = Config(), Path(migrations.__file__).parent
            config.set_main_option("script_location", str(folder).replace("%", "%%"))
            scripts = ScriptDirectory.from_config(config)
            if current and current not in {each.revision for each in scripts.walk_revisions()}:
                raise DatabaseError(
                    f"{self.name} was written by a newer cktune; upgrade to open it"
                )
            if not (current or create):
                self._check_is_free(connection)
                raise NoDatabaseError(f"there is no database of cktune's in {self.name}")
            self._lock(connection, Lock.SCHEMA)
            self._check_is_free(connection)
            config.attributes["connection"] = connection
            with _ALEMBIC:
                command.upgrade(config, "head")

    def _check_is_free(self, connection: Connection) -> None:
        """An SQLite file belongs to one program. Programs may share a PostgreSQL database."""
        found = inspect(connection)
        names = [*found.get_table_names(), *found.get_view_names()] if self._is_sqlite else []
        if names and migrations.VERSION_TABLE not in names:
            raise DatabaseError(f"{self.name} is another program's database, so it is not used")


def database_file(where: str | None) -> Path | None:
    """The file that `Database(where)` opens, if that is an SQLite database."""
    url = _url(where)
    if url.get_backend_name() != "sqlite":
        return None
    if url.database in (None, "", ":memory:"):
        raise InputError("an SQLite database in memory would lose every result")
    return Path(unquote(urlsplit(url.database).path) if "uri" in url.query else url.database)


def _url(where: str | None) -> URL:
    if where and ("://" in where or where.startswith("sqlite:")):
        try:
            return make_url(where)
        except (ArgumentError, ValueError):
            raise InputError(_BAD_URL) from None
    if where and _CONNECTION_STRING.search(where):
        raise InputError(_BAD_URL)
    file = Path(where).expanduser() if where else user_data_path("cktune") / "cktune.db"
    return URL.create("sqlite", database=str(file))


def _sqlite(url: URL) -> Engine:
    return create_engine(
        url, connect_args={"timeout": _LOCK_WAIT_SECONDS}, json_deserializer=_json_cell
    )


def _json_cell(text: str) -> Any:
    """SQLite lets any text into a JSON column. Its reader refuses that row, and not the query."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _postgresql(url: URL) -> Engine:
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "postgresql":
        raise InputError("the database is SQLite or PostgreSQL, as in postgresql://user@host/name")
    if "@" in f"{url.host}{url.database}":  # that is the rest of a password, and would be shown
        raise InputError("write an @ in the database's password as %40, and a / as %2F")
    url = url.set(query={"connect_timeout": "10", **url.query})
    return create_engine(url, pool_pre_ping=True)  # the server may have been restarted
