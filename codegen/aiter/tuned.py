"""AITER's tuned CSV, which names a kernel and a split of K for each shape."""

import csv
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from io import StringIO

from cktune.codegen.aiter.lines import Line, lines_named
from cktune.codegen.aiter.tables import Tables, table_entries
from cktune.solver import InputError, Instance, Problem, Target
from cktune.solver.consumers.aiter import MODULES, Module, module_for
from cktune.solver.errors import quoted
from cktune.solver.readers import tables as csv_tables
from cktune.solver.readers.tokens import length_in_cell

log = logging.getLogger(__name__)

Shape = tuple[int, int, int, int]  # B, M, N and K
_Row = tuple[Shape, Line, int]  # with splitK, which is the logarithm of KBatch
_READ = (*"bmnk", "libtype", "kernelid", "kernelname", "splitk")
_MOST_SPLIT = 16


def _shape(problem: Problem) -> Shape:
    return problem.gemms, *problem.gemm


def _module(problem: Problem) -> Module | None:
    with suppress(InputError):
        return module_for(problem)
    return None


@dataclass(frozen=True)
class Tuned:
    """The rows of a tuned CSV that bear on a workload. Rows for several GPUs may share a shape."""

    rows: tuple[_Row, ...]

    @cached_property
    def _instances(self) -> dict[tuple[Module, Shape | None], dict[Instance, None]]:
        found: dict[tuple[Module, Shape | None], dict[Instance, None]] = {}
        instance = cache(Line.instance)
        for shape, line, split in self.rows:
            for key in (shape, None):
                found.setdefault((line.module, key), {})[instance(line, 2**split)] = None
        return found

    def instances(self, problem: Problem) -> list[Instance]:
        """As AITER builds them. A problem with no row gets every kernel that the file names."""
        if not (module := _module(problem)):
            return []
        every = self._instances.get((module, None), {})
        own = self._instances.get((module, _shape(problem)), every)
        return [module.fitted(each, problem) for each in own]

    def __str__(self) -> str:
        """A CSV that reads back as this one, whatever AITER's tables hold."""
        rows = ((*shape, split, line.name(True)) for shape, line, split in self.rows)
        return "".join(
            ",".join(map(str, row)) + "\n" for row in [(*"BMNK", "splitK", "kernelName"), *rows]
        )


