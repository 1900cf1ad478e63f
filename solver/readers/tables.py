"""Tables of GEMMs, read by their header: AITER's, and the results of the BLAS benches."""

import csv
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from cktune.solver.errors import InputError, quoted
from cktune.solver.readers.given import Given
from cktune.solver.readers.parsed import ParsedLine
from cktune.solver.readers.tools import aiter, blas, blas_logs

_HEADER = re.compile(r"""(?:^|[,;\t|])[\s"]*(?:k|model_dim|rocblas-gflops)[\s"]*(?:[,;\t|]|$)""")
_NUMBERED = re.compile(r"^.*\[[0-9]+\]:")  # hipblaslt-bench numbers its headers
_LAYOUT = re.compile(r".*layout.*|trans(pose)?_?[ab]|ld[abcd]|stride_?[abcd]")
# A column may be "scaleAB" or "Scale AB".
_SPELLINGS = {x.replace("_", ""): x for x in (*aiter.COLUMNS, *blas.ARGUMENTS, *blas.SYNONYMS)}
_BENCH_ROW = re.compile(r"\s*[NTC],[NTC](?:,[0-9]+){4}")

Row = tuple[tuple[str, str], ...]  # the cells that say something about the problem, by column
RowReader = Callable[[Mapping[str, str], Given], list[ParsedLine]]


@dataclass(frozen=True)
class Table:
    """Columns are in lower case. With a `refusal`, no row can be read."""

    delimiter: str
    columns: tuple[str, ...]
    used: Collection[str] = ()
    reader: RowReader = aiter.read_row
    refusal: str = ""

    @classmethod
    def from_header(cls, line: str) -> "Table | None":
        line = line.lower()
        for delimiter in ",;\t|" if _HEADER.search(line) else "":
            cells = _cells(_NUMBERED.sub("", line), delimiter)
            columns = tuple(_SPELLINGS.get(re.sub("[ _-]", "", name), name) for name in cells)
            if {"model_dim", "inter_dim"} <= set(columns):
                return cls(delimiter, columns, refusal=aiter.NO_MOE)
            if {"m", "n", "k"} <= set(columns):
                return cls._of_gemms(delimiter, columns)
            if "rocblas-gflops" in columns:
                return cls(delimiter, columns, refusal="the table's BLAS function is no GEMM")
        return None

    @classmethod
    def _of_gemms(cls, delimiter: str, columns: tuple[str, ...]) -> "Table":
        renamed = tuple(map(blas.usual_name, columns))
        if {"transa", "transb"} <= set(renamed):
            table = cls(delimiter, renamed, blas.ARGUMENTS, blas_logs.read_row)
        elif layout := next(filter(_LAYOUT.fullmatch, columns), None):
            refusal = (
                f"the table has a column {quoted(layout)}, but not both transA and transB, "
                "so it is neither AITER's nor a BLAS bench's"
            )
            return cls(delimiter, columns, refusal=refusal)
        else:
            table = cls(delimiter, columns, aiter.COLUMNS)
        for name in table.used:
            if table.columns.count(name) > 1:
                return cls(delimiter, columns, refusal=f"the table has two columns named {name}")
        return table

    def row(self, line: str) -> Row | None:
        """None for a line that is no row. A bench prints other lines between its rows."""
        cells = _cells(line, self.delimiter)
        if not any(cell.strip("-:") for cell in cells):  # empty, or the rule under a header
            return None
        is_bench = "transa" in self.columns or "rocblas-gflops" in self.columns
        if is_bench and 2 * len(cells) <= len(self.columns) and len(cells[0]) != 1:
            return None
        if self.refusal:
            raise InputError(self.refusal)
        if any(cells[len(self.columns) :]):
            raise InputError(f"the row has {len(cells)} cells, the header {len(self.columns)}")
        for name in self.columns[len(cells) :]:
            if name in self.used:
                raise InputError(f"the row is cut short: it has no cell for the column {name}")
        return tuple(x for x in zip(self.columns, cells, strict=False) if x[0] in self.used)


def refuse_stray_row(line: str) -> None:
    if _BENCH_ROW.match(line):
        raise InputError("the row of a bench's results has no header above it")


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
