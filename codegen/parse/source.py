"""Text to instances. Only numbers and known names get through, so no text reaches a compiler."""

from pathlib import Path

from cktune.codegen.parse.entry import Entry
from cktune.solver import InputError, Instance, Problem


def read_instances(
    text: str, *, path: Path | None = None, problem: Problem | None = None
) -> list[Entry]:
    """Every instance in a list of instance lines, in C++ source, or in a tool's output.

    Local includes are followed only if the text's `path` is given. `problem` says what an alias
    stands for that the text does not define.
    """
    # The parser is slow to import, and `solve` needs none.
    from cktune.codegen.parse.reader import read_entries

    return read_entries(text, path, problem)


def read_instance(text: str) -> Instance:
    entries = read_instances(text)
    if len(entries) != 1:
        raise InputError(f"expected one instance, found {len(entries)}")
    if entries[0].instance is None:
        raise InputError(entries[0].error)
    return entries[0].instance
