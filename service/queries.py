"""Solving, checking and reading a baseline, for both the command line and REST.

This module imports no pydantic, so that `cktune solve` starts quickly.
"""

import random
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from cktune import solver
from cktune.codegen import Entry, instance_json, read_instances
from cktune.codegen.aiter.tables import Table
from cktune.codegen.aiter.tuned import Tuned, read_tuned
from cktune.codegen.formats import Format, Selection, consumer_for
from cktune.codegen.miopen import MiopenDbs, read_miopen_dbs
from cktune.codegen.parse.changes import Change, changes, own_type, repaired, shown_arguments
from cktune.codegen.parse.completion import Stock, completed
from cktune.service.estimates import Fields, estimate_fields
from cktune.solver import (
    ConflictError,
    Family,
    InputError,
    Instance,
    NotFoundError,
    Problem,
    Space,
    Target,
    Verdict,
    Violation,
)
from cktune.solver.consumers.aiter import Module
from cktune.solver.engine.nearest_pins import offering_nearest_pins

BYTE_ORDER_MARK = "\ufeff"  # a file's text may start with one
DEFAULT_LIMIT = 20


@dataclass(frozen=True)
class Proposals:
    space: Space
    selection: Selection

    def estimates(self) -> list[Fields]:
        """For each instance. The costs are relative to the best one's."""
        space, is_nominal = self.space, self.selection.problem is None
        found = estimate_fields(
            self.selection.instances, space.problem, space.target, is_nominal=is_nominal
        )
        least = min(each["cost"] for each in found)
        return [each | {"cost": each["cost"] / least} for each in found]

    def to_json(self) -> list[dict[str, Any]]:
        pairs = zip(self.selection.instances, self.estimates(), strict=True)
        return [instance_json(each) | fields | {"needs": each.needs} for each, fields in pairs]


def stock_rows(family: Family) -> Sequence[Instance] | None:
    from cktune.hip.toolchain.stock import installed_rows  # which imports pydantic

    return installed_rows(family)


def aiter_table(module: Module) -> Table:
    from cktune.hip.toolchain import stock

    return stock.aiter_table(module)


def solve(
    problem: str | None,
    *,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    form: Format | None = None,
    stock: bool = False,
    consumer: str | None = None,
    **space_options: Any,
) -> Proposals:
    with offering_nearest_pins():
        space = Space(problem, consumer=consumer_for(consumer, form), **space_options)
    default = DEFAULT_LIMIT if form is None or form.is_list else 1
    if stock and sample:
        instances = _stock(space)
        instances = random.Random(seed).sample(instances, min(sample, len(instances)))[:limit]
    elif sample:
        instances = space.sample(sample, seed)[:limit]
    else:
        instances = list(islice(_stock(space) if stock else space.ranked(), limit or default))
    given = space.problem if problem else None
    selection = Selection(instances, space.target, given, stock=stock_rows, tables=aiter_table)
    return Proposals(space, selection)


def _stock(space: Space) -> list[Instance]:
    from cktune.hip.toolchain.stock import supporting

    if not (found := supporting(space)):
        raise NotFoundError(
            f'no stock instance of those asked for supports "{space.problem}" on '
            f"{space.target.name}; without --stock, `solve` proposes others"
        )
    return found


