"""What the reader makes of one instance in a text."""

import re
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import TYPE_CHECKING

from cktune.solver import InputError, Instance, Problem, Target
from cktune.solver.engine.checking import unmodelled, violations
from cktune.solver.model.problem import EPILOGUES

if TYPE_CHECKING:
    from cktune.codegen.parse.type_strings import TypeString

LONGEST_TEXT = 8 * 2**20  # characters, with the includes
EPILOGUE = re.compile(r"C(?:DE)?\d?ElementwiseOperation")  # as a signature names it


@dataclass(frozen=True)
class Entry:
    """An instance and the line that it starts on, or why that line could not be read."""

    line: int
    instance: Instance | None = None
    error: str = ""
    alternatives: tuple[Instance, ...] = ()  # what else its open arguments can make of it
    note: str = ""
    file: str = ""  # if the line is in an included file
    open: tuple[str, ...] = ()  # the arguments that have no value here, and that the rules read
    kept: frozenset[str] = frozenset()  # the epilogue's arguments that no repair may change
    # The arguments for which the instance holds a stand-in, each as the text has it.
    own: tuple[tuple[str, str], ...] = ()
    omitted: frozenset[str] = frozenset()  # the optional arguments that the text leaves out
    further: tuple["Entry", ...] = ()  # the same row, where its template is used otherwise
    type_string: "TypeString | None" = None  # in place of an instance
    # The instance's own text, with the named arguments taken from the C++ of every argument. None
    # if the text has no place for those arguments.
    rewritten: Callable[[Set[str], Mapping[str, str]], str | None] = field(
        default=lambda *_: None, compare=False, repr=False
    )

    @property
    def instances(self) -> tuple[Instance, ...]:
        own = (self.instance, *self.alternatives) if self.instance else ()
        return (*own, *(each for entry in self.further for each in entry.instances))

    @property
    def has_stand_in(self) -> bool:
        """For an epilogue that cktune does not know."""
        return any(map(EPILOGUE.fullmatch, self.kept))

    @property
    def waived(self) -> frozenset[str]:
        """The rules that hold for a stand-in, and need not hold for the instance's own epilogue."""
        rules = {"scaled-sums": self.kept, "d-vectors": "DsLayout" in self.kept}
        return frozenset(name for name, is_waived in rules.items() if is_waived)

    def own_problem(self, problem: Problem | None) -> Problem | None:
        """A stand-in for the instance's epilogue takes the place of the problem's epilogue too."""
        if not (problem and self.instance and self.has_stand_in):
            return problem
        ours = self.instance.signature.elementwise
        names = [x for x in (problem.epilogue, *problem.epilogues) if EPILOGUES.get(x) == ours]
        if names and problem.op == self.instance.family.op:
            with suppress(InputError):  # no problem has that epilogue with these types
                return replace(problem, epilogue=names[0], **self.instance.signature.scaling)
        return problem

    def filled(self, target: Target, problem: Problem | None) -> "Entry":
        """With the instance to judge first. A row is legal if each of its uses is, and a use is if
        some values of its open arguments make it so. Only one use need serve the problem."""
        if not self.instance:
            return self
        uses = (self, *self.further)
        if problem and self.further and not any(x._least_broken(target, None)[0] for x in uses):
            return min((x._least_broken(target, problem) for x in uses), key=itemgetter(0))[1]
        if self.further:
            uses = tuple(sorted(uses, key=lambda x: not x._least_broken(target, None)[0]))
        first, *others = (use._least_broken(target, problem)[1] for use in uses)
        return replace(first, further=tuple(others))

    def _least_broken(self, target: Target, problem: Problem | None) -> tuple[int, "Entry"]:
        found, problem = [], self.own_problem(problem)
        for each in filter(None, (self.instance, *self.alternatives)):
            broken = [x for x in violations(each, target, problem) if x.rule not in self.waived]
            found.append((broken, each))
            if not broken:
                break
        broken, instance = min(found, key=lambda pair: len(pair[0]))
        if gap := unmodelled(instance.family, broken):
            return 1, Entry(self.line, error=f"no verdict on these types: {gap}", file=self.file)
        return len(broken), replace(self, instance=instance, further=())
