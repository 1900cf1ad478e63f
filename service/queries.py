"""Solving, checking and reading a baseline, for both the command line and REST.

This module imports no pydantic, so that `cktune solve` starts quickly.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from cktune import solver
from cktune.codegen import Entry, instance_json, instance_line, read_instances
from cktune.codegen.formats import Format, Selection
from cktune.solver import InputError, Instance, Problem, Space, Target, Verdict
from cktune.solver.engine.nearest_pins import offering_nearest_pins
from cktune.solver.model.parameter import show

BYTE_ORDER_MARK = "\ufeff"  # a file's text may start with one
DEFAULT_LIMIT = 20


@dataclass(frozen=True)
class Proposals:
    space: Space
    selection: Selection

    def costs(self) -> list[tuple[Instance, float]]:
        """Each instance with its estimate, relative to the best one's."""
        costs = [(each, self.space.cost(each)) for each in self.selection.instances]
        least = min(cost for _, cost in costs)
        return [(each, cost / least) for each, cost in costs]


def solve(
    problem: str | None,
    *,
    limit: int | None,
    sample: int | None,
    seed: int,
    form: Format | None,
    **space_options: Any,
) -> Proposals:
    with offering_nearest_pins():
        space = Space(problem, **space_options)
    if sample:
        instances = space.sample(sample, seed)[:limit]
    else:
        default = DEFAULT_LIMIT if form is None or form.is_list else 1
        instances = list(islice(space.ranked(), limit or default))
    return Proposals(space, Selection(instances, space.target, space.problem if problem else None))


@dataclass(frozen=True)
class Check:
    """The check of one entry. It runs on first use, so that verdicts can print as they come."""

    entry: Entry
    target: Target
    problem: Problem | None

    @cached_property
    def verdict(self) -> Verdict | None:
        """None for an entry that could not be read."""
        instance = self.entry.instance
        return solver.check(instance, arch=self.target, problem=self.problem) if instance else None

    @property
    def valid(self) -> bool:
        return bool(self.verdict and self.verdict.valid)

    @property
    def changed(self) -> list[str]:
        """The parameters in which the nearest legal instance differs."""
        old, new = self.entry.instance, self.verdict.nearest if self.verdict else None
        if old is None or new is None:
            return []
        return [name for name, value in new.params.items() if value != old.params.get(name)]

    def to_json(self) -> dict[str, Any]:
        entry, verdict = self.entry, self.verdict
        found: dict[str, Any] = {"line": entry.line, "valid": self.valid}
        found |= {"changes": [], "repaired": None}
        if entry.instance and verdict and (nearest := verdict.nearest):
            old, new = entry.instance.params, nearest.params
            changes = [{"name": x, "old": show(old[x]), "new": show(new[x])} for x in self.changed]
            found |= {"changes": changes, "repaired": instance_line(nearest)}
        if entry.note:
            found["note"] = entry.note
        if verdict is None:
            refusal = {"rule": "unreadable", "message": entry.error}
            return found | {"violations": [refusal], "nearest": None, "error": entry.error}
        return found | {
            "violations": [asdict(violation) for violation in verdict.violations],
            "nearest": verdict.nearest and instance_json(verdict.nearest),
        }


def check(
    text: str, *, arch: str, problem: str | None, epilogue: str | None, most: int | None = None
) -> list[Check]:
    target = solver.find_target(arch)
    if epilogue and problem is None:
        raise InputError("an epilogue is part of a problem, so give the problem too")
    shape = None if problem is None else solver.read_problem(problem, epilogue=epilogue)
    entries = _read_entries(text, "the input", most)
    return [Check(entry.filled(target, shape), target, shape) for entry in entries]


def read_baseline(text: str, most: int | None = None) -> tuple[Instance, ...]:
    entries = _read_entries(text, "the baseline", most)
    for entry in entries:
        if entry.instance is None:
            raise InputError(f"cannot read the baseline, line {entry.line}: {entry.error}")
    return tuple(dict.fromkeys(entry.instance for entry in entries if entry.instance))


def _read_entries(text: str, source: str, most: int | None) -> list[Entry]:
    entries = read_instances(text.removeprefix(BYTE_ORDER_MARK))
    if not entries:
        raise InputError(f"there is no instance in {source}")
    if most and len(entries) > most:
        raise InputError(f"{source} holds {len(entries)} instances; the server takes 1 to {most}")
    return entries
