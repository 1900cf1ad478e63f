"""The service's words: a job's title, and messages that name a body's keys."""

import re
from collections.abc import Iterable, Mapping, Sequence
from textwrap import shorten

from cktune.service.replies import LeftOut
from cktune.service.schemas import Asker, JobRequest, SolveRequest
from cktune.solver.readers.workload import Layer, Refusal

_LONGEST_TITLE = 200
_BODIES = (SolveRequest, JobRequest, Asker)
_KEYS = {field.alias or key for body in _BODIES for key, field in body.model_fields.items()}
_QUOTED_OR_OPTION = re.compile(r"(?<!\w)'(?:[^'\\\n]|\\.){0,600}'|(?<![\w-])--([a-z-]+)(?![\w-])")


def in_rest_words(message: str) -> str:
    """Where a message names an option of the command line, a body has a key of that name."""

    def key(found: re.Match[str]) -> str:
        name = (found[1] or "").replace("-", "_")
        return f"`{name}`" if name in _KEYS else found[0]

    return _QUOTED_OR_OPTION.sub(key, message)


def left_out(refusals: Iterable[Refusal], lines: Mapping[str, list[int]]) -> list[LeftOut]:
    """`lines` has the numbers of a refusal's lines by its reason, where they are known."""
    return [
        LeftOut(
            line=each.line,
            reason=in_rest_words(each.reason),
            count=each.count,
            lines=lines.get(each.reason) or [each.line],
        )
        for each in refusals
    ]


def default_title(layers: Sequence[Layer]) -> str:
    first, *others = layers
    if not others:
        return " # ".join([str(first.problem), *first.names[:1]])[:_LONGEST_TITLE]
    named = [name for each in layers for name in each.names]
    names = dict.fromkeys(named or (str(each.problem) for each in layers))
    return shorten(f"{len(layers):,} layers: {'; '.join(names)}", _LONGEST_TITLE, placeholder=" …")
