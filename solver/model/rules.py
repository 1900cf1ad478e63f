"""A rule is stated once. `check` evaluates it, and `solve` hands the rule to python-constraint."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, Concatenate, Literal, ParamSpec

# What a rule returns: False where it holds, and otherwise a sentence with the numbers.
Complaint = str | Literal[False]
Complain = Callable[..., Complaint]
FACTS = frozenset(("signature", "target", "problem"))


class Kind(Enum):
    TEMPLATE = "template"  # what CK's code needs
    TARGET = "target"  # what the GPU needs
    PROBLEM = "problem"  # what the problem needs
    ADVICE = "advice"  # what is legal but cannot win; `check` ignores these


@dataclass(frozen=True, eq=False)
class Derived:
    """A value that CK works out from others. Where the value is None, the rules that take it hold:
    either those rules do not apply, or another rule says why there is no such value."""

    takes: tuple["Operand", ...]
    compute: Callable[..., Any]

    @cached_property
    def over(self) -> tuple[str, ...]:
        return names_in(self.takes)

    @cached_property
    def value(self) -> Callable[[Mapping[str, Any]], Any]:
        return _caller(self.compute, self.takes)


# One of CK's parameters, one of `FACTS`, or a value derived from those.
Operand = str | Derived


def derived(*takes: Operand) -> Callable[[Callable[..., Any]], Derived]:
    return lambda compute: Derived(takes, compute)


def always(value: object) -> Derived:
    return Derived((), lambda: value)


def names_in(operands: Iterable[Operand]) -> tuple[str, ...]:
    names = (each.over if isinstance(each, Derived) else (each,) for each in operands)
    return tuple(dict.fromkeys(name for group in names for name in group))


def evaluate(operand: Operand, values: Mapping[str, Any]) -> Any:
    if isinstance(operand, str):
        return values[operand]
    return operand.value(values)


def _caller(
    function: Callable[..., Any], takes: Sequence[Operand]
) -> Callable[[Mapping[str, Any]], Any]:
    """From values by name to the function's result, or to None if one of `takes` is None."""
    if len(takes) > 1 and all(isinstance(x, str) and x != "problem" for x in takes):
        pick = itemgetter(*takes)  # of the values by name, only the problem can be None
        return lambda values: function(*pick(values))
    readers = [itemgetter(each) if isinstance(each, str) else each.value for each in takes]

    def call(values: Mapping[str, Any]) -> Any:
        arguments = []
        for read in readers:
            if (value := read(values)) is None:
                return None
            arguments.append(value)
        return function(*arguments)

    return call


@dataclass(frozen=True, eq=False)
class Rule:
    """`complain` is given the values of `takes`, and is skipped where one of those values, or one
    of `guards`, is None.

    Rules that share a name are one rule in several parts. The later parts follow from the first
    and read fewer parameters, which lets the solver prune sooner.
    """

    name: str
    kind: Kind
    takes: tuple[Operand, ...]
    complain: Complain
    source: str  # the file in CK that the rule comes from
    guards: tuple[Derived, ...] = ()
    is_gap: bool = False  # it says what the model lacks, where CK may well have it
    is_hazard: bool = False  # advice against a risk of wrong results, which `check` warns of

    @cached_property
    def over(self) -> tuple[str, ...]:
        """The parameters and facts that the rule reads."""
        return names_in((*self.takes, *self.guards))

    @property
    def statement(self) -> str:
        """The rule in general, with its reason."""
        return " ".join((inspect.getdoc(self.complain) or "").split())

    def complaint(self, values: Mapping[str, Any]) -> Complaint:
        for guard in self.guards:
            if guard.value(values) is None:
                return False
        return self._complain(values) or False

    @cached_property
    def _complain(self) -> Callable[[Mapping[str, Any]], Any]:
        return _caller(self.complain, self.takes)


@dataclass(frozen=True)
class Violation:
    rule: str
    message: str
    source: str = ""


Rules = Iterable[Rule]
_Declare = Callable[[Complain], None]
_Arguments = ParamSpec("_Arguments")


class RuleBook:
    """Collects rules: first `groups`, then those that its decorators declare."""

    def __init__(self, *groups: Rules) -> None:
        self._rules = list(chain(*groups))
        self._guards: tuple[Derived, ...] = ()

    def template(self, name: str, takes: Iterable[Operand], source: str) -> _Declare:
        return self._declare(Kind.TEMPLATE, name, takes, source)

    def target(self, name: str, takes: Iterable[Operand], source: str) -> _Declare:
        return self._declare(Kind.TARGET, name, takes, source)

    def problem(self, name: str, takes: Iterable[Operand], source: str) -> _Declare:
        return self._declare(Kind.PROBLEM, name, takes, source)

    def advice(self, name: str, takes: Iterable[Operand]) -> _Declare:
        return self._declare(Kind.ADVICE, name, takes, "")

    def gap(self, name: str, takes: Iterable[Operand], source: str) -> _Declare:
        return self._declare(Kind.TEMPLATE, name, takes, source, is_gap=True)

    def hazard(self, name: str, takes: Iterable[Operand], source: str) -> _Declare:
        return self._declare(Kind.ADVICE, name, takes, source, is_hazard=True)

    def _declare(
        self, kind: Kind, name: str, takes: Iterable[Operand], source: str, **flags: Any
    ) -> _Declare:
        return lambda test: self.include([Rule(name, kind, tuple(takes), test, source, **flags)])

    def include(self, *groups: Rules) -> None:
        for rule in chain(*groups):
            guarded = replace(rule, guards=(*self._guards, *rule.guards)) if self._guards else rule
            self._rules.append(guarded)

    def where(self, takes: Iterable[Operand], applies: Callable[..., object] = bool) -> "RuleBook":
        """A view of this book, whose new rules apply only where `applies(*takes)` is true."""
        guard = Derived(tuple(takes), lambda *values: applies(*values) or None)
        view = RuleBook()
        view._rules, view._guards = self._rules, (*self._guards, guard)
        return view

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)


def rule_set(
    declare: Callable[Concatenate[RuleBook, _Arguments], None],
) -> Callable[_Arguments, Rules]:
    """Turns a function that fills a `RuleBook` into one that returns the rules.

    Callers leave out the first argument: each call gets a new book.
    """

    def collect(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Rules:
        rules = RuleBook()
        declare(rules, *arguments, **options)
        return tuple(rules)

    return collect
