"""A table of CK's instances and their times on many problems, as JSON Lines.

The first line says where it was recorded. Each other line is one instance.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from cktune.codegen import instance_line, read_instances
from cktune.hip.results import Environment, Measurement
from cktune.solver import Instance, Problem, read_problem
from cktune.solver.hardware.targets import Chip

RECORDED = Path(__file__).with_name("dl_conv.jsonl")


@dataclass(frozen=True)
class Row:
    """Registers and stacks are the most of any kernel that it launched."""

    instance: Instance
    ms: list[float | str | None]  # for each problem: a failure's name, or None where it is illegal
    vgprs: int
    scratch_bytes: int
    nvidia_registers: int
    nvidia_spill_bytes: int

    @classmethod
    def of(cls, instance: Instance, results: list[Measurement | None]) -> "Row":
        ms = [r and (float(f"{r.time_ms:.4g}") if r.time_ms else r.outcome) for r in results]

        def most(side: str, name: str) -> int:
            return max(getattr(getattr(result, side, None), name, 0) for result in results)

        amd = (most("resources", name) for name in ("vgprs", "scratch_bytes"))
        return cls(instance, ms, *amd, most("nvidia", "registers"), most("nvidia", "spill_bytes"))


@dataclass(frozen=True)
class Table:
    environment: Environment
    chip: Chip
    problems: list[Problem]
    rows: list[Row]

    @classmethod
    def read(cls, file: Path) -> "Table":
        head, *lines = map(json.loads, file.read_text(encoding="utf-8").splitlines())
        rows = [
            Row(**line | {"instance": entry.instances[0]})
            for line in lines
            for entry in read_instances(line["instance"])
        ]
        problems = list(map(read_problem, head["problems"]))
        return cls(Environment(**head["environment"]), Chip(**head["chip"]), problems, rows)

    def write(self, file: Path) -> None:
        head = {"environment": asdict(self.environment), "chip": asdict(self.chip)}
        lines = [head | {"problems": list(map(str, self.problems))}]
        lines += [vars(row) | {"instance": instance_line(row.instance)} for row in self.rows]
        partial = file.with_suffix(".partial")
        partial.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
        partial.replace(file)

    def times(self, problem: Problem) -> dict[Instance, float | None]:
        """Of the instances that are legal for it, with None for a failure."""
        column = self.problems.index(problem)
        cells = ((row.instance, row.ms[column]) for row in self.rows if row.ms[column])
        return {instance: ms if isinstance(ms, float) else None for instance, ms in cells}
