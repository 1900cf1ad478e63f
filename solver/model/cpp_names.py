"""CK's C++ names for what a signature holds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from cktune.solver.errors import InputError, unknown

DEVICE = "ck::tensor_operation::device::"
ELEMENTWISE = "ck::tensor_operation::element_wise::"
LAYOUT = "ck::tensor_layout::"
# Each type, with its accumulator.
TYPES = {
    "fp16": ("ck::half_t", "float"),
    "bf16": ("ck::bhalf_t", "float"),
    "fp32": ("float", "float"),
    "int8": ("int8_t", "int32_t"),
    "fp8": ("ck::f8_t", "float"),
    "bf8": ("ck::bf8_t", "float"),
}
_UNSUPPORTED_TYPE = re.compile(r"tf32_t|pk_i4_t|int4_t|b?f[46](x\d+_pk)?_t")
PADDINGS = {"Default": ""} | {f"{x}Padding": x for x in ("M", "N", "K", "MN", "MK", "NK", "MNK")}


def bare(cpp: str) -> str:
    """Without namespaces."""
    return re.sub(r"\w+::", "", cpp)


@dataclass
class Arguments:
    """The fixed template arguments of an instance that is being read, without namespaces."""

    values: dict[str, str]  # by the names that `Signature.arguments` uses
    own_names: Mapping[str, str]  # the device op's names for the same arguments
    compute_default: str = ""  # as in `Family`
    explained: set[str] = field(default_factory=set)  # may differ from what the signature writes
    note: str = ""  # for the user

    def choice(self, name: str, known: Mapping[str, str], default: str) -> str:
        if name in self.values and self.values[name] not in known:
            raise unknown(self.own_names[name], self.values[name], known)
        return known[self.values[name]] if name in self.values else default

    def dtype(self, name: str, default: str) -> str:
        if _UNSUPPORTED_TYPE.fullmatch(cpp := self.values.get(name, "")):
            raise InputError(f"{self.own_names[name]} is {cpp}, for which cktune has no kernels")
        return self.choice(name, {bare(cpp): x for x, (cpp, _) in TYPES.items()}, default)
