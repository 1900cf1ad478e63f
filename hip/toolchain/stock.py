"""The instances that CK ships, read from its own instance library."""

from functools import lru_cache
from pathlib import Path

from cktune.codegen import read_instances
from cktune.solver import Family, Instance, Problem


def stock_instances(ck: Path, family: Family, problem: Problem) -> list[Instance]:
    """Those of the problem's type, with its specialisations. Not all will support it.

    CK's convolution tables serve every layout, where its GEMM tables are for one each.
    """
    fitting = (
        each
        for each in _shipped(ck, family)
        if each.signature.dtype == problem.dtype
        and (each.signature.ndim > 0 or each.signature.layout == problem.layout)
    )
    # ckProfiler tries each with several splits of K.
    k_batch = family.by_name.get("KBatch")
    splits = [{"KBatch": n} for n in k_batch.usual] if k_batch else [{}]
    return list(
        dict.fromkeys(
            each.with_params(**split).fitted(problem) for each in fitting for split in splits
        )
    )


@lru_cache(maxsize=32)
def _shipped(ck: Path, family: Family) -> tuple[Instance, ...]:
    files = sorted(file for pattern in family.stock for file in ck.glob(pattern))
    entries = (entry for file in files for entry in read_instances(file.read_text("utf-8")))
    return tuple(each for entry in entries for each in entry.instances if each.family is family)
