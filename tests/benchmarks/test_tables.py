from contextlib import contextmanager
from dataclasses import replace

import recording
import searching
from table import Table

from cktune.hip.processes import Processes
from cktune.solver import find_target
from fakes import FakeExecutor

GFX942 = find_target("gfx942")


class MatrixExecutor(FakeExecutor):
    @classmethod
    @contextmanager
    def open(cls, target, backend):
        executor = cls(arch=target.name, backend=backend)
        executor.device = replace(executor.device, target=target, timed_chip=target.chip)
        executor.processes = Processes()
        yield executor


def test_a_mixed_table_is_recorded_continued_and_replayed(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "LocalExecutor", MatrixExecutor)
    monkeypatch.setattr(recording, "_JOB_TILES", 2)
    file = tmp_path / "table.jsonl"
    for rows in ("4", "12"):
        recording.main([str(file), "--kind", "mixed", "--backend", "cuda", "--rows", rows])
    table = Table.read(file)
    assert len({row.instance for row in table.rows}) == len(table.rows) == 12
    assert {row.instance.family.name for row in table.rows} == {"xdl", "xdl-v3"}
    one = replace(table, problems=table.problems[:1])
    ((problem, times),) = searching.cold_jobs(one, str(tmp_path / "jobs.db"), 12)
    assert sorted(times) == sorted(table.times(problem).values())
