"""The signature of the instances that fuse two GEMMs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from cktune.solver.errors import quoted, unknown
from cktune.solver.model.cpp_names import ELEMENTWISE, LAYOUT, TYPES, Arguments
from cktune.solver.model.parameter import FLAGS
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm.signature import MAJORS

LAYOUTS = ("rcrr", "rccr")  # of A0, B0, B1 and E1; CK takes no others
A0, B0, E1, B1, D0, D1 = range(6)  # the operands
# CK's flags, each with the length that the flag pads. N is the K of the second GEMM.
_PADS = {"PadGemm0M": "M", "PadGemm0N": "N", "PadGemm0K": "K", "PadGemm1N": "O", "PadGemm1K": "N"}


@dataclass(frozen=True, kw_only=True)
class GemmGemmSignature(Signature):
    """The defaults are what the short form of an instance line means."""

    layout: str = LAYOUTS[0]
    padding: str = "MNKO"

    def arguments(self) -> dict[str, str]:
        """These are all of the template's fixed arguments, in CK's order."""
        data, accumulator = TYPES[self.dtype]
        a0, b0, b1, e1 = (f"{LAYOUT}gemm::{MAJORS[letter]}" for letter in self.layout)
        d_layout, d_type = f"ck::Tuple<{e1}>", f"ck::Tuple<{data}>"
        layouts = {"A0": a0, "B0": b0, "D0s": d_layout, "B1": b1, "D1s": d_layout, "E1": e1}
        types = {"A0": data, "B0": data, "Acc0": accumulator, "D0s": d_type, "B1": data}
        types |= {"Acc1": accumulator, "C1Shuffle": accumulator, "D1s": d_type, "E1": data}
        operations = {"A0": "PassThrough", "B0": "PassThrough", "CDE0": "AddRelu"}
        operations |= {"B1": "PassThrough", "CDE1": "Add"}
        return {
            **{f"{x}Layout": layout for x, layout in layouts.items()},
            **{f"{x}DataType": name for x, name in types.items()},
            **{f"{x}ElementwiseOperation": ELEMENTWISE + name for x, name in operations.items()},
            **{flag: str(length in self.padding).lower() for flag, length in _PADS.items()},
        }

    def read(self, given: Arguments) -> Self:
        dtype = given.choice("A0DataType", {"half_t": "fp16"}, self.dtype)
        layouts = {MAJORS[layout[2]]: layout for layout in LAYOUTS}
        flags = {flag: _take_flag(given, flag) for flag in _PADS}
        notes = list(_replace_epilogues(given))
        if flags["PadGemm0N"] != flags["PadGemm1K"]:
            notes.append("no padding of N, which takes both PadGemm0N and PadGemm1K")
        given.note = "judged with " + " and ".join(notes) if notes else ""
        unpadded = {_PADS[flag] for flag, is_set in flags.items() if not is_set}
        return replace(
            self,
            dtype=dtype,
            layout=given.choice("B1Layout", layouts, self.layout),
            padding="".join(length for length in "MNKO" if length not in unpadded),
        )

    def runs_along_k(self, operand: int) -> bool:
        return operand != B1 or self.layout[2] == "c"

    def contiguous_name(self, operand: int) -> str:
        return "N" if operand == B1 and self.runs_along_k(B1) else "KKOONO"[operand]


def _replace_epilogues(given: Arguments) -> Iterator[str]:
    """The tuning rules depend neither on what an epilogue computes nor on how many row-major fp16
    matrices it takes. So another epilogue gives way to the op's own."""
    for gemm, ours in enumerate(("AddRelu", "Add")):
        name = f"CDE{gemm}ElementwiseOperation"
        if (own := given.values.get(name, ours)) != ours:
            given.explained.add(name)
            for kind, each in ((f"D{gemm}sLayout", "RowMajor"), (f"D{gemm}sDataType", "half_t")):
                if re.fullmatch(f"Tuple<{each}(,{each})*>", given.values.get(kind, "")):
                    given.explained.add(kind)
            yield f"the epilogue {ours} in place of {quoted(own)}"


def _take_flag(given: Arguments, name: str) -> bool:
    if (flag := given.values.pop(name, "true")) not in FLAGS:
        raise unknown(name, flag, FLAGS)
    return bool(FLAGS[flag])
