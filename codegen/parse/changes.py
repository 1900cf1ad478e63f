"""What a repair changes, and the user's own text with those changes."""

from dataclasses import dataclass

from cktune.codegen.cpp import instance_line, template_arguments
from cktune.codegen.parse.entry import Entry
from cktune.solver import Instance
from cktune.solver.model.cpp_names import bare


@dataclass(frozen=True)
class Change:
    name: str
    old: str
    new: str


def shown_arguments(instance: Instance) -> dict[str, str]:
    """Every template argument and run-time parameter, without namespaces."""
    arguments = template_arguments(instance, instance.family.optional)
    shown = {name: bare(cpp).replace("Sequence<", "S<") for name, cpp in arguments.items()}
    return shown | {name: str(value) for name, value in instance.runtime.items()}


def changes(entry: Entry, new: Instance) -> list[Change]:
    """The arguments for which the entry's instance holds a stand-in stay as the user wrote them."""
    assert entry.instance
    old, synonyms = shown_arguments(entry.instance), new.signature.synonyms
    same_epilogue = entry.instance.signature.elementwise == new.signature.elementwise
    kept = entry.kept if same_epilogue or entry.has_stand_in else ()
    return [
        Change(name, dict(entry.own).get(name, old[name]), value)
        for name, value in shown_arguments(new).items()
        if value != old[name]
        and synonyms.get(name, name) not in kept
        and (name not in entry.omitted or name in new.row_names)
    ]


def own_type(entry: Entry, new: Instance) -> str:
    """The whole type of `new`, with the user's own arguments in place of their stand-ins."""
    changed = {each.name for each in changes(entry, new)}
    own = {name: text for name, text in entry.own if name not in changed}
    arguments = (own.get(name, cpp) for name, cpp in template_arguments(new).items())
    return f"{new.family.namespace}::{new.family.device_op}<{', '.join(arguments)}>"


def repaired(entry: Entry, new: Instance) -> str:
    """Where the entry's text has no place for a change, this is the instance line of `new`."""
    changed = {each.name for each in changes(entry, new)}
    text = entry.rewritten(changed - set(new.runtime), template_arguments(new, new.family.optional))
    if text is None:
        return instance_line(new)
    split = [f"{name}={x}" for name, x in new.runtime.items() if name in changed | set(new.unusual)]
    return " // ".join([text, *split])
