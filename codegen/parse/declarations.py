"""The scopes of a translation unit, with the aliases, constants and templates that each holds."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter
from typing import NamedTuple

from tree_sitter import Node

from cktune.codegen.parse.expressions import DEEPEST, syntax_tree, text_of
from cktune.codegen.parse.preprocessor import Unit
from cktune.solver.errors import InputError

LONGEST_CODE = 2**20  # characters, without blanks, comments and the instances' own arguments
# Macros that the grammar would trip over: HIP's attributes, and the likes of X_NAMESPACE_BEGIN,
# which have a line to themselves.
_MARKERS = re.compile(
    r"\b(?:__(?:host|device|global|forceinline)__|CK_TILE_(?:HOST_DEVICE|HOST|DEVICE))\b"
    r"|^[ \t]*+[A-Z0-9]++_[A-Z0-9_]++(?:\([^()\n]*+\))?(?=[ \t\r]*+$\s*+(?:[\w}]|\Z))",
    re.MULTILINE,
)
_FURTHEST_BACK = 16  # declarations of one name, in other branches of `#if`


class TemplateParameter(NamedTuple):
    name: str
    default: str
    is_pack: bool


@dataclass(eq=False)
class Scope:
    """A template's parameters are a scope of their own, around what the template declares."""

    parent: "Scope | None"
    start: int = 0
    end: int = 0
    parameters: dict[str, TemplateParameter] | None = None
    owner: str = ""  # what a template declares
    is_namespace: bool = False
    names: dict[str, list["Declaration"]] = field(default_factory=lambda: defaultdict(list))
    imports: list["Scope"] = field(default_factory=list)  # by `using namespace`
    bases: list[str] = field(default_factory=list)
    specializations: list[tuple[str, "Scope"]] = field(default_factory=list)  # of a template

    def chain(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def find(self, name: str, place: "Place") -> "Declaration | None":
        """The last declaration before `place`, and if possible one that the same build sees."""
        every = self.names.get(name, [])
        count = bisect_right(every, place.position, key=attrgetter("position"))
        earlier = every[max(count - _FURTHEST_BACK, 0) : count][::-1]
        same_build = (each for each in earlier if each.place.branch in (0, place.branch))
        return next(same_build, earlier[0]) if earlier else None


class Place(NamedTuple):
    """What decides the meaning of a name."""

    scope: Scope
    position: int  # of the last declaration before it
    branch: int


class Declaration(NamedTuple):
    position: int  # from where it can be seen
    place: Place  # of the names in `value`
    value: str | Scope  # a namespace and a class are scopes


class Declarations:
    """`skipped` are the spans of the instances' arguments, which declare nothing."""

    def __init__(self, unit: Unit, skipped: Iterable[tuple[int, int]]) -> None:
        self._unit, self.root, self.macros = unit, Scope(None, is_namespace=True), Scope(None)
        self._scopes = [(0, self.root)]  # from where
        self._positions = [0]
        for name, position, body in unit.macros:
            if not body.startswith("("):
                self._declare(self.macros, name, body.strip(), position, position)
        pieces, done = [], 0
        for start, end in skipped:
            pieces += [unit.code[done:start], " " * (end - start)]
            done = end
        code = "".join([*pieces, unit.code[done:]]).replace("\xa0", " ")
        if sum(map(len, code.split())) > LONGEST_CODE:
            raise InputError(
                f"the code around the instances is over the limit of {LONGEST_CODE:,} characters"
            )
        self._walk(syntax_tree(_MARKERS.sub(lambda match: " " * len(match[0]), code)))
        self._positions.sort()

    def place(self, position: int) -> Place:
        _, scope = self._scopes[bisect_right(self._scopes, position, key=itemgetter(0)) - 1]
        last = self._positions[bisect_right(self._positions, position) - 1]
        return Place(scope, last, self._unit.branch(position))

    def _walk(self, root: Node) -> None:
        waiting: list[tuple[Node | int, Scope, int]] = [(root, self.root, 0)]
        while waiting:
            node, scope, depth = waiting.pop()
            if isinstance(node, int):  # where an inner scope ends
                self._scopes.append((node, scope))
                continue
            if inner := self._visit(node, scope):
                if depth > DEEPEST:
                    raise InputError(f"the code's scopes are nested more than {DEEPEST} deep")
                self._scopes.append((node.start_byte, inner))
                waiting.append((node.end_byte, scope, depth))
                scope, depth = inner, depth + 1
            waiting += [(x, scope, depth) for x in node.named_children[::-1] if x.child_count]

    def _declare(self, scope: Scope, name: str, value: str | Scope, start: int, seen: int) -> None:
        home = scope
        if scope.parameters is not None and scope.parent:
            home, scope.owner = scope.parent, name
        home.names[name].append(
            Declaration(seen, Place(scope, start, self._unit.branch(start)), value)
        )
        self._positions.append(seen)

    def _source(self, node: Node | None) -> str:
        """The node's own text lacks what was blanked for the parser."""
        if not node:
            return ""
        code = self._unit.code if self._unit.branch(node.start_byte) else self._unit.usual_code
        return " ".join(code[node.start_byte : node.end_byte].split())

    def _visit(self, node: Node, scope: Scope) -> Scope | None:
        """Notes what `node` declares, and returns the scope that it opens."""
        kind, part, start, end = node.type, node.child_by_field_name, node.start_byte, node.end_byte
        for name, value in _definitions(node):
            text = self._source(value)
            text = text[1:-1] if text.startswith("{") else text
            self._declare(scope, name, text, value.start_byte, value.end_byte)
        if kind == "compound_statement":
            return Scope(scope)
        if kind == "template_declaration":
            listed = part("parameters")
            parameters = map(self._parameter, listed.named_children if listed else [])
            return Scope(scope, start, end, {each.name: each for each in parameters})
        if kind == "function_declarator" and scope.parameters and not scope.owner:
            scope.owner = text_of(part("declarator"))
        elif kind == "namespace_definition" and part("name"):
            for name in text_of(part("name")).split("::")[:DEEPEST]:
                if not (inner := _namespace(scope, name)):
                    inner = Scope(scope, is_namespace=True)
                    self._declare(scope, name, inner, start, start)
                scope = inner
            return scope
        elif kind == "using_declaration" and node.children[1].type == "namespace":
            for outer in scope.chain():
                found: Scope | None = outer
                for name in text_of(node.named_children[0]).split("::"):
                    found = found and _namespace(found, name)
                if found and found not in scope.imports[:DEEPEST]:
                    scope.imports[:] = [found, *scope.imports[:DEEPEST]]
        elif kind in ("struct_specifier", "class_specifier") and (named := part("name")):
            return self._class(node, named, scope) if part("body") or scope.parameters else None
        return None

    def _class(self, node: Node, name: Node, scope: Scope) -> Scope:
        body = Scope(scope, node.start_byte)
        for clause in (x for x in node.named_children if x.type == "base_class_clause"):
            bases = (x for x in clause.named_children if x.type != "access_specifier")
            body.bases = list(map(self._source, bases))
        if name.type != "template_type":
            self._declare(scope, text_of(name), body, node.start_byte, node.start_byte)
        elif scope.parent:
            for primary in scope.parent.names.get(text_of(name.child_by_field_name("name")), [])[
                -1:
            ]:
                primary.place.scope.specializations.append((self._source(name), body))
        return body

    def _parameter(self, node: Node) -> TemplateParameter:
        part = node.child_by_field_name
        default = part("default_value") or part("default_type")
        head = self._unit.code[node.start_byte : default.start_byte if default else node.end_byte]
        name = re.findall(r"\w+", head)[-1:] or [""]
        return TemplateParameter(name[0], self._source(default), "..." in head)


def _namespace(scope: Scope, name: str) -> Scope | None:
    first = scope.names[name][0].value if name in scope.names else None
    return first if isinstance(first, Scope) and first.is_namespace else None


def _definitions(node: Node) -> Iterator[tuple[str, Node]]:
    """The aliases and constants that a node defines, each with its value."""
    kind, part = node.type, node.child_by_field_name
    pairs: list[tuple[Node | None, Node | None]] = []
    if kind == "alias_declaration":
        pairs = [(part("name"), part("type"))]
    elif kind == "type_definition":
        pairs = [(part("declarator"), part("type"))]
    elif kind == "namespace_alias_definition":
        pairs = [(part("name"), node.named_children[-1])]
    elif kind == "using_declaration" and node.children[1].type == "qualified_identifier":
        yield text_of(node.children[1]).rpartition("::")[2], node.children[1]
    elif kind == "enum_specifier" and node.children[1].type not in ("class", "struct"):
        members = body.named_children if (body := part("body")) else []
        pairs = [(x.child_by_field_name("name"), x.child_by_field_name("value")) for x in members]
    elif kind in ("declaration", "field_declaration") and any(
        x.type == "type_qualifier" and text_of(x).startswith("const") for x in node.children
    ):
        for each in node.children_by_field_name("declarator"):
            name = each.child_by_field_name("declarator")
            if each.type == "init_declarator":
                pairs.append((name, each.child_by_field_name("value")))
            elif each.type == "field_identifier":
                pairs.append((each, each.next_named_sibling))
    yield from ((text_of(name), value) for name, value in pairs if name and value)
