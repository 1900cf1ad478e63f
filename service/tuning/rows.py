"""A row: the tuning arguments that people paste into a table, whatever they then serve.

One row becomes a C++ type, and so a build, for each epilogue and specialisation that it meets.
Split-K is an argument at run time, so each layer has its own split.
"""

from dataclasses import dataclass, field
from functools import lru_cache

from cktune.codegen import cpp_type
from cktune.solver import Family, Instance, Space
from cktune.solver.engine.checking import is_legal
from cktune.solver.model.parameter import Value


@dataclass(frozen=True)
class Row:
    family: Family
    values: tuple[Value, ...]
    example: Instance = field(compare=False)

    @staticmethod
    @lru_cache(maxsize=2**14)
    def of(instance: Instance) -> "Row":
        pairs = zip(instance.family.parameters, instance.values, strict=True)
        return Row(instance.family, tuple(v for p, v in pairs if not p.is_runtime), instance)

    def __str__(self) -> str:
        """`DeviceOp: arguments`, unless a parameter that stands before the row is unusual."""
        if self.example.unusual.keys().isdisjoint(self.family.fixed):
            return f"{self.family.device_op}: {self.example.row}"
        return cpp_type(self.example)

    def instances(self, space: Space) -> list[Instance]:
        """The row's legal instances for the space's problem: one for each split of K."""
        if self.family.op != space.problem.op:
            return []
        splits = [self.example.with_params(KBatch=n) for n in space.splits(self.family)]
        fitted = filter(space.honours_pins, map(space.fitted, splits or [self.example]))
        return [each for each in fitted if is_legal(each, space.target, space.problem)]
