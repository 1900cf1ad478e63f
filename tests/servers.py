"""Real servers for the tests, each on a free port of loopback: PostgreSQL, Redis, and cktune's."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

PASSWORD = "hunter2"


def pytest_generate_tests(metafunc):
    is_marked = metafunc.definition.get_closest_marker("each_database")
    if is_marked and "database_url" in metafunc.fixturenames:
        metafunc.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


def program(*names, also=()):
    """Where CKTUNE_TEST_ALL is set, as in CI, a missing program fails the test."""
    path = os.pathsep.join([*map(str, also), os.environ["PATH"]])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    assert not os.environ.get("CKTUNE_TEST_ALL"), f"{names[0]} is not installed"
    return pytest.skip(f"needs {names[0]}")


def eventually(condition, seconds=180):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def living(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


class Process:
    """One that runs until it is stopped, and writes all that it says to `log`."""

    def __init__(self, command, log, ready, **options):
        self._log, self._ready = Path(log), ready
        with self._log.open("w") as file:
            self.popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        print(self.log)  # pytest shows it if the test fails

    @property
    def log(self):
        return self._log.read_text()

    @property
    def url(self):
        return self.ready()[1]

    def ready(self):
        def said():
            assert self.popen.poll() is None, self.log
            return re.search(self._ready, self.log)

        return eventually(said, 900)  # a worker may first set up its toolchain

    def children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def held_children(self):
        """The two processes that stand for a compiler while `fakes.Ledger` holds a step."""
        with suppress(psutil.Error):
            held = [each for each in self.children() if "sleep 0.1" in " ".join(each.cmdline())]
            return held if len(held) >= 2 else None

    def kill(self):
        """`kill -9`, after which none of its children may be left."""
        children = self.children()
        self.popen.kill()
        self.popen.wait()
        eventually(lambda: not living(children), 60)

    def stop(self):
        self.popen.terminate()
        try:
            self.popen.wait(60)
        finally:
            self.popen.kill()


@pytest.fixture(scope="session")
def postgres():
    """The URL of a server, without a database."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb, server = (program(name, also=debian) for name in ("initdb", "postgres"))
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        options = {"cwd": folder, "user": user}
        setup = ["-Ddata", "-Ucktune", "-EUTF8", "--no-locale", "--no-sync", "--pwfile=password"]
        subprocess.run([initdb, *setup, "--auth=scram-sha-256"], check=True, **options)
        port = free_port()
        command = [server, "-Ddata", "-F", "-h127.0.0.1", f"-p{port}", f"-k{folder}"]
        with Process(command, Path(folder, "log"), "ready to accept", **options) as process:
            process.ready()
            yield f"postgresql://cktune:{PASSWORD}@127.0.0.1:{port}"
            process.popen.send_signal(2)  # which does not wait for its clients
            process.popen.wait(60)


@pytest.fixture
def new_postgres_url(request):
    def new():
        import psycopg

        server, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"create database {name}")
        return f"{server}/{name}"

    return new


@pytest.fixture
def database_url(request, tmp_path, new_postgres_url):
    """Of an empty database."""
    if getattr(request, "param", None) == "postgresql":
        return new_postgres_url()
    return f"sqlite:///{tmp_path}/results.db"


@contextmanager
def running_redis(folder, port, command=("redis-server", "--save", "", "--requirepass", PASSWORD)):
    command = [program(command[0]), *command[1:], "--bind", "127.0.0.1", "--port", str(port)]
    with Process(command, folder / "redis.log", "Ready to accept", cwd=folder) as process:
        process.ready()
        yield f"redis://:{PASSWORD}@127.0.0.1:{port}/0"


@pytest.fixture
def broker(tmp_path):
    with running_redis(tmp_path, free_port()) as url:
        yield url


@pytest.fixture
def launch(tmp_path, build_settings):
    """Starts `cktune serve` or `cktune worker`, each with a folder and a build cache of its own.

    Unless it is `real`, its executor is `fakes.SharedFakeExecutor`.
    """
    with ExitStack() as stack:

        def launch(*arguments, real=False, **variables):
            home = Path(tempfile.mkdtemp(dir=tmp_path))
            (home / "toolchain").symlink_to(build_settings.cache / "toolchain")
            inherited = {k: v for k, v in os.environ.items() if not k.startswith("CKTUNE_")}
            ours = {"CKTUNE_CACHE": str(home), "CKTUNE_JOBS": "1", "FAKE_FOLDER": str(tmp_path)}
            ours["PYTHONPATH"] = str(Path(__file__).parent)
            code = "from cktune.service.cli import main; main()"
            command = [
                sys.executable,
                "-c",
                code if real else f"import fakes; fakes.install(); {code}",
            ]
            ready = r"Serving .* at (http://\S+)\n|Worker (\S+) joins"
            environment = inherited | ours | variables
            process = Process(
                [*command, *arguments], home / "log", ready, cwd=home, env=environment
            )
            process.home = home
            return stack.enter_context(process)

        yield launch