def read_tuned(text: str, problems: Collection[Problem], tables: Tables) -> Tuned | None:
    """None if the text is no table of shapes."""
    lines = ((number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip())
    lines = (each for each in lines if not each[1].lstrip().startswith("#"))
    if not (header := csv_tables.Table.from_header(next(lines, (0, ""))[1])):
        return None
    if not {"kernelid", "kernelname"} & set(header.columns):
        raise InputError("the baseline is a table with no column kernelName or kernelId")
    wanted = {(module, _shape(each)) for each in problems if (module := _module(each))}
    reader = _RowReader({module for module, _ in wanted}, "b" in header.columns, tables)
    header, rows = replace(header, used=_READ), dict[_Row, None]()
    others: dict[object, _Row] = {}  # one row of each kernel
    for number, line in lines:
        try:
            for row in reader.rows(dict(header.row(line) or ())):
                if (row[1].module, row[0]) in wanted:
                    rows[row] = None
                else:
                    others[row[1:]] = row
        except InputError as error:
            raise InputError(f"cannot read the baseline, line {number}: {error}") from None
    if not (rows or others):
        raise InputError("the baseline has no row of AITER's modules on CK for these problems")
    lacking = len(wanted - {(line.module, shape) for shape, line, _ in rows})
    if lacking:
        log.warning(
            "The baseline has no row on CK for %d of the shapes, which are compared with the best "
            "of all its kernels.",
            lacking,
        )
    if reader.ignores_split:
        log.warning("The baseline runs without its splitK, which only ck_gemm_a8w8 has in this CK.")
    return Tuned((*rows, *(others.values() if lacking else ())))


class _RowReader:
    def __init__(self, modules: set[Module], is_batched: bool, tables: Tables) -> None:
        self._modules, self._tables, self._named = modules, tables, cache(self._lines_named)
        self._for_ids = [each for each in modules if (each.kind == "batched") == is_batched]
        self.ignores_split = False

    def rows(self, cells: Mapping[str, str]) -> Iterator[_Row]:
        """Nothing for a row that runs on another library, or in another module."""
        if not cells or cells.get("libtype", "").lower() not in ("ck", ""):
            return
        name = cells.get("kernelname", "")
        lines = self._named(name) if name.lower() not in ("", "none") else self._with_id(cells)
        b, m, n, k = (length_in_cell(x.upper(), cells.get(x, "1")) for x in "bmnk")
        split = _count(cells, "splitK", "0")
        if split > _MOST_SPLIT:
            raise InputError(f"splitK is the logarithm of KBatch, and cannot be {split}")
        for line in lines:
            can_split = line.module.takes_bias_and_split
            self.ignores_split |= split > 0 and not can_split
            yield (b, m, n, k), line, split * can_split

    def _lines_named(self, name: str) -> list[Line]:
        prefixes = (f"{each.prefix}_" for each in MODULES)
        if "cktile" in name or not name.lower().startswith(tuple(prefixes)):
            return []
        lines = [each for each in lines_named(name) if each.module in self._modules]
        if not lines[1:]:
            return lines
        table = self._tables(lines[0].module)
        return [each for each in table.lines.values() if each.name(False) == name] or lines

    def _with_id(self, cells: Mapping[str, str]) -> list[Line]:
        if self._for_ids[1:]:
            raise InputError("the problems are of several modules, so a row needs its kernelName")
        id_, tables = _count(cells, "kernelId", ""), list(map(self._tables, self._for_ids))
        if tables and id_ not in tables[0].lines:
            raise InputError(
                f"{tables[0].file} has no kernelId {id_}; set CKTUNE_AITER to your own AITER"
            )
        return [table.lines[id_] for table in tables]


def _count(cells: Mapping[str, str], column: str, default: str) -> int:
    """pandas writes a whole number as 8.0 if its column has a gap."""
    text = (cells.get(column.lower()) or default).removesuffix(".0")
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InputError(f"{column} is a whole number from 0, not {quoted(text)}")
    return int(text)


def check_one_module(problems: Collection[Problem]) -> None:
    """Raises `InputError` if the problems need more than one tuned CSV."""
    names = sorted({module.name for each in problems if (module := _module(each))})
    if names[1:]:
        raise InputError(
            f"AITER has a tuned CSV for each module, and the problems are for {' and '.join(names)}"
            "; tune each module's problems apart"
        )


def tuned_csv(
    timed: Sequence[tuple[Problem, Instance, float]],
    target: Target,
    compute_units: int,
    tables: Tables,
) -> str:
    """`timed` has milliseconds on an AMD GPU. The ids and names are those of `new_lines`."""
    check_one_module([problem for problem, *_ in timed])
    ((table, entries),) = table_entries([x for _, x, _ in timed], target, tables).items()
    module, rows = table.module, dict[Shape, tuple[Problem, Instance, float]]()
    # AITER looks up by shape alone, and a split K would add a bias once for each share.
    for problem, instance, ms in sorted(timed, key=lambda each: each[0].epilogue == "none"):
        rows.setdefault(_shape(problem), (problem, instance, ms))
    if len(rows) < len(timed):
        log.warning("%d layers share a shape, and so a row, with another.", len(timed) - len(rows))
    absent = {
        "B": module.kind != "batched",
        "q_dtype_w": module.kind not in ("rowwise", "preshuffled"),
        "libtype": module.kind in ("rowwise", "batched"),
    }
    columns = ["gfx", "cu_num", *"BMNK", "q_dtype_w", "libtype", "kernelId", "splitK", "us"]
    columns += ["kernelName", "tflops", "bw", "errRatio"]
    fp8 = "float8_e4m3fnuz" if target.name.startswith("gfx94") else "float8_e4m3fn"
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(each for each in columns if not absent.get(each))
    for shape, (problem, instance, ms) in sorted(rows.items()):
        entry, dtype = entries[instance], fp8 if problem.dtype == "fp8" else problem.dtype
        rates = round(problem.flops / ms / 1e9, 2), round(problem.gb_s(ms), 2)
        cells = (target.name, compute_units, *shape, f"torch.{dtype}", "ck", entry.id)
        more = (instance.split.bit_length() - 1, round(ms * 1000, 4), entry.name, *rates, "0.000")
        pairs = zip(columns, (*cells, *more), strict=True)
        writer.writerow(cell for name, cell in pairs if not absent.get(name))
    return text.getvalue()
