"""What a template argument stands for: aliases are followed, and constants are worked out."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cktune.codegen.parse.declarations import Declaration, Declarations, Place, Scope
from cktune.codegen.parse.expressions import (
    DEEPEST,
    LONGEST_EXPRESSION,
    Expression,
    Name,
    NotConstantError,
    Operation,
    calculate,
    parse,
)
from cktune.codegen.parse.fixed_arguments import OPEN
from cktune.codegen.parse.known_names import ALIASES, SIZES, tuple_members
from cktune.codegen.parse.uses import Argument
from cktune.solver.errors import InputError

MOST_STEPS = 10_000  # for one argument
_SAME = ("remove_cvref_t", "remove_cv_t", "decay_t", "Number", "number", "bool_constant")
_TRAITS = ("conditional", "is_same", "tuple_element")
_CASTS = ("static_cast", "int32_t", "bool", "size_t", "unsigned", "long_index_t")
_ALIAS = re.compile(r"(?:[Tt]ype|Layout|Op|Spec|^value)$")
_OPERAND_TYPE = re.compile(r"\?(?:[ABCE]|In|Wei|Out)DataType")


class Given(NamedTuple):
    """The argument of a template's use, which is worked out only if an instance needs it."""

    argument: Argument
    place: Place


@dataclass(frozen=True)
class Compound:
    """A template with its arguments, or a class or namespace of the text's own."""

    text: str
    arguments: "tuple[Value, ...]" = field(default=(), compare=False)
    scope: Scope | None = field(default=None, compare=False)
    bound: "Bound" = field(default_factory=dict, compare=False)


# A string is a name without its namespaces. A name that is defined nowhere starts with OPEN.
Value = int | str | Compound
Bound = Mapping[Scope, Mapping[str, Sequence[Value | Given]]]  # only a pack has several values


def written(value: Value) -> str:
    if isinstance(value, Compound):
        return value.text
    return str(value).lower() if isinstance(value, bool) else str(value)


def bind(template: Scope, arguments: Sequence[Value | Given]) -> dict[str, Sequence[Value | Given]]:
    bound: dict[str, Sequence[Value | Given]] = {}
    for i, (name, default, is_pack) in enumerate((template.parameters or {}).values()):
        if is_pack or i < len(arguments):
            bound[name] = arguments[i : None if is_pack else i + 1]
        elif default:
            bound[name] = [Given(Argument(default, -1, -1), Place(template, template.start, 0))]
    return bound


