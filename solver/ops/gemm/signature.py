"""The signature of a GEMM's instances."""

from dataclasses import dataclass

from cktune.solver.model.signature import Signature

MAJORS = {"r": "RowMajor", "c": "ColumnMajor"}  # CK's names for a matrix's layout


@dataclass(frozen=True, kw_only=True)
class GemmSignature(Signature):
    """The defaults are what the short form of an instance line means."""

    layout: str = "rcr"

    def runs_along_k(self, operand: int) -> bool:
        return self.layout[operand] == "rc"[operand]

    def contiguous_name(self, operand: int) -> str:
        return ("KM", "NK", "NM")[operand][self.layout[operand] == "c"]
