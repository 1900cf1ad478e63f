"""AITER's tables of GEMMs, tuned or untuned: A[M, K] times W[N, K], read by their header."""

import csv
import re
from dataclasses import dataclass

from cktune.solver.errors import InputError, quoted
from cktune.solver.readers.parsed import ParsedLine, gemm_reading
from cktune.solver.readers.tokens import TORCH_TYPES, length_in_cell

_USED = ("b", "m", "n", "k", "dtype", "outdtype", "q_dtype_w", "bias", "scaleab", "bpreshuffle")
_K_COLUMN = re.compile(r"""(?:^|[,;\t])[\s"]*k[\s"]*(?:[,;\t]|$)""", re.IGNORECASE)
# A table with one of these columns is another tool's, and has layouts of its own.
_FOREIGN = re.compile(r".*layout.*|trans(pose)?_?[ab]|ld[abcd]|stride_?[abcd]")
_TRUTH = {"true": True, "1": True, "false": False, "0": False, "none": False}

Row = tuple[tuple[str, str], ...]  # the cells that say something about the problem, by column


@dataclass(frozen=True)
class Header:
    delimiter: str
    columns: tuple[str, ...]

    @classmethod
    def find(cls, line: str) -> "Header | None":
        for delimiter in ",;\t" if _K_COLUMN.search(line) else "":
            columns = _cells(line, delimiter)
            if {"m", "n", "k"} <= set(columns):
                return cls(delimiter, tuple(columns))
        return None

    def check(self) -> None:
        for name in self.columns:
            if _FOREIGN.fullmatch(name):
                raise InputError(f"the table has a column {quoted(name)}, so it is not AITER's")
            if name in _USED and self.columns.count(name) > 1:
                raise InputError(f"the table has two columns named {quoted(name)}")

    def row(self, line: str) -> Row:
        cells = _cells(line, self.delimiter)
        if any(cells[len(self.columns) :]):
            raise InputError(f"the row has {len(cells)} cells, the header {len(self.columns)}")
        cells += [""] * (len(self.columns) - len(cells))
        return tuple(pair for pair in zip(self.columns, cells, strict=False) if pair[0] in _USED)


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.lower()], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def read(row: Row, dtype: str | None) -> list[ParsedLine]:
    """`dtype` serves where the table has no column for it."""
    cells = dict(row)

    def is_set(column: str) -> bool:
        if (text := cells.get(column, "false")) not in _TRUTH:
            raise InputError(f"the column {column} takes True or False, not {quoted(text)}")
        return _TRUTH[text]

    def type_in(column: str) -> str | None:
        name = cells.get(column, "").removeprefix("torch.")
        return TORCH_TYPES.get(name, name) or None

    m, n, k, batch = (length_in_cell(name.upper(), cells.get(name, "1")) for name in "mnkb")
    quantised = type_in("q_dtype_w")
    switches = {
        "scaled": is_set("scaleab") or bool(quantised),
        "preshuffled": is_set("bpreshuffle"),
    }
    dtype = quantised or type_in("dtype") or dtype
    reading = gemm_reading(
        (m, n, k),
        "rcr",
        dtype,
        type_in("outdtype") or (None if quantised else dtype),
        batch=batch,
        epilogue="bias" if is_set("bias") else "none",
        unsupported={name: True for name, is_on in switches.items() if is_on},
    )
    return [reading]
