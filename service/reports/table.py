"""Plain-text tables. `solve` prints one, so this module imports nothing heavy."""

from collections.abc import Iterable, Mapping


def table(rows: Iterable[Mapping[str, object]]) -> str:
    """The keys are the headings. Lines are never wrapped or cut, so that a row can be copied."""
    rows = list(rows)
    head = list(dict.fromkeys(name for row in rows for name in row))
    lines = [head, *([str(row.get(name, "")) for name in head] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
