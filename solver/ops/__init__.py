"""The families that cktune knows. A new one is a module here, and a line in `FAMILIES`."""

from cktune.solver.errors import InputError, unknown
from cktune.solver.model.family import Family
from cktune.solver.ops.conv import (
    bwd_data_wmma,
    bwd_data_xdl,
    bwd_weight_dl,
    bwd_weight_wmma,
    bwd_weight_xdl,
    fwd_dl,
    fwd_wmma,
    fwd_xdl,
    fwd_xdl_large,
    fwd_xdl_v3,
)
from cktune.solver.ops.gemm import dl, tile, wmma, wmma_v3, xdl, xdl_v3

FAMILIES = tuple(
    module.FAMILY
    for module in (
        *(fwd_dl, fwd_wmma, fwd_xdl, fwd_xdl_v3, fwd_xdl_large),
        *(bwd_data_wmma, bwd_data_xdl, bwd_weight_dl, bwd_weight_wmma, bwd_weight_xdl),
        *(dl, wmma, wmma_v3, xdl, xdl_v3, tile),
    )
)
OPS = tuple(dict.fromkeys(family.op for family in FAMILIES))
BY_DEVICE_OP = {family.device_op: family for family in FAMILIES}


def find_families(op: str, name: str | None = None) -> list[Family]:
    """The family of that name for `op`, or all of them."""
    if op not in OPS:
        raise unknown("op", op, OPS)
    families = [family for family in FAMILIES if family.op == op]
    named = [family for family in families if name is None or family.name == name.lower()]
    if not named and any(family.name == str(name).lower() for family in FAMILIES):
        others = ", ".join(family.name for family in families)
        raise InputError(f"{op} has no family {name}, only {others}")
    if not named:
        raise unknown(f"{op} family", str(name), [family.name for family in families])
    return named
