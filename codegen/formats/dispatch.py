"""The header of a workload: its instances, and the functions that pick among them by shape."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cktune.codegen.cpp import instance_line, render, stated_flags
from cktune.solver import Instance, Problem, Target
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.readers.workload import Layer


@dataclass(frozen=True)
class _Entry:
    problem: Problem
    label: str  # quoted and in ASCII, so that no name can end its comment or continue it
    index: int
    split: int
    m_multiple: int


def dispatch_header(
    choices: Mapping[Layer, Instance],
    target: Target,
    *,
    evidence: str,
    flags: Sequence[str] | None = None,
) -> str:
    """It needs CK alone, and begins as the header of `solve` does."""
    by_line = {instance_line(instance): instance for instance in choices.values()}
    indices = {line: index for index, line in enumerate(by_line)}
    entries = [
        _Entry(
            layer.problem,
            json.dumps(layer.label),
            indices[instance_line(instance)],
            instance.split,
            _m_multiple(instance, layer.problem),
        )
        for layer, instance in choices.items()
    ]
    digest = hashlib.sha256(repr((list(by_line), entries)).encode()).hexdigest()[:8]
    return render(
        "dispatch.hpp.j2",
        instances=list(by_line.values()),
        entries=entries,
        problem=None,
        evidence=evidence,
        flags=stated_flags(choices.values(), target, flags),
        namespace=f"{target.name}_{digest}",
        dtypes=DTYPE_BYTES,
        epilogues=EPILOGUES,
    )


def _m_multiple(instance: Instance, problem: Problem) -> int:
    """What another M must be a multiple of for the instance to stay right, or 0 if no other will
    do: a column-major A or C has vectors along M, and a stride that depends on it. A backward
    convolution's size decides more than its M."""
    if "bwd" in problem.op or (problem.op == "gemm" and "c" in problem.layout[::2]):
        return 0
    return 1 if "M" in instance.signature.padding else instance.tile.m
