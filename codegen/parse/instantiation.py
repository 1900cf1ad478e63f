"""The values of a device op's arguments, for each use of the templates that it is written in."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cktune.codegen.parse.declarations import Declarations, Place, Scope
from cktune.codegen.parse.evaluation import Bound, Evaluation, Given, bind, written
from cktune.codegen.parse.expressions import Name, NotConstantError, parse
from cktune.codegen.parse.fixed_arguments import OPEN
from cktune.codegen.parse.preprocessor import Unit
from cktune.codegen.parse.uses import LONGEST_USE, Argument, Use, cut
from cktune.solver import Family, InputError, Problem
from cktune.solver.errors import quoted

MOST_STEPS = 3_000_000  # for a whole text, which is some seconds
MOST_TEMPLATES = 16  # that use one another
_PRINTED_LIST = re.compile(r"\b(Seq|Tuple)\(([\w, ]*)\)")  # in GetInstanceString


class TooMuchError(InputError):
    """The whole text is refused."""


class Term(NamedTuple):
    text: str
    error: InputError | None
    open: list[Scope]  # as in `Evaluation`
    given: list[Argument]


@dataclass(frozen=True)
class Instantiation:
    family: Family
    use: Use  # of the device op
    names: tuple[str, ...]  # of all the arguments that `use` could have
    values: list[Term]
    row: Use  # that has the most tuning arguments
    in_row: dict[str, Argument]  # where `row` is not `use`, the arguments that it passes on

    def written(self, name: str) -> str:
        return self.use.arguments[self.names.index(name)].text

    def terms(self) -> dict[str, str]:
        """A type that cannot be worked out is open, like an alias from another file."""
        for name, argument, term in zip(self.names, self.use.arguments, self.values, strict=False):
            is_type = name not in self.family.by_name and isinstance(term.error, NotConstantError)
            if term.error and not is_type:
                raise InputError(f"{name} is {quoted(argument.text)}: {term.error}")
        return {name: term.text for name, term in zip(self.names, self.values, strict=False)}


class Instantiator:
    def __init__(self, unit: Unit, declarations: Declarations, problem: Problem | None) -> None:
        self._unit, self._declarations = unit, declarations
        self._size = problem.signature.size if problem else None
        self._steps = 0
        self._terms: dict[Place, dict[str, Term]] = defaultdict(dict)  # outside any use
        self._uses: dict[Scope, list[Use]] = {}

    def instantiations(
        self, family: Family, use: Use, names: tuple[str, ...]
    ) -> Iterator[Instantiation]:
        """The parameters of a template that has no use stay open."""
        place = self._declarations.place(use.start)
        known, terms = self._terms[place], []
        for argument in use.arguments:
            if argument.text not in known:
                known[argument.text] = self._term(argument, place, {})
            terms.append(known[argument.text])
        for values, bound, outer in self._expanded(use, place, terms, {}, ()):
            row, in_row = use, {}
            if any(
                x.given for name, x in zip(names, values, strict=False) if name in family.tuning
            ):
                pairs = zip(names, use.arguments, strict=False)
                origins = {name: self._origin(Given(x, place), bound) for name, x in pairs}
                holders = {x: i for i, each in enumerate((use, *outer)) for x in each.arguments}
                votes = Counter(holders.get(origins[name], 0) for name in family.tuning)
                if index := votes.most_common(1)[0][0]:
                    row = outer[index - 1]
                    in_row = {name: x for name, x in origins.items() if holders.get(x) == index}
            yield Instantiation(family, use, names, values, row, in_row)

    def _expanded(
        self, use: Use, place: Place, terms: list[Term], bound: Bound, outer: tuple[Use, ...]
    ) -> Iterator[tuple[list[Term], Bound, tuple[Use, ...]]]:
        opened = (scope for term in terms for scope in term.open if self._uses_of(scope))
        if not (template := next(opened, None)):
            yield terms, bound, outer
            return
        if len(outer) >= MOST_TEMPLATES:
            raise InputError(f"it lies inside more than the limit of {MOST_TEMPLATES} templates")
        for each in self._uses_of(template):
            self._spend(len(terms))
            where = self._declarations.place(each.start)
            inner = {**bound, template: bind(template, [Given(x, where) for x in each.arguments])}
            values = [
                self._term(argument, place, inner) if template in term.open else term
                for argument, term in zip(use.arguments, terms, strict=True)
            ]
            yield from self._expanded(use, place, values, inner, (*outer, each))

    def _term(self, argument: Argument, place: Place, bound: Bound) -> Term:
        evaluation = Evaluation(self._declarations, self._size)
        try:
            expression = parse(_PRINTED_LIST.sub(r"\1<\2>", argument.text))
            text, error = written(evaluation.value(expression, place, bound)), None
        except InputError as refusal:
            text, error = OPEN, refusal
        self._spend(evaluation.steps)
        return Term(text, error, evaluation.open, evaluation.given)

    def _origin(self, given: Given, bound: Bound) -> Argument:
        """Where the value is written that templates pass on unchanged."""
        for _ in range(MOST_TEMPLATES):
            word = given.argument.text
            template = Evaluation(self._declarations, None).look_up(word, given.place)
            passed = bound.get(template, {}).get(word) if isinstance(template, Scope) else None
            if not (passed and isinstance(passed[0], Given)):
                break
            given = passed[0]
        return given.argument

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MOST_STEPS:
            raise TooMuchError(
                f"the templates take over the limit of {MOST_STEPS:,} steps to expand"
            )

    @cached_property
    def _named(self) -> dict[str, list[re.Match[str]]]:
        named = defaultdict(list)
        for match in re.finditer(r"\b(?:(struct|class)\s++)?(\w++)\s*+<", self._unit.code):
            if not match[1]:
                named[match[2]].append(match)
        return named

    def _uses_of(self, template: Scope) -> list[Use]:
        if template not in self._uses:
            matches = self._named.get(template.owner, [])
            outside = (x for x in matches if not template.start <= x.start() < template.end)
            self._uses[template] = [use for x in outside if (use := self._use(template, x))]
        return self._uses[template]

    def _use(self, template: Scope, match: re.Match[str]) -> Use | None:
        """None where the name means another template."""
        try:
            use = cut(self._unit, match.start(), match.end() - 1, len(self._unit.code))
        except InputError:
            self._spend(LONGEST_USE)
            return None
        self._spend(1 + (use.end - use.start) // 4)
        evaluation, place = (
            Evaluation(self._declarations, None),
            self._declarations.place(use.start),
        )
        try:
            name = parse(self._unit.code[use.start : match.end(2)])
            found = evaluation.declaration(name, place) if isinstance(name, Name) else None
        except InputError:
            found = None
        other = found.place.scope if found else template
        return None if other is not template and other.owner else use
