"""The instances that CK ships, read from its own instance library."""

from functools import lru_cache
from pathlib import Path

from cktune.codegen import read_instances
from cktune.hip.settings import load_settings
from cktune.hip.toolchain.download import CK
from cktune.solver import Family, Instance, Problem


def stock_instances(ck: Path, family: Family, problem: Problem) -> list[Instance]:
    """The rows of CK's table for the problem, with the problem's specialisations. Not all of them
    will support the problem."""
    if not family.is_meant_for(problem):
        return []
    table = problem.signature.stock_table
    fitting = (each for each in _rows(ck, family) if each.signature.stock_table == table)
    # ckProfiler tries each with several splits of K.
    k_batch = family.by_name.get("KBatch")
    splits = [{"KBatch": n} for n in k_batch.usual] if k_batch else [{}]
    return list(
        dict.fromkeys(
            each.with_params(**split).fitted(problem) for each in fitting for split in splits
        )
    )


def installed_rows(family: Family) -> tuple[Instance, ...] | None:
    """Every row of the family's tables. None if CK is not set up: this downloads nothing."""
    settings = load_settings()
    ck = settings.ck or CK.folder(settings.cache)
    return _rows(ck, family) if (ck / "library").is_dir() else None


@lru_cache(maxsize=32)
def _rows(ck: Path, family: Family) -> tuple[Instance, ...]:
    files = sorted(file for pattern in family.stock for file in ck.glob(pattern))
    entries = (entry for file in files for entry in read_instances(file.read_text("utf-8")))
    return tuple(each for entry in entries for each in entry.instances if each.family is family)
