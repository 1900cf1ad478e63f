"""The instances that CK ships, read from its own instance library."""

from dataclasses import replace
from pathlib import Path

from cktune.codegen import read_instances
from cktune.solver import Family, Instance, Problem, Signature


def stock_instances(ck: Path, family: Family, problem: Problem) -> list[Instance]:
    """Those of the problem's type, set up for its layout and epilogue. Not all will support it."""
    signature = Signature.of(problem)
    files = [ck / name for name in family.stock if (ck / name).exists()]
    shipped = (
        entry.instance for file in files for entry in read_instances(file.read_text("utf-8"))
    )
    return list(
        dict.fromkeys(
            replace(each, signature=signature)
            for each in shipped
            if each and each.family is family and each.signature.dtype == signature.dtype
        )
    )
