"""A row: the tuning arguments that people paste into a table, whatever they then serve.

One row becomes a C++ type, and so a build, for each epilogue and specialisation that it meets.
Split-K is an argument at run time, so each layer has its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from cktune.codegen import cpp_type
from cktune.solver import Family, Instance, Space
from cktune.solver.legality import is_legal
from cktune.solver.parameter import Value


@dataclass(frozen=True)
class Row:
    family: Family
    values: tuple[Value, ...]
    example: Instance = field(compare=False)

    @classmethod
    def of(cls, instance: Instance) -> "Row":
        pairs = zip(instance.family.parameters, instance.values, strict=True)
        return cls(instance.family, tuple(v for p, v in pairs if not p.is_runtime), instance)

    def __str__(self) -> str:
        """`DeviceOp: arguments`, unless a parameter that stands before those is unusual."""
        if self.example.unusual.keys().isdisjoint(self.family.fixed):
            return f"{self.family.device_op}: {self.example.row}"
        return cpp_type(self.example)

    def fits(self, space: Space) -> Iterator[Instance]:
        """Its legal instances for the space's problem, the most promising split of K first."""
        if self.family.op != space.problem.op:
            return
        splits = [self.example]
        if parameter := self.family.by_name.get("KBatch"):
            splits += [self.example.with_params(KBatch=split) for split in parameter.usual]
        fitted = [x.fitted(space.problem) for x in dict.fromkeys(splits) if space.honours_pins(x)]
        if not fitted:
            return
        # Splitting only adds to what a problem must offer.
        least = min(fitted, key=lambda instance: instance.split)
        if is_legal(least, space.target, space.problem):
            for each in sorted(fitted, key=space.cost) if fitted[1:] else fitted:
                if each is least or is_legal(each, space.target, space.problem):
                    yield each

    def fit(self, space: Space) -> Instance | None:
        return next(self.fits(space), None)
