import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, NullPool, create_engine

from cktune import migrations
from cktune.migrations import VERSION_TABLE
from cktune.service.jobs.queue import JobQueue
from cktune.service.schemas import JobRequest
from cktune.service.store.database import Database, DatabaseError
from cktune.service.store.store import Store
from cktune.service.store.tables import metadata
from cktune.solver import CktuneError
from fakes import stored_answer
from samples import DENOISER, GFX1030, HALF_COPY, SMALL
from servers import PASSWORD

pytestmark = pytest.mark.each_database


@contextmanager
def connected(url):
    url = url.replace("postgresql:", "postgresql+psycopg:")
    with create_engine(url, poolclass=NullPool).begin() as connection:
        yield connection


def contents(url):
    with connected(url) as connection:
        found = MetaData()
        found.reflect(connection)
        return {
            t.name: connection.execute(t.select()).mappings().all() for t in found.sorted_tables
        }


def restore(dump, url, folder):
    """The dumps are SQLite's. PostgreSQL gets that release's tables, and then the same rows."""
    with closing(sqlite3.connect(folder / "results.db")) as connection:
        connection.executescript(dump.read_text())
    if url.startswith("sqlite"):
        return
    with connected(url) as connection:
        config, tables = Config(attributes={"connection": connection}), MetaData()
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, dump.stem)
        tables.reflect(connection)
        for name, rows in contents(f"sqlite:///{folder}/results.db").items():
            if rows and name != VERSION_TABLE:
                connection.execute(tables.tables[name].insert(), rows)
                sequence = f"pg_get_serial_sequence('{name}', 'id')"
                connection.exec_driver_sql(f"select setval({sequence}, {len(rows)})")


def test_the_migrations_make_the_tables_that_the_code_uses(database_url):
    Database(database_url).close()
    with connected(database_url) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


@pytest.mark.parametrize("dump", sorted(Path(__file__).parent.glob("*.sql")), ids=lambda p: p.stem)
def test_a_database_of_every_release_opens_whole(dump, database_url, tmp_path, request):
    restore(dump, database_url, tmp_path)
    database = Database(database_url)
    request.addfinalizer(database.close)
    answer = stored_answer(Store(database), DENOISER, GFX1030, backend="cuda")
    assert (answer.best.instance, answer.stock.instance) == (SMALL, HALF_COPY)
    assert (answer.best.samples_ms, answer.stock.samples_ms) == ((1.0, 2.0, 3.0), (4.0,))
    assert (answer.stock_tried, answer.stock_shipped, answer.stock_open) == (1, 3, 2)
    assert (answer.best.resources.vgprs, answer.best.nvidia.registers) == (100, 120)
    assert len(Store(database).latest(DENOISER, answer.environment)) == 3
    queue = JobQueue(database)
    (claimable,) = queue.claimable_jobs()
    assert claimable.arch == "gfx1030"
    (layer,) = JobRequest(**queue.claim(claimable, "me").request).to_request().workload.layers
    assert layer.problem == DENOISER
    Store(database).record(DENOISER, answer.environment, answer.best)
    assert len(Store(database).latest(DENOISER, answer.environment)) == 3


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"create table {VERSION_TABLE} as select '9999' as version_num", "newer cktune"),
        ("create table jobs (theirs integer)", "already exists|another program"),
    ],
)
def test_a_database_that_is_not_ours_to_change_is_left_untouched(database_url, script, cause):
    with connected(database_url) as connection:
        connection.exec_driver_sql(script)
    before = contents(database_url)
    with pytest.raises(DatabaseError, match=cause):
        Database(database_url)
    assert contents(database_url) == before


def test_several_processes_can_create_one_database(database_url, tmp_path):
    url = database_url.replace("results.db", "new/folder.db")
    code = "from cktune.service.store.database import *; print(flush=True); input(); "
    code += f"Database({url!r})"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) for _ in "abc"]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write(b"\n")
        racer.stdin.flush()
    for racer in racers:
        racer.communicate()
    assert [racer.returncode for racer in racers] == [0, 0, 0]


@pytest.mark.parametrize(
    "url", ["nosuch://me:hunter2@host/db", "x://me:hunter2@h:port", "sqlite://"]
)
def test_a_bad_url_is_refused_without_repeating_its_password(url):
    with pytest.raises(CktuneError) as raised:
        Database(url)
    assert "hunter2" not in str(raised.value)


def test_a_refused_password_is_not_repeated(postgres):
    for password, cause in (("hunter3", "password authentication failed"), ("a@hunter", "%40")):
        with pytest.raises(CktuneError, match=cause) as raised:
            Database(f"{postgres}/postgres".replace(PASSWORD, password))
        assert "hunter" not in str(raised.value)
