import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cktune.migrations import VERSION_TABLE
from cktune.service.database import Database, DatabaseError
from cktune.service.jobs import JobQueue
from cktune.service.lookup import stored_answer
from cktune.service.schemas import JobRequest
from cktune.service.store import Store
from cktune.service.tables import metadata
from cktune.solver import CktuneError
from samples import DENOISER, GFX1030, HALF_COPY, SMALL


def execute(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    with database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


@pytest.mark.parametrize("dump", sorted(Path(__file__).parent.glob("*.sql")), ids=lambda p: p.stem)
def test_a_database_of_every_release_opens_whole(dump, tmp_path):
    execute(tmp_path / "old.db", dump.read_text())
    database = Database(str(tmp_path / "old.db"))
    answer = stored_answer(Store(database), DENOISER, GFX1030)
    assert (answer.best.instance, answer.stock.instance) == (SMALL, HALF_COPY)
    assert (answer.best.samples_ms, answer.speedup) == ((1.0, 2.0, 3.0), 2)
    assert (answer.best.resources.vgprs, answer.best.nvidia.registers) == (100, 120)
    assert len(Store(database).latest(DENOISER, answer.environment)) == 3
    assert JobRequest(**JobQueue(database).claim("me").request).to_request().problem == DENOISER


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"create table {VERSION_TABLE} as select '9999' as version_num", "newer cktune"),
        ("create table jobs (theirs)", "already exists"),
    ],
)
def test_a_database_that_is_not_ours_to_change_is_left_untouched(tmp_path, script, cause):
    execute(tmp_path / "other.db", script)
    before = (tmp_path / "other.db").read_bytes()
    with pytest.raises(DatabaseError, match=cause):
        Database(str(tmp_path / "other.db"))
    assert (tmp_path / "other.db").read_bytes() == before


def test_several_processes_can_create_one_database(tmp_path):
    code = (
        "from cktune.service.database import Database; print(flush=True); input(); Database('a/b')"
    )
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
