"""The signature of a GEMM's instances."""

from dataclasses import dataclass, replace
from typing import Self

from cktune.solver.model.cpp_names import LAYOUT, Arguments
from cktune.solver.model.signature import Signature

MAJORS = {"r": "RowMajor", "c": "ColumnMajor"}  # CK's names for a matrix's layout


@dataclass(frozen=True, kw_only=True)
class GemmSignature(Signature):
    """The defaults are what the short form of an instance line means."""

    layout: str = "rcr"

    def arguments(self) -> dict[str, str]:
        letters = zip("ABC", self.layout, strict=True)
        layouts = {f"{x}Layout": f"{LAYOUT}gemm::{MAJORS[letter]}" for x, letter in letters}
        return super().arguments() | layouts | {"PermuteA": "false", "PermuteB": "false"}

    def read(self, given: Arguments) -> Self:
        majors = {name: letter for letter, name in MAJORS.items()}
        pairs = zip("ABC", self.layout, strict=True)
        layout = "".join(given.choice(f"{x}Layout", majors, letter) for x, letter in pairs)
        return replace(super().read(given), layout=layout)

    def runs_along_k(self, operand: int) -> bool:
        return self.layout[operand] == "rc"[operand]

    def contiguous_name(self, operand: int) -> str:
        return ("KM", "NK", "NM")[operand][self.layout[operand] == "c"]
