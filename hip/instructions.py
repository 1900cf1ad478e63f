"""Which function of `native/instructions.cpp` stands in for which AMD instruction."""

import re
from typing import NamedTuple


class UnknownInstructionError(Exception):
    """The kernel uses something that only an AMD GPU can run."""


class Binding(NamedTuple):
    function: str
    operands: int  # how many of the instruction's operands it takes, from the first


_INTRINSICS = {
    r"workitem\.id\.x": Binding("workitem_id_x", 0),
    r"workgroup\.id\.(?P<suffix>[xyz])": Binding("workgroup_id_", 0),
    r"implicitarg\.ptr": Binding("implicit_arguments", 0),
    r"s\.barrier(\.wait)?": Binding("barrier", 0),
    r"s\.(waitcnt|wait\.\w+cnt|barrier\.signal)|sched\.barrier": Binding("nothing", 0),
    r"readfirstlane(\.i32)?": Binding("first_lane_i32", 1),
    r"readfirstlane\.i64": Binding("first_lane_i64", 1),
    r"fdot2": Binding("fdot2", 3),
    r"perm": Binding("perm", 3),
    r"sdot4": Binding("sdot4", 3),
    r"sudot4": Binding("sudot4", 5),
    r"make\.buffer\.rsrc\..*": Binding("make_buffer", 3),
    r"raw\.(ptr\.)?buffer\.load\.(v(?P<lanes>\d+))?[if](?P<bits>\d+)": Binding("buffer_load_", 3),
    r"raw\.(ptr\.)?buffer\.store\.(v(?P<lanes>\d+))?[if](?P<bits>\d+)": Binding("buffer_store_", 4),
}
_ASSEMBLY = {
    "v_fmac_f32 $0, $1, $2": Binding("fmac", 3),
    "s_barrier_signal -1 s_barrier_wait -1": Binding("barrier", 0),
}


def bind_intrinsic(name: str) -> Binding:
    """`name` is what follows `llvm.amdgcn.`."""
    for pattern, (function, operands) in _INTRINSICS.items():
        if match := re.fullmatch(pattern, name):
            parts = match.groupdict()
            suffix = parts.get("suffix", "")
            if "bits" in parts:
                suffix = str(int(parts["lanes"] or 1) * int(parts["bits"]) // 8)
                if suffix not in ("1", "2", "4", "8", "16"):
                    break
            return Binding(f"amd_{function}{suffix}", operands)
    raise UnknownInstructionError(f"llvm.amdgcn.{name} has no stand-in")


def bind_assembly(text: str) -> Binding:
    """`text` is inline assembly as LLVM prints it."""
    words = " ".join(re.sub(r"\\0[9A]", " ", text).split())
    if words not in _ASSEMBLY:
        raise UnknownInstructionError(f"the inline assembly `{words}` has no stand-in")
    function, operands = _ASSEMBLY[words]
    return Binding(f"amd_{function}", operands)
