"""An instance's own text, with some of its values replaced."""

import re
from collections.abc import Mapping, Set

from cktune.codegen.parse.instantiation import Instantiation
from cktune.codegen.parse.uses import Argument, Use
from cktune.solver.model.cpp_names import bare

_LIST = re.compile(r"((?:\w+::)*(?:S|Sequence) ?<|Seq\()[\d ,]*([>)])")
_WORD = re.compile(r"((?:\w+::)*)\w+")
_PRINTED_TYPES = {"half_t": "fp16", "bhalf_t": "bf16", "float": "fp32", "int8_t": "s8"}
_PRINTED_TYPES |= {"int32_t": "s32", "Tuple<>": "EmptyTuple"}


def rewritten(
    text: str, instantiation: Instantiation, changed: Set[str], cpp: Mapping[str, str]
) -> str | None:
    """See `Entry.rewritten`."""
    new = {name: cpp[name] for name in changed}
    use, names, in_row = instantiation.use, instantiation.names, instantiation.in_row
    if not new.keys() <= set(names):
        return None
    if in_row and all(_is_only_source(instantiation, name, new) for name in new):
        return _replaced(text, instantiation.row, {in_row[name]: new[name] for name in new}, [])
    own = dict(zip(names, use.arguments, strict=False))
    edits = {own[name]: cpp[name] for name in changed if name in own}
    for name, term in zip(names, instantiation.values, strict=False) if in_row else ():
        if term.given and name in instantiation.family.tuning:  # the row no longer supplies it
            edits.setdefault(own[name], cpp[name])
    last = max(map(names.index, changed), default=0)
    return _replaced(text, use, edits, [cpp[name] for name in names[len(own) : last + 1]])


def _is_only_source(instantiation: Instantiation, name: str, new: Mapping[str, str]) -> bool:
    """Whether a new value in the row changes the argument `name`, and no other by accident."""
    in_row, pairs = (
        instantiation.in_row,
        zip(instantiation.names, instantiation.values, strict=False),
    )
    return name in in_row and all(
        in_row.get(other) == in_row[name] and new.get(other) == new[name]
        for other, term in pairs
        if in_row[name] in term.given
    )


def _replaced(text: str, use: Use, edits: Mapping[Argument, str], more: list[str]) -> str:
    is_printed = any(each.text.startswith("Seq(") for each in use.arguments)
    pieces, done = [], use.start
    for each in use.arguments:
        if each in edits:
            cpp = _printed(edits[each]) if is_printed else edits[each]
            pieces += [text[done : each.start], _in_style(cpp, each.text)]
            done = each.end
    last = use.arguments[-1].end
    return "".join([*pieces, text[done:last], *(f", {x}" for x in more), text[last : use.end]])


def _printed(cpp: str) -> str:
    """As GetInstanceString has it."""
    words = re.sub(r"\w+(?:<>)?", lambda word: _PRINTED_TYPES.get(word[0], word[0]), bare(cpp))
    return words.replace("Sequence<", "Seq<").replace("<", "(").replace(">", ")")


def _in_style(cpp: str, old: str) -> str:
    """A sequence, a flag and an enumerator are spelled like the value that they replace."""
    numbers = re.findall(r"\d+", cpp)
    if (listed := _LIST.fullmatch(old)) and _LIST.fullmatch(cpp):
        return listed[1] + (", " if ", " in old else ",").join(numbers) + listed[2]
    if old in ("true", "false") and cpp in ("0", "1"):
        return "true" if cpp == "1" else "false"
    if (word := _WORD.fullmatch(old)) and word[1] and _WORD.fullmatch(cpp):
        scope, _, last = cpp.rpartition("::")
        return word[1] + last if f"::{scope}::".endswith(f"::{word[1]}") else cpp
    return cpp
