import pytest

from cktune.service import tuner
from fakes import FakeBench


@pytest.fixture
def use_bench(tmp_path, monkeypatch):
    """Makes jobs run on a new fake bench, and returns it."""

    def use(**environment):
        bench = FakeBench(tmp_path / "ck", **environment)
        monkeypatch.setattr(tuner, "Bench", bench)
        return bench

    return use
