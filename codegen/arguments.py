"""An instance's template arguments, by CK's names for them."""

from cktune.solver import Instance
from cktune.solver.kernels.matrix.shuffle import TYPE, WIDE


def template_arguments(instance: Instance) -> dict[str, str]:
    """Fully qualified C++, in CK's order. Optional ones are left out as in the instance's row."""
    family, filled = instance.family, instance.signature.arguments()
    if TYPE in instance.params:
        filled[TYPE] = filled["AccDataType" if instance.params[TYPE] == WIDE else "ADataType"]

    def argument(name: str) -> str:
        if text := filled.get(instance.signature.synonyms.get(name, name)):
            return _in_ck_tile(text) if family.library == "ck_tile" else text
        parameter = family.by_name[name]
        text = parameter.written(instance.params[name]).replace("S<", "ck::Sequence<")
        return f"ck::{text}" if parameter.enum.isidentifier() else text

    return {name: argument(name) for name in (*family.fixed, *instance.row_names)}


def _in_ck_tile(name: str) -> str:
    return name.replace("ck::", "ck_tile::").replace("bhalf_t", "bf16_t")
