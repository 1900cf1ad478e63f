"""The text of a C++ type or constant expression, as a small tree. tree-sitter does the parsing."""

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from cktune.solver.errors import InputError, quoted

LONGEST_EXPRESSION = 2000  # characters
DEEPEST = 50  # brackets, operators and aliases, one inside another
_CPP = Language(tree_sitter_cpp.language())
_INTEGER = re.compile(r"(-?(?:0x[0-9a-f]{1,16}|0b[01]{1,64}|0|[1-9][0-9]{0,18}))[ulz]{0,3}")
_WORDS = {"identifier", "primitive_type", "sized_type_specifier"}
_WORDS |= {f"{kind}_identifier" for kind in ("type", "namespace", "field")}
_TEMPLATES = ("template_type", "template_function")
_WRAPPERS = {"type_descriptor", "dependent_type", "dependent_name", "parenthesized_expression"}


class NotConstantError(InputError):
    """Well-formed C++ whose value cktune cannot work out."""


class Name(NamedTuple):
    """`scope::word<arguments>`."""

    word: str
    arguments: "tuple[Expression, ...] | None" = None
    scope: "Expression | None" = None


class Operation(NamedTuple):
    """Besides C++'s own operators there are `()`, whose first operand is what it calls or
    constructs, `...`, and `unknown` for the rest of C++."""

    operator: str
    operands: "tuple[Expression, ...]" = ()


Expression = int | Name | Operation


def syntax_tree(code: str) -> Node:
    """A node's byte offsets are also its offsets in `code`."""
    return Parser(_CPP).parse(code.encode("ascii", "replace")).root_node


def text_of(node: Node | None) -> str:
    return " ".join(((node and node.text) or b"").decode().split())


@lru_cache(maxsize=2**14)
def parse(text: str) -> Expression:
    if len(text) > LONGEST_EXPRESSION:
        raise InputError(f"{quoted(text)} is over the limit of {LONGEST_EXPRESSION} characters")
    # A type parses only as a template argument, and a comparison only in parentheses.
    for before, after in (("using T = X<", " >;"), ("int x = (", ");")):
        root = syntax_tree(before + text + after)
        around = root.descendant_for_byte_range(len(before) - 1, len(before + text + after) - 1)
        if (
            not root.has_error
            and root.child_count == 1
            and around
            and around.named_child_count == 1
        ):
            return _expression(around.named_children[0], 0)
    raise InputError(f"cannot read {quoted(text)} as C++")


def _expression(node: Node, depth: int) -> Expression:
    if depth > DEEPEST:
        raise InputError(f"an expression is nested more than {DEEPEST} deep")

    def each(parent: Node | None) -> tuple[Expression, ...]:
        children = parent.named_children if parent else []
        return tuple(_expression(x, depth + 1) for x in children if x.type != "type_qualifier")

    kind, field = node.type, node.child_by_field_name
    if kind in _WORDS:
        return Name(text_of(node))
    if kind in ("true", "false"):
        return kind == "true"
    if kind == "number_literal":
        digits = _INTEGER.fullmatch(text_of(node).lower().replace("'", ""))
        return int(digits[1], 0) if digits else Operation("unknown")
    if kind in _TEMPLATES:
        return Name(text_of(field("name")), each(field("arguments")))
    if kind in ("qualified_identifier", "field_expression"):
        *scope, member = each(node)
        return _within(scope[0], member) if scope else member
    if kind == "type_descriptor" and text_of(field("declarator")) == "()":  # a call reads as a type
        return Operation("()", each(node)[:1])
    if kind in _WRAPPERS and len(inner := each(node)) == 1:
        return inner[0]
    if kind in ("call_expression", "compound_literal_expression"):
        function, arguments = node.named_children
        return Operation("()", (_expression(function, depth + 1), *each(arguments)))
    if kind in ("binary_expression", "unary_expression"):
        return Operation(text_of(field("operator")), each(node))
    others = {
        "cast_expression": "()",
        "conditional_expression": "?:",
        "sizeof_expression": "sizeof",
    }
    if kind in others or kind == "parameter_pack_expansion":
        return Operation(others.get(kind, "..."), each(node))
    return Operation("unknown")


def _within(scope: Expression, member: Expression) -> Expression:
    """tree-sitter reads `a::b::c` as `a::(b::c)`, and a look-up needs `(a::b)::c`."""
    if not isinstance(member, Name):
        return member
    return member._replace(scope=scope if member.scope is None else _within(scope, member.scope))


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_OPERATORS: dict[tuple[str, int], Callable[..., int]] = {
    ("+", 1): operator.pos,
    ("-", 1): operator.neg,
    ("!", 1): operator.not_,
    ("~", 1): operator.invert,
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("/", 2): _quotient,
    ("%", 2): lambda a, b: a - b * _quotient(a, b),
    ("<<", 2): lambda a, b: a << min(b, 64),
    (">>", 2): operator.rshift,
    ("&", 2): operator.and_,
    ("|", 2): operator.or_,
    ("^", 2): operator.xor,
    ("<", 2): operator.lt,
    ("<=", 2): operator.le,
    (">", 2): operator.gt,
    (">=", 2): operator.ge,
    ("==", 2): operator.eq,
    ("!=", 2): operator.ne,
    ("&&", 2): lambda a, b: bool(a and b),
    ("||", 2): lambda a, b: bool(a or b),
    ("min", 2): min,
    ("max", 2): max,
    ("integer_divide_ceil", 2): lambda a, b: _quotient(a + b - 1, b),
}


def calculate(name: str, numbers: list[int]) -> int:
    """An operator or one of a few functions, with C++'s meaning."""
    if (name, len(numbers)) not in _OPERATORS:
        raise NotConstantError("cktune cannot work out its value")
    try:
        result = _OPERATORS[name, len(numbers)](*numbers)
    except (ZeroDivisionError, ValueError):
        raise InputError(f"{numbers[0]} {name} {numbers[1]} has no value") from None
    if abs(result) >= 2**63:
        raise InputError("its value overflows")
    return result


def literal_value(expression: Expression) -> int:
    """Of an expression that has numbers and no names, as in `#if`."""
    if isinstance(expression, Name):
        raise NotConstantError(f"{expression.word} is not defined here")
    if isinstance(expression, int):
        return expression
    return calculate(expression.operator, list(map(literal_value, expression.operands)))
