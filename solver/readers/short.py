"""cktune's own short form of a problem, which each op reads for itself."""

from cktune.solver.ops import OPS
from cktune.solver.ops.conv.short_form import EXAMPLE
from cktune.solver.readers.parsed import ParsedLine

__all__ = ["EXAMPLE", "read"]


def read(words: list[str]) -> list[ParsedLine]:
    return [ParsedLine(OPS[words[0].lower()].read(words))]
