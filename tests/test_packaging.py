import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def test_every_source_file_is_shipped():
    patterns = ["*.py", *SETUPTOOLS["package-data"]["*"]]
    for top, folder in SETUPTOOLS["package-dir"].items():
        for file in (ROOT / folder).rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                package = ".".join([top, *file.parent.relative_to(ROOT / folder).parts])
                assert package in SETUPTOOLS["packages"], file
                assert any(map(file.match, patterns)), file


def test_the_command_starts_without_the_heavy_libraries():
    code = "import sys; from cktune.service.cli import app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "cktune.solver" in loaded
    assert not {"optuna", "fastapi", "sqlalchemy", "numpy", "pydantic"} & set(loaded)
