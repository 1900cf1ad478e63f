import pytest
from fastapi.testclient import TestClient

from cktune.hip.settings import BuildSettings
from cktune.service.jobs import scheduler
from cktune.service.request import Request
from cktune.service.rest.app import create_app
from cktune.service.store.database import Database
from cktune.service.tuning import executors
from cktune.service.tuning.executors import LocalPool
from cktune.service.tuning.tuner import tune
from fakes import FEW, FakeExecutor, Ledger
from samples import DENOISER, GFX1030


@pytest.fixture
def database(database_url):
    database = Database(database_url)
    yield database
    database.close()


@pytest.fixture
def use_executor(monkeypatch):
    """Makes jobs run on a new fake executor, and returns it."""

    def use(**environment):
        executor = FakeExecutor(**environment)
        monkeypatch.setattr(executors, "LocalExecutor", executor)
        return executor

    return use


@pytest.fixture
def tuned(store, use_executor):
    """Stores a winner with invented times, as another process would."""

    def tuned(problem=DENOISER, pins=FEW, **environment):
        use_executor(**environment)
        request = Request.of(problem, target=GFX1030, family="dl", pins=pins, trials=2)
        return tune(request, store, settings=BuildSettings(jobs=1)).layers[0].answer

    return tuned


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


@pytest.fixture
def new_service(database, use_executor, monkeypatch):
    """A server inside this process. It runs within a `with` block."""
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(scheduler, "PAUSE_SECONDS", 0.5)
    use_executor()

    def new(**options):
        app = create_app(database, LocalPool(BuildSettings(jobs=1)), **options)
        return TestClient(app, base_url="http://localhost:8000")

    return new


@pytest.fixture
def service(new_service):
    with new_service() as service:
        yield service
