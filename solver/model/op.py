"""An op is what cktune needs of an operation besides its problem: one for each name of `--op`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cktune.solver.model.family import Family, Instance
from cktune.solver.model.problem import Problem
from cktune.solver.model.signature import Signature

IsLegal = Callable[[Problem], bool]


@dataclass(frozen=True, kw_only=True)
class Op:
    name: str
    package: str  # the folder that holds the op's `launch.hpp` and `reference.py`
    families: tuple[Family, ...]
    # From the words of the short form.
    read: Callable[[list[str]], Problem]
    # The lengths that rank instances where no problem is given: large, and whole tiles.
    nominal: Callable[[Signature], str]
    usual_layout: str = ""  # of that problem, for an op that takes `--layout`
    # A small, awkward problem on which an instance takes a given number of steps along K.
    probe: Callable[[Instance, int, IsLegal], Problem | None]
    # Smaller problems that take the same paths, the most alike first. The two numbers are the
    # period with which the paths along K repeat, and the least K that takes them all.
    smaller: Callable[..., Iterable[Problem]]
    # An instance's struct in `launch.hpp`, and its function there, with `{}` for its type.
    launch: Callable[[Instance], tuple[str, str]]
    # Like problems, each in words, to offer where no family serves a problem.
    variants: Callable[[Problem], Iterable[tuple[str, Problem]]] = lambda _: ()
    options: tuple[tuple[str, ...], ...] = ()  # that CK's own build adds for this op's instances
