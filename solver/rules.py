"""A rule is stated once. `check` evaluates it, and `solve` hands it to python-constraint."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Literal

# What a rule answers: False where it holds, and otherwise a sentence with the numbers.
Complaint = str | Literal[False]
Complain = Callable[..., Complaint]


class Kind(Enum):
    TEMPLATE = "template"  # what CK's code needs
    TARGET = "target"  # what the GPU needs
    PROBLEM = "problem"  # what the problem needs
    ADVICE = "advice"  # what is legal but cannot win; `check` ignores these


@dataclass(frozen=True, eq=False)
class Rule:
    """`complain` takes the values named in `over`: CK's parameters, or one of `signature`,
    `target` and `problem`.

    Rules that share a name are one rule in several parts. The later parts follow from the first
    and read fewer parameters, which lets the solver prune sooner.
    """

    name: str
    kind: Kind
    over: tuple[str, ...]
    complain: Complain
    source: str  # the file in CK that it comes from

    @property
    def statement(self) -> str:
        """The rule in general, with its reason."""
        return " ".join((inspect.getdoc(self.complain) or "").split())

    def complaint(self, values: Mapping[str, object]) -> Complaint:
        return self.complain(*[values[name] for name in self.over])


@dataclass(frozen=True)
class Violation:
    rule: str
    message: str
    source: str = ""


class RuleBook(list[Rule]):
    """Collects a family's rules, each declared by a decorator."""

    def add(
        self, kind: Kind, name: str, over: Iterable[str], source: str = ""
    ) -> Callable[[Complain], None]:
        return lambda complain: self.append(Rule(name, kind, tuple(over), complain, source))
