"""A family is one of CK's device ops, as data: its parameters and its rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

from cktune.solver.estimate import Work
from cktune.solver.problem import CHANNELS_LAST, EPILOGUES, Conv, Mnk, Problem
from cktune.solver.rules import Complaint, Rule
from cktune.solver.targets import Chip

Lengths = tuple[int, ...]
Value = int | Lengths
Values = Mapping[str, Any]  # by CK's parameter names

LARGEST_VALUE = 65_536


@lru_cache(maxsize=8192)  # the solver words a complaint for each value that it rejects
def show(value: Value) -> str:
    """A value as CK's instance tables write it."""
    return str(value) if isinstance(value, int) else f"S<{','.join(map(str, value))}>"


@dataclass(frozen=True)
class Parameter:
    """One tuning parameter.

    `usual` is where the solver looks first. Where pins leave nothing there, it also tries values
    up to `limit`; a parameter needs no limit if one of its usual values is always legal.
    """

    name: str
    meaning: str
    usual: tuple[Value, ...]
    limit: Value | None = None
    is_order: bool = False
    is_index: bool = False  # counts from 0, where a length counts from 1

    @property
    def length(self) -> int | None:
        """How many numbers a sequence holds; None for a scalar."""
        return None if isinstance(self.usual[0], int) else len(self.usual[0])

    def malformed(self, value: Value) -> Complaint:
        """What is wrong with `value` whatever the other parameters are."""
        numbers = (value,) if isinstance(value, int) else value
        least = 0 if self.is_order or self.is_index else 1
        if (None if isinstance(value, int) else len(value)) != self.length:
            need = f"a sequence of {self.length} numbers" if self.length else "one number"
        elif self.is_order and sorted(numbers) != list(range(len(numbers))):
            need = f"an order of the dimensions 0 to {len(numbers) - 1}, each once"
        elif not all(least <= n <= LARGEST_VALUE for n in numbers):
            need = f"from {least} to {LARGEST_VALUE}"
        else:
            return False
        return f"{self.name} is {show(value)}, but must be {need}"

    def widened(self, numbers: list[int]) -> tuple[Value, ...]:
        """The usual values, then all up to the limit that are made of `numbers`."""
        more: list[Value] = []
        if isinstance(self.limit, int):
            more += [n for n in numbers if n <= self.limit]
        elif self.limit:
            more += product(*([n for n in numbers if n <= limit] for limit in self.limit))
        return tuple(dict.fromkeys((*self.usual, *more)))


@dataclass(frozen=True, kw_only=True)
class Signature:
    """The template arguments before the tuning ones: which problems an instance is for.

    The defaults are what the short form of an instance line means.
    """

    dtype: str = "fp16"
    ndim: int = 2
    layout: str = CHANNELS_LAST
    elementwise: str = "PassThrough"
    specialization: str = "Default"
    padding: str = "MNK"  # the GEMM dimensions that may end in a partial tile

    @classmethod
    def of(cls, problem: Problem) -> "Signature":
        specialization = "Default"
        if isinstance(problem, Conv) and problem.is_pointwise:
            unit_stride = set(problem.strides) == {1}
            specialization = "Filter1x1Stride1Pad0" if unit_stride else "Filter1x1Pad0"
        return cls(
            dtype=problem.dtype,
            ndim=problem.ndim,
            layout=problem.layout,
            elementwise=EPILOGUES[problem.epilogue],
            specialization=specialization,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    """`tile` and `parts` share out the parameters. Given the tile, the parts are independent:
    no rule reads two of them."""

    name: str
    op: str
    device_op: str
    introduction: str  # to its reference page
    header: str  # where CK defines the device op
    stock: tuple[str, ...]  # the files of CK's tree that list its shipped instances
    fixed: tuple[str, ...]  # the template arguments that the signature fills, in CK's order
    parameters: tuple[Parameter, ...]  # the tuning arguments, in CK's order
    tile: tuple[str, ...]
    parts: tuple[tuple[str, ...], ...]
    summary: tuple[str, ...]  # the parameters that a table has room for
    rules: tuple[Rule, ...] = field(repr=False)
    # The piece of the GEMM that a block computes in one step.
    tile_lengths: Callable[[Values], Mnk]
    # What one block does. Where the values of a part are missing, it assumes ideal ones.
    work: Callable[[Values, Problem, Chip], Work]
    # What a problem must offer, in words.
    needs: Callable[[Values], str]

    @cached_property
    def by_name(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self.parameters}

    def __repr__(self) -> str:
        return f"<Family {self.op} {self.name}>"


@dataclass(frozen=True)
class Instance:
    """One choice of every template argument of a device op, legal or not."""

    family: Family
    signature: Signature
    values: tuple[Value, ...]

    @classmethod
    def of(cls, family: Family, signature: Signature, params: Values) -> "Instance":
        return cls(family, signature, tuple(params[name] for name in family.by_name))

    @cached_property
    def params(self) -> Values:
        return dict(zip(self.family.by_name, self.values, strict=True))

    @property
    def row(self) -> str:
        """The tuning arguments, to paste into a table of instances."""
        return ", ".join(map(show, self.values))

    @property
    def tile(self) -> Mnk:
        return self.family.tile_lengths(self.params)

    def with_params(self, **changes: Value) -> "Instance":
        return Instance.of(self.family, self.signature, {**self.params, **changes})
