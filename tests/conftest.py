import os
import subprocess
import sys

import pytest
from hypothesis import settings

from cktune.hip.settings import BuildSettings
from cktune.service.store.database import Database
from cktune.service.store.store import Store

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell that runs the tests in the background would leave Ctrl-C ignored.
_COMMAND = """
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
from cktune.service.cli import main; main()
"""


@pytest.fixture(scope="session")
def build_settings(tmp_path_factory):
    """An empty build cache, on the toolchain of the user's own."""
    toolchain = BuildSettings().cache.absolute() / "toolchain"
    toolchain.mkdir(parents=True, exist_ok=True)
    cache = tmp_path_factory.mktemp("cache")
    (cache / "toolchain").symlink_to(toolchain)
    return BuildSettings(cache=cache)


@pytest.fixture
def database(tmp_path):
    database = Database(str(tmp_path / "results.db"))
    yield database
    database.close()


@pytest.fixture
def store(database):
    return Store(database)


@pytest.fixture
def start(build_settings, tmp_path):
    """Starts the real command, outside the checkout and on the `database` fixture's file."""
    started = []

    def start(*arguments, **variables):
        ours = {"CKTUNE_CACHE": str(build_settings.cache), "CKTUNE_DB": "results.db"}
        process = subprocess.Popen(
            [sys.executable, "-c", _COMMAND, *arguments],
            cwd=tmp_path,
            env=os.environ | ours | {"CKTUNE_TOKEN": ""} | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.terminate()


@pytest.fixture
def cktune(start):
    def run(*arguments, stdin="", **variables):
        process = start(*arguments, **variables)
        stdout, stderr = process.communicate(stdin, timeout=900)
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    return run
