import runpy
from pathlib import Path

from cktune.codegen import manual, read_instance

ROOT = Path(__file__).parent.parent


def test_the_reference_pages_are_current():
    files = (ROOT / "docs/families").iterdir()
    assert {file.name: file.read_text(encoding="utf-8") for file in files} == manual.pages()


def test_the_python_example(capsys):
    runpy.run_path(str(ROOT / "examples/solve_and_check.py"))
    solved, first_violation, *_, repaired = capsys.readouterr().out.splitlines()
    assert first_violation.startswith("tile-n: ")
    assert [read_instance(line).tile.n for line in (solved, repaired)] == [64, 32]
