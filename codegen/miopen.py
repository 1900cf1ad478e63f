"""What MIOpen found for each convolution: the times in its find-db, and the instances of CK in its
text perf-db. A line of either is `key=Solver:values;Solver:values`."""

import logging
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from cktune.codegen.parse.entry import LONGEST_TEXT
from cktune.codegen.parse.type_strings import find_type_strings
from cktune.solver import Family, InputError, Instance, Problem
from cktune.solver.errors import quoted
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.variants import with_channels_last
from cktune.solver.readers.tools import miopen_db

log = logging.getLogger(__name__)

_LINE = re.compile(rf"(?:(?P<find>{miopen_db.FIND_KEY})|{miopen_db.PERF_KEY})=(?P<values>.*)")
_ENTRY = re.compile(r"([^:]{1,200}):(.*)")
_LONGEST_NAME = 1000


@dataclass(frozen=True)
class MiopenResult:
    """The times are MIOpen's own, in ms, from the GPU that wrote the db. They are for `problem`,
    which may differ from a layer's in its layout and its epilogue."""

    problem: str
    solver: str | None = None  # the fastest
    time_ms: float | None = None
    instance: str | None = None  # the type string of the instance that MIOpen chose among CK's
    instance_ms: float | None = None


@dataclass(frozen=True)
class _Line:
    text: str
    problem: Problem
    entries: Mapping[str, str]  # by solver


@dataclass(frozen=True)
class MiopenDbs:
    """The lines that bear on a workload, by the problem that each is taken for."""

    found: Mapping[Problem, _Line]
    tuned: Mapping[Problem, _Line]

    def result(self, problem: Problem) -> MiopenResult | None:
        found, tuned = self.found.get(problem), self.tuned.get(problem)
        times = _times(found.entries) if found else {}
        named = (x for x in (tuned.entries.items() if tuned else ()) if x[1].startswith("Device"))
        solver, instance = min(named, key=lambda x: times.get(x[0], math.inf), default=("", ""))
        if not (times or instance):
            return None
        fastest = min(times, key=times.__getitem__, default=None)
        return MiopenResult(
            str(found.problem if found else problem),
            fastest,
            times.get(fastest or ""),
            instance[:_LONGEST_NAME] or None,
            times.get(solver),
        )

    def instances(
        self, problem: Problem, stock: Callable[[Family, Problem], Iterable[Instance]]
    ) -> list[Instance]:
        """As in MIOpen, the first channels-last stock instance with the chosen type string. It is
        given the problem's layout. There is none if MIOpen's CK has a row that this CK lacks."""
        result = self.result(problem)
        for _, name in find_type_strings((result and result.instance) or ""):
            families = (each for each in name.families if each.op == problem.op)
            rows = (x for family in families for x in stock(family, with_channels_last(problem)))
            layout = problem.signature.layout
            first = name.select(rows)[:1]
            return [replace(x, signature=replace(x.signature, layout=layout)) for x in first]
        return []

    def __str__(self) -> str:
        """Reads back as these dbs."""
        lines = dict.fromkeys(x.text for db in (self.found, self.tuned) for x in db.values())
        return "".join(f"{line}\n" for line in lines)


def read_miopen_dbs(text: str, problems: Collection[Problem]) -> MiopenDbs | None:
    """None if the text is no db. It may hold several, and a key's first line counts."""
    stripped = enumerate((line.lstrip("\ufeff").strip() for line in text.splitlines()), 1)
    lines = [(number, line) for number, line in stripped if line and not line.startswith("#")]
    if not (lines and _LINE.match(lines[0][1])):
        return None
    if len(text) > LONGEST_TEXT:
        raise InputError(f"the baseline is longer than {LONGEST_TEXT:,} characters")
    if "\0" in text:
        raise InputError("a file of the baseline is binary or UTF-16; save it as UTF-8 text")
    finds, perfs = dict[Problem, _Line](), dict[Problem, _Line]()
    for is_find, line in _read_lines(lines):
        (finds if is_find else perfs).setdefault(line.problem, line)
    convs = [each for each in problems if isinstance(each, Conv)]
    dbs = MiopenDbs(_matched(finds, convs, lambda x: x), _matched(perfs, convs, _as_in_perf_db))
    lacking = sum(dbs.result(each) is None for each in problems)
    if lacking == len(problems):
        raise InputError("MIOpen's dbs in the baseline have no result for any of these problems")
    if lacking:
        log.warning("MIOpen's dbs have no result for %d of the problems.", lacking)
    return dbs


def _read_lines(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[bool, _Line]]:
    """Each with whether it is of a find-db. A key that cktune cannot tune is passed over."""
    for number, text in lines:
        match = _LINE.fullmatch(text)
        entries = [_ENTRY.fullmatch(x) for x in match["values"].split(";") if x] if match else []
        if not (match and entries and all(entries)):
            raise InputError(
                f"cannot read the baseline, line {number}: {quoted(text)} is not "
                "key=Solver:values, as the lines of MIOpen's dbs are"
            )
        key, values = [text.partition("=")[0]], {x[1]: x[2] for x in entries if x}
        with suppress(InputError):
            if match["find"]:
                (reading,) = miopen_db.read_find_key(key)
            else:
                (reading,) = miopen_db.read_perf_key(key, takes_least_input=True)
            yield bool(match["find"]), _Line(text, reading.problem, values)


def _matched(
    db: Mapping[Problem, _Line], problems: Iterable[Conv], as_key: Callable[[Conv], Conv]
) -> dict[Problem, _Line]:
    """A problem takes the line with its own layout, or else one with another layout."""
    alike: dict[Problem, _Line] = {}
    for problem, line in db.items():
        alike.setdefault(with_channels_last(problem), line)
    keys = {each: as_key(replace(each, epilogue="none")) for each in problems}
    lines = {x: db.get(key) or alike.get(with_channels_last(key)) for x, key in keys.items()}
    return {problem: line for problem, line in lines.items() if line}


def _as_in_perf_db(problem: Conv) -> Conv:
    """A backward key holds only the output's size, and is read with the least input for it."""
    if problem.direction == "fwd":
        return problem
    filter_ = problem.filter, problem.left_pads, problem.strides, problem.dilations
    return replace(problem, input=miopen_db.least_input(problem.output, filter_))


def _times(entries: Mapping[str, str]) -> dict[str, float]:
    """By solver. The values are `time,workspace,algorithm`. In an older db the algorithm stands in
    the solver's place, and the values start with the solver. A failed solver's time is negative."""
    times = {}
    for name, values in entries.items():
        fields = values.split(",")
        solver, *numbers = fields if name.startswith("miopen") else (name, *fields)
        with suppress(ValueError, IndexError):
            if 0 < (time := float(numbers[0])) < math.inf:
                times[solver[:_LONGEST_NAME]] = time
    return times
