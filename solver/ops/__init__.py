"""The operations that cktune knows. A new one is a folder here, and an entry in `OPS`."""

from cktune.solver.errors import InputError, unknown
from cktune.solver.model.family import Family
from cktune.solver.ops import conv, gemm, gemm_gemm

OPS = {op.name: op for op in (*conv.OPS, *gemm.OPS, *gemm_gemm.OPS)}
FAMILIES = tuple(family for op in OPS.values() for family in op.families)
BY_DEVICE_OP = {family.device_op: family for family in FAMILIES}


def find_families(op: str, name: str | None = None) -> list[Family]:
    """The family of that name for `op`, or all of them."""
    if op not in OPS:
        raise unknown("op", op, OPS)
    families = OPS[op].families
    named = [family for family in families if name is None or family.name == name.lower()]
    if not named and any(family.name == str(name).lower() for family in FAMILIES):
        others = ", ".join(family.name for family in families)
        raise InputError(f"{op} has no family {name}, only {others}")
    if not named:
        raise unknown(f"{op} family", str(name), [family.name for family in families])
    return named