class Evaluation:
    """Of one argument. `operand_size` is that of the problem's type, if there is a problem."""

    def __init__(self, declarations: Declarations, operand_size: int | None) -> None:
        self._declarations, self._operand_size = declarations, operand_size
        self.steps = self._depth = 0
        self.open: list[Scope] = []  # the templates whose parameters had no value
        self.given: list[Argument] = []  # the arguments of uses that it read, the first first

    def value(self, expression: Expression, place: Place, bound: Bound) -> Value:
        self.steps += 1
        if isinstance(expression, int):
            return expression
        if self.steps > MOST_STEPS or self._depth > DEEPEST:
            raise InputError(f"it takes over {MOST_STEPS:,} steps, or nests over {DEEPEST} deep")
        self._depth += 1
        try:
            if isinstance(expression, Name):
                return self._name(expression, place, bound)
            return self._operation(expression, place, bound)
        finally:
            self._depth -= 1

    def _values(self, listed: Sequence[Expression], place: Place, bound: Bound) -> list[Value]:
        values = []
        for each in listed:
            match each:
                case Operation("...", (Name(word, None, None),)):
                    found = self.look_up(word, place)
                    values += (
                        self._parameter(found, word, bound) if isinstance(found, Scope) else []
                    )
                case _:
                    values.append(self.value(each, place, bound))
        return values

    def look_up(self, word: str, place: Place) -> Declaration | Scope | None:
        """A name's declaration, or the template that has the name as a parameter."""
        if macro := self._declarations.macros.find(word, place):
            return macro._replace(place=place)
        for scope in place.scope.chain():
            if word in (scope.parameters or ()):
                return scope
            for each in (scope, *scope.imports):
                if found := each.find(word, place):
                    return found
        return None

    def declaration(self, name: Name, place: Place) -> Declaration | None:
        if name.scope is None:
            found = self.look_up(name.word, place)
            return found if isinstance(found, Declaration) else None
        owner = self.value(name.scope, place, {})
        return (
            owner.scope.find(name.word, place)
            if isinstance(owner, Compound) and owner.scope
            else None
        )

    def _parameter(self, template: Scope, word: str, bound: Bound) -> list[Value]:
        if template not in bound:
            self.open.append(template)
        values = []
        for each in bound.get(template, {}).get(word, [OPEN]):
            if isinstance(each, Given):
                self.given.append(each.argument)
                each = self.value(parse(each.argument.text), each.place, bound)
            values.append(each)
        return values

    def _name(self, name: Name, place: Place, bound: Bound) -> Value:
        word, listed = name.word, name.arguments
        arguments = None if listed is None else self._values(listed, place, bound)
        if isinstance(name.scope, Name) and name.scope.word in _TRAITS and name.scope.arguments:
            return self.value(name.scope, place, bound)  # its `type` or its `value`
        if name.scope is not None:
            return self._member(self.value(name.scope, place, bound), word, arguments, place)
        found = self.look_up(word, place)
        if isinstance(found, Scope):
            return next(iter(self._parameter(found, word, bound)), OPEN)
        return (
            self._declared(found, word, arguments, bound)
            if found
            else _builtin(word, arguments, OPEN)
        )

    def _declared(
        self, found: Declaration, word: str, arguments: list[Value] | None, bound: Bound
    ) -> Value:
        value, template = found.value, found.place.scope
        if arguments is not None and template.owner == word:
            bound = {**bound, template: bind(template, arguments)}
        if isinstance(value, str):
            return self.value(parse(value), found.place, bound)
        for text, body in template.specializations if arguments else ():
            special, inside = parse(text), Place(body, body.start, 0)
            if OPEN in map(written, arguments or ()) or (body.parent and body.parent.parameters):
                return OPEN  # a partial specialisation is not matched
            listed = special.arguments if isinstance(special, Name) else None
            if self._values(listed or (), inside, bound) == arguments:
                value = body
        return _compound(word, arguments, value, bound)

    def _member(
        self, owner: Value, word: str, arguments: list[Value] | None, place: Place
    ) -> Value:
        if isinstance(owner, Compound) and (scope := owner.scope):
            inside = place if scope.is_namespace else Place(scope, sys.maxsize, place.branch)
            if found := scope.find(word, inside):
                return self._declared(found, word, arguments, owner.bound)
            for base in scope.bases:
                inherited = Name(word, None, parse(base))
                value = self.value(inherited, Place(scope, scope.start, 0), owner.bound)
                if not written(value).startswith(OPEN):
                    return value
            return _builtin(word, arguments, "") if scope.is_namespace else OPEN
        if isinstance(owner, str) and owner != OPEN:  # a namespace or an enum from elsewhere
            is_alias = owner not in ("?ck", "?ck_tile") and _ALIAS.search(word)
            return _builtin(word, arguments, OPEN if is_alias else "")
        return owner if isinstance(owner, int) and word == "value" else OPEN

    def _operation(self, operation: Operation, place: Place, bound: Bound) -> Value:
        name, operands = operation
        if name == "?:" and len(operands) == 3:
            test = _number(self.value(operands[0], place, bound))
            return OPEN if test is None else self.value(operands[1 if test else 2], place, bound)
        if name == "()" and isinstance(function := operands[0], Name):
            if function.word == "make_default_loop_scheduler":
                return "Default"
            name, operands = function.word, operands[1:]
            if not operands and function.arguments is not None:  # as in `Number<2>{}`
                return self.value(function, place, bound)
        values = self._values(operands, place, bound)
        if name == "sizeof" and values:
            return self._size(written(values[0]))
        if ALIASES.get(name, name) in _CASTS and len(values) == 1:
            return values[0]
        if name in ("==", "!=") and not all(isinstance(each, int) for each in values):
            same = _is_same(*values)
            return same if same == OPEN else same == (name == "==")
        numbers = [number for number in map(_number, values) if number is not None]
        return calculate(name, numbers) if len(numbers) == len(values) else OPEN

    def _size(self, name: str) -> Value:
        if self._operand_size and _OPERAND_TYPE.fullmatch(name):
            return self._operand_size
        if name != OPEN and name not in SIZES:
            raise NotConstantError(f"the size of {name.lstrip(OPEN)} is not known here")
        return SIZES.get(name, OPEN)


def _number(value: Value) -> int | None:
    """None for a template parameter."""
    if not isinstance(value, int) and value != OPEN:
        raise NotConstantError(f"{written(value).lstrip(OPEN)} is not defined here as a number")
    return value if isinstance(value, int) else None


def _is_same(a: Value, b: Value) -> Value:
    texts = [written(each) for each in (a, b)]
    if any(text == OPEN or (OPEN in text and _ALIAS.search(text)) for text in texts):
        return OPEN
    return texts[0].replace(OPEN, "") == texts[1].replace(OPEN, "")


def _compound(
    word: str, arguments: Sequence[Value] | None, scope: Scope | None, bound: Bound
) -> Compound:
    text = word if arguments is None else f"{word}<{','.join(map(written, arguments))}>"
    if len(text) > LONGEST_EXPRESSION:
        raise InputError(f"it grows past the limit of {LONGEST_EXPRESSION} characters")
    return Compound(text, tuple(arguments or ()), scope, bound)


def _builtin(word: str, arguments: list[Value] | None, mark: str) -> Value:
    """A name that the text does not declare. One that is not known either gets `mark`."""
    if arguments is None and (members := tuple_members(word)) is not None:
        return _compound("Tuple", members, None, {})
    word, is_known = ALIASES.get(word, word), word in ALIASES or word in SIZES
    match word.removesuffix("_t").removesuffix("_v"), arguments:
        case "CHAR_BIT", None:
            return 8
        case _, None:
            return word if is_known else mark + word
        case "conditional", [test, then, otherwise]:
            return OPEN if not isinstance(test, int) else then if test else otherwise
        case "tuple_element", [index, Compound(arguments=elements)]:
            return (
                elements[index] if isinstance(index, int) and 0 <= index < len(elements) else OPEN
            )
        case "is_same", [a, b]:
            return _is_same(a, b)
        case "integral_constant", [_, value]:
            return value
        case _, [value] if word in _SAME:
            return value
    return _compound(word if word in ("S", "Tuple") else mark + word, arguments, None, {})
