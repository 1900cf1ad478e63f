"""The header of a workload: its instances, and the functions that pick among them by shape."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from cktune.codegen.cpp import NOT_VERIFIED, instance_line, launch, render, stated_flags
from cktune.solver import Instance, Problem, Target
from cktune.solver.model.problem import Enumerator
from cktune.solver.readers.workload import Layer


def dispatch_header(
    choices: Mapping[Layer, Instance],
    target: Target,
    *,
    evidence: str,
    flags: Sequence[str] | None = None,
    ck: str = NOT_VERIFIED,
    omissions: Sequence[str] = (),
) -> str:
    """A header that needs CK alone, and begins as the header of `solve` does."""
    by_line = {instance_line(instance): instance for instance in choices.values()}
    indices = {line: index for index, line in enumerate(by_line)}
    entries = [
        {
            "problem": layer.problem,
            # Quoted and in ASCII, so that no name can end its comment or continue it.
            "label": json.dumps(layer.label),
            "struct": launch(instance)[0],
            "fields": _initializer(layer.problem.launch_fields),
            "index": indices[instance_line(instance)],
            "split": instance.split,
            "m_multiple": _m_multiple(instance, layer.problem),
        }
        for layer, instance in choices.items()
    ]
    digest = hashlib.sha256(repr((list(by_line), entries)).encode()).hexdigest()[:8]
    return render(
        "dispatch.hpp.j2",
        instances=list(by_line.values()),
        entries=entries,
        problem=None,
        omissions=list(map(json.dumps, omissions)),
        evidence=evidence,
        ck=ck,
        flags=stated_flags(choices.values(), target, flags),
        namespace=f"{target.name}_{digest}",
    )


def _m_multiple(instance: Instance, problem: Problem) -> int:
    """What another M must be a multiple of for the instance to stay right, or 0 if none will do."""
    return problem.is_resizable * (1 if "M" in instance.signature.padding else instance.tile.m)


def _initializer(value: int | Enumerator | tuple[Any, ...]) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(_initializer, value)) + "}"
    return value.cpp if isinstance(value, Enumerator) else str(value)
