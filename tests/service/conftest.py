import pytest

from cktune.service import benches
from fakes import FakeBench


@pytest.fixture
def use_bench(monkeypatch):
    """Makes jobs run on a new fake bench, and returns it."""

    def use(**environment):
        bench = FakeBench(**environment)
        monkeypatch.setattr(benches, "LocalBench", bench)
        return bench

    return use
