"""A module's table of instances: read from AITER's source as data, and extended with new lines."""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from cktune.codegen.aiter.lines import Line
from cktune.solver import InputError, Instance, Target
from cktune.solver.consumers.aiter import Module, module_of
from cktune.solver.model.wrapper import obstacle
from cktune.solver.ops.gemm.d_tensors import VECTORS

_DEFAULTS = "default_kernels_dict"  # what AITER runs where nothing is tuned


class Entry(NamedTuple):
    id: int
    name: str
    line: Line


@dataclass(frozen=True, eq=False)
class Table:
    module: Module
    file: str
    variable: str
    constructor: str
    names_repeats: bool  # whether a kernel's name has MXdlPerWave and NXdlPerWave
    lines: dict[int, Line]
    defaults: tuple[Line, ...]

    @cached_property
    def instances(self) -> list[Instance]:
        """What AITER's tuner tries."""
        can_split = self.module.takes_bias_and_split
        splits = self.module.family.by_name["KBatch"].usual if can_split else (1,)
        return [x.instance(n) for x in self.lines.values() for n in splits if isinstance(n, int)]

    def entry(self, id_: int, line: Line) -> Entry:
        return Entry(id_, line.name(self.names_repeats), line)

    def entries(self, instances: Iterable[Instance]) -> dict[Instance, Entry]:
        """An instance that the table lacks gets the next id. AITER names a kernel's files and its
        function after the line, so a name that is taken gets one more vector, which CK ignores."""
        known = {x.kernel: self.entry(id_, x) for id_, x in reversed(self.lines.items())}
        taken = {x.name(self.names_repeats) for x in (*self.lines.values(), *self.defaults)}
        found, last = {}, max(self.lines)
        for instance in dict.fromkeys(instances):
            line = Line.of(self.module, instance.params).usual()
            if line.kernel not in known:
                while (name := line.name(self.names_repeats)) in taken:
                    vectors = line.params[VECTORS.name]
                    line = line.with_vectors((*vectors, vectors[0]))
                taken.add(name)
                known[line.kernel] = Entry(last := last + 1, name, line)
            found[instance] = known[line.kernel]
        return found


Tables = Callable[[Module], Table]


def read_table(csrc: Path, module: Module) -> Table:
    """None of AITER's code is run. Later AITERs call the block-scale module's file `_instance`."""
    stem = csrc / module.name / module.name.removeprefix("ck_")
    paths = [Path(f"{stem}_{end}.py") for end in ("instance", "common")]
    path = next(filter(Path.exists, paths), paths[-1])
    try:
        return _parsed(module, f"csrc/{module.name}/{path.name}", path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read AITER's table {path}: {error.strerror}") from None
    except (SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"cannot read AITER's table {path}: {error}") from None


@lru_cache(maxsize=16)
def _parsed(module: Module, file: str, source: bytes) -> Table:
    body = ast.parse(source).body
    classes = [each for each in body if isinstance(each, ast.ClassDef)]
    tables = {
        ast.unparse(each.targets[0]): _lines(module, each.value)
        for each in body
        if isinstance(each, ast.Assign) and isinstance(each.value, ast.Dict)
    }
    defaults = tuple(tables.pop(_DEFAULTS, {}).values())
    if (len(classes), len(tables)) != (1, 1) or not all(tables.values()):
        raise ValueError("it does not have one class and one table of candidates")
    (constructor,), ((variable, lines),) = classes, tables.items()
    names_repeats = "self.WAVE_MAP_M" in ast.unparse(constructor)
    return Table(module, file, variable, constructor.name, names_repeats, lines, defaults)


def _lines(module: Module, table: ast.Dict) -> dict[int, Line]:
    lines = {}
    for key, call in zip(table.keys, table.values, strict=True):
        try:
            if not (key and isinstance(call, ast.Call)):
                raise ValueError
            arguments = [ast.literal_eval(each) for each in call.args]
            lines[int(ast.literal_eval(key))] = Line.from_arguments(module, arguments)
        except (ValueError, TypeError):
            raise ValueError(f"line {call.lineno} is not of a form that cktune knows") from None
    return lines


def table_entries(
    instances: Sequence[Instance], target: Target, tables: Tables
) -> dict[Table, dict[Instance, Entry]]:
    """The same instances in the same order get the same ids and names."""
    by_module: dict[Module, list[Instance]] = {}
    for instance in instances:
        module = module_of(instance)
        if reason := obstacle(module, instance, target):
            raise InputError(f"{reason}; --for aiter keeps to the instances that AITER can build")
        by_module.setdefault(module, []).append(instance)
    return {(table := tables(module)): table.entries(own) for module, own in by_module.items()}


def new_lines(
    instances: Sequence[Instance], target: Target, tables: Tables, evidence: str
) -> tuple[str, str]:
    """The lines to add to AITER's tables, and a remark on the instances that are there already."""
    text, remarks = [], []
    for table, entries in table_entries(instances, target, tables).items():
        by_id = dict(sorted((each.id, each.line) for each in dict.fromkeys(entries.values())))
        new = {id_: line for id_, line in by_id.items() if id_ not in table.lines}
        if new:
            where = f"{table.variable} in {table.file}"
            text.append(f"# For {where}, on {target.name}. Evidence: {evidence}.")
        text += [f"{id_}: {table.constructor}({line.arguments})," for id_, line in new.items()]
        if old := ", ".join(str(id_) for id_ in by_id if id_ not in new):
            more = "Also chosen" if new else "There is no new line. Chosen"
            remarks.append(f"{more} from the table of {table.module.name}: kernelId {old}.")
    return "".join(f"    {line}\n" for line in text), " ".join(remarks)
