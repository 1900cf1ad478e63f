import runpy
from pathlib import Path

import pytest

from cktune.codegen import manual, read_instance
from cktune.solver.families import FAMILIES

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("family", FAMILIES)
def test_the_reference_page_is_current(family):
    page = ROOT / "docs" / manual.page_name(family)
    assert page.read_text(encoding="utf-8") == manual.page(family)


def test_the_python_example(capsys):
    runpy.run_path(str(ROOT / "examples/solve_and_check.py"))
    solved, first_violation, *_, repaired = capsys.readouterr().out.splitlines()
    assert first_violation.startswith("tile-n: ")
    assert [read_instance(line).tile.n for line in (solved, repaired)] == [64, 32]