@dataclass(frozen=True)
class Check:
    """The check of one entry. It runs on first use, so that verdicts can print as they come."""

    read: Entry
    target: Target
    given_problem: Problem | None
    stock: Stock

    @cached_property
    def _filled(self) -> tuple[Entry, tuple[Violation, ...]]:
        """The violations are those of a type string that no instance can have."""
        try:
            entry = completed(self.read, self.target, self.given_problem, self.stock)
        except ConflictError as error:
            note = "no values of the parameters that this type string leaves out make it legal"
            return replace(self.read, error="", note=note), tuple(error.violations)
        return entry.filled(self.target, self.given_problem), ()

    @property
    def entry(self) -> Entry:
        return self._filled[0]

    @cached_property
    def verdict(self) -> Verdict | None:
        """None for an entry that could not be read."""
        entry, conflict = self._filled
        if not entry.instance:
            return Verdict(conflict, None) if conflict else None
        problem = entry.own_problem(self.given_problem)
        return solver.check(entry.instance, arch=self.target, problem=problem, waived=entry.waived)

    @property
    def valid(self) -> bool:
        return bool(self.verdict and self.verdict.valid)

    @property
    def note(self) -> str:
        """Any warnings, and what the verdict rests on besides the text."""
        entry, warnings = self.entry, self.verdict.warnings if self.verdict else ()
        notes = [*(f"warning ({each.rule}): {each.message}" for each in warnings), entry.note]
        if entry.instance and entry.open:
            shown = shown_arguments(entry.instance)
            values = ", ".join(f"{name}={shown[name]}" for name in entry.open)
            notes.append(f"judged with {values}, for which the text has no value")
        if entry.further:
            which = "each is legal" if self.valid else "this is the first illegal one"
            notes.append(
                f"its template's uses make {len(entry.further) + 1} instances, and {which}"
            )
        return "; ".join(filter(None, notes))

    @cached_property
    def changes(self) -> list[Change]:
        """From the instance to the nearest legal one."""
        return changes(self.entry, self._nearest) if self._nearest else []

    @property
    def repaired(self) -> str | None:
        return repaired(self.entry, self._nearest) if self._nearest else None

    @property
    def _nearest(self) -> Instance | None:
        return self.verdict.nearest if self.verdict else None

    @property
    def changed(self) -> list[str]:
        """The parameters among the changes."""
        return [x.name for x in self.changes if self._nearest and x.name in self._nearest.params]

    def to_json(self) -> dict[str, Any]:
        entry, verdict = self.entry, self.verdict
        refusal = {"rule": "unreadable", "message": entry.error}
        found = {
            "line": entry.line,
            "valid": self.valid,
            "violations": [asdict(x) for x in verdict.violations] if verdict else [refusal],
            "nearest": self._nearest and self._nearest_json(self._nearest),
            "changes": [asdict(each) for each in self.changes],
            "repaired": self.repaired,
        }
        optional = {"file": entry.file, "note": self.note, "error": entry.error}
        return found | {key: text for key, text in optional.items() if text}

    def _nearest_json(self, nearest: Instance) -> dict[str, Any]:
        return instance_json(nearest) | {"cpp": own_type(self.entry, nearest)}


def check(
    text: str,
    *,
    arch: str,
    problem: str | None,
    epilogue: str | None,
    most: int | None = None,
    path: Path | None = None,
    stock: Stock = lambda _: None,
) -> list[Check]:
    """No file is read, but for the local includes of the text's `path` and what `stock` reads."""
    target = solver.find_target(arch)
    if epilogue and problem is None:
        raise InputError("an epilogue is part of a problem, so give the problem too")
    shape = None if problem is None else solver.read_problem(problem, epilogue=epilogue)
    entries = _read_entries(text, "the input", most, path, shape)
    return [Check(entry, target, shape, stock) for entry in entries]


def read_baseline(
    text: str, problems: Collection[Problem] = (), most: int | None = None
) -> tuple[Instance, ...] | Tuned | MiopenDbs:
    """Instances for any of the `problems`, or what AITER or MIOpen chose for each of them."""
    if dbs := read_miopen_dbs(text, problems):
        return dbs
    if tuned := read_tuned(text.removeprefix(BYTE_ORDER_MARK), problems, aiter_table):
        if most and (count := len({line for _, line, _ in tuned.rows})) > most:
            raise InputError(f"the baseline names {count} kernels; the server takes 1 to {most}")
        return tuned
    entries = _read_entries(text, "the baseline", most)
    for entry in entries:
        if entry.instance is None:
            raise InputError(f"cannot read the baseline, line {entry.line}: {entry.error}")
    return tuple(dict.fromkeys(entry.instance for entry in entries if entry.instance))


def _read_entries(
    text: str,
    source: str,
    most: int | None,
    path: Path | None = None,
    problem: Problem | None = None,
) -> list[Entry]:
    entries = read_instances(text.removeprefix(BYTE_ORDER_MARK), path=path, problem=problem)
    if not entries:
        raise InputError(f"there is no instance in {source}")
    if most and len(entries) > most:
        raise InputError(f"{source} holds {len(entries)} instances; the server takes 1 to {most}")
    return entries
