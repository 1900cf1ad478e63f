"""A tuning parameter, and the values that it can have."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Any

from cktune.solver.model.rules import Complaint

Lengths = tuple[int, ...]
Value = int | Lengths | str  # a string is an enumerator, without its enum
Values = Mapping[str, Any]  # by CK's parameter names

LARGEST_VALUE = 65_536
_LONGEST_SEQUENCE = 16
FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1}


@lru_cache(maxsize=8192)  # the solver formats a message for each value that it rejects
def show(value: Value) -> str:
    """A value as CK's instance tables write it."""
    return f"S<{','.join(map(str, value))}>" if isinstance(value, tuple) else str(value)


def numbers_in(value: Value) -> Lengths:
    return (value,) if isinstance(value, int) else () if isinstance(value, str) else value


def _length(value: Value) -> int | None:
    return len(value) if isinstance(value, tuple) else None


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


@dataclass(frozen=True)
class Parameter:
    """`usual` is where the solver looks first; if the argument is optional, the first usual value
    is CK's default. Where pins rule out every usual value, the solver also tries values up to
    `limit`. A parameter needs no limit if one of its usual values is always legal."""

    name: str
    meaning: str
    usual: tuple[Value, ...]
    limit: Value | None = None
    cuda: str = ""  # what CUDA programmers call the parameter
    enum: str = ""  # the C++ enum of its values; if it is not qualified, in namespace ck
    spell: Callable[[str], str] = str  # from a value to its enumerator
    affects_cost: bool = field(default=True, kw_only=True)  # whether the estimate reads it
    # In a mode: a value for the estimate alone, which costs no more than any real value.
    ideal: Value | None = field(default=None, kw_only=True)
    # In a part: whether the estimate can read it while the part's other parameters are missing.
    is_costed_alone: bool = field(default=False, kw_only=True)
    is_flag: bool = False
    is_order: bool = False
    is_index: bool = False  # counts from 0, where a length counts from 1
    is_ragged: bool = False  # a sequence of any length
    is_runtime: bool = False  # an argument of MakeArgument, not of the template

    @property
    def is_choice(self) -> bool:
        """Whether the usual values are the only values."""
        return self.is_flag or isinstance(self.usual[0], str)

    @property
    def length(self) -> int | None:
        """How many numbers a sequence holds; None for a scalar."""
        return _length(self.usual[0])

    def written(self, value: Value) -> str:
        """The value as C++, with its enum if it has one."""
        return f"{self.enum}::{self.spell(show(value))}" if self.enum else show(value)

    def malformed(self, value: Value) -> Complaint:
        """What is wrong with `value` whatever the other parameters are."""
        numbers = numbers_in(value)
        least = 0 if self.is_order or self.is_index else 1
        if self.is_choice:
            if value in self.usual:
                return False
            need = "one of " + ", ".join(sorted(map(show, self.usual)))
        elif self.is_ragged and not 0 < (_length(value) or 0) <= _LONGEST_SEQUENCE:
            need = f"a sequence of 1 to {_LONGEST_SEQUENCE} numbers"
        elif not self.is_ragged and (isinstance(value, str) or self.length != _length(value)):
            need = f"a sequence of {self.length} numbers" if self.length else "one number"
        elif self.is_order and sorted(numbers) != list(range(len(numbers))):
            need = f"an order of the dimensions 0 to {len(numbers) - 1}, each once"
        elif not all(least <= n <= LARGEST_VALUE for n in numbers):
            need = f"from {least} to {LARGEST_VALUE}"
        else:
            return False
        return f"{self.name} is {show(value)[:60]}, but must be {need}"

    def widened(self, numbers: list[int]) -> tuple[Value, ...]:
        """The usual values, then every value up to the limit that is made of `numbers`."""
        more: list[Value] = []
        if isinstance(self.limit, int):
            more += [n for n in numbers if n <= self.limit]
        elif isinstance(self.limit, tuple):
            more += product(*([n for n in numbers if n <= limit] for limit in self.limit))
        return tuple(dict.fromkeys((*self.usual, *more)))
