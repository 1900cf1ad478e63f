"""A row: the tuning arguments that people paste into a table, whatever they then serve.

One row becomes an instance, and so a build, for each epilogue and specialisation that it meets.
"""

from dataclasses import dataclass, field, replace

from cktune.solver import Family, Instance, Signature, Space
from cktune.solver.verdict import violations


@dataclass(frozen=True)
class Row:
    family: Family
    text: str
    example: Instance = field(compare=False)

    @classmethod
    def of(cls, instance: Instance) -> "Row":
        return cls(instance.family, instance.row, instance)

    def fit(self, space: Space) -> Instance | None:
        """Its instance for the space's problem, if that is legal."""
        if self.family.op != space.problem.op:
            return None
        instance = replace(self.example, signature=Signature.of(space.problem))
        return None if violations(instance, space.target, space.problem) else instance
