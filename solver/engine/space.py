"""Solving: the instances worth proposing, best first or at random."""

import heapq
import random
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice, product
from math import inf, prod
from typing import Any

from cktune.solver.consumers import find_wrapper
from cktune.solver.engine.alternatives import alternatives
from cktune.solver.engine.ck_tree import tree_rules
from cktune.solver.engine.conflicts import ConflictError
from cktune.solver.engine.costs import Costs
from cktune.solver.engine.csp import StagedProblem
from cktune.solver.engine.nearest_pins import offering_nearest_pins
from cktune.solver.engine.pins import Pins, families_with, pin_lists
from cktune.solver.engine.relax import loosen_all
from cktune.solver.engine.stage import StageCache
from cktune.solver.engine.tile import Tile
from cktune.solver.errors import InputError, NotFoundError, quoted, unknown
from cktune.solver.hardware.targets import Chip, Target, find_target
from cktune.solver.model.accuracy import checked_max_error, split_error
from cktune.solver.model.estimate import cost
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import FACTS, Kind
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops import FAMILIES, OPS, find_families
from cktune.solver.readers import read_problem

_MOST_SOLVED_APART = 256  # combinations of pins


class Space:
    """Every instance that cktune would propose for one question. Raises `ConflictError` if there is
    none.

    With no `problem`, `op`, `dtype`, a GEMM's `layout` and `epilogue` say what the instances are
    for. `chip` is the GPU to rank for, in place of the target's usual GPU. With no `family`, the
    space holds every family that has the pinned parameters and serves the problem on the target. K
    is split only as far as `max_error` allows. By default, a pinned KBatch sets that limit. With
    a `consumer`, such as "aiter", the space holds only what that program can build. The solver
    often calls `checkpoint`, which can stop the solver by raising."""

    def __init__(
        self,
        problem: Problem | str | None = None,
        *,
        arch: Target | str,
        op: str | None = None,
        family: str | None = None,
        dtype: str | None = None,
        layout: str | None = None,
        epilogue: str | None = None,
        pins: Pins | None = None,
        chip: Chip | None = None,
        max_error: float | None = None,
        consumer: str | None = None,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        self.target = find_target(arch)
        self.chip = chip or self.target.chip
        self.problem = resolve_problem(problem, op, family, dtype, layout, epilogue)
        self._has_problem = problem is not None
        self.wrapper = find_wrapper(consumer, self.problem)
        families = families_with(self._named_families(family), pins or {})
        families = [each for each in families if each.is_meant_for(self.problem)] or families
        self._pins = {each: pin_lists(each, pins or {}) for each in families}
        self.asked_families = families  # `families` keeps those that have proposals
        self._checkpoint = checkpoint
        self._limit_error(max_error)
        try:
            self.families = list(dict.fromkeys(model.family for model in self._models))
        except ConflictError as error:
            if not (pins or self.wrapper):
                error.alternatives = partial(alternatives, self.problem, self.target, _serving)
            raise

    @cached_property
    def _models(self) -> list[StagedProblem]:
        return loosen_all([model for each in self._pins for model in self._usual_models(each)])

    def resized(self, problem: Problem) -> "Space":
        """The space of a problem that differs from this one only in M. Nothing is solved until an
        instance is asked for."""
        space = copy(self)
        space.problem = problem
        vars(space).pop("_models", None)
        return space

    def _named_families(self, name: str | None) -> Sequence[Family]:
        families, wrapper = find_families(self.problem.op, name), self.wrapper
        if wrapper and wrapper.family not in families:
            raise InputError(
                f"{wrapper.consumer} runs this problem on the family {wrapper.family.name}, "
                f"not on {families[0].name}"
            )
        return [wrapper.family] if wrapper else families

    def _limit_error(self, max_error: float | None) -> None:
        """`max_error` bounds what is measured, and `_expected_error` what is proposed."""
        self.max_error = self._expected_error = checked_max_error(max_error)
        for family, lists in list(self._pins.items()):
            if not family.rounds_shares:
                continue
            splits = [split for split in lists.get("KBatch", ()) if isinstance(split, int)]
            errors = [split_error(self.problem.signature.output, split) for split in splits]
            if max_error is None and max(errors, default=1) > self._expected_error:
                self.max_error, self._expected_error = inf, max(errors)
            elif min(errors, default=1) > self._expected_error:
                if not all(each.rounds_shares for each in self._pins):
                    del self._pins[family]
                    continue
                raise InputError(
                    f"KBatch={min(splits)} has about {min(errors):.1f} times the error of the "
                    f"unsplit kernel, which is over --max-error {max_error:g}"
                )
            elif splits:
                lists["KBatch"] = tuple(n for n in splits if self.allows_split(n))

    def allows_split(self, split: int) -> bool:
        return split_error(self.problem.signature.output, split) <= self._expected_error

    def splits(self, family: Family) -> tuple[int, ...]:
        """The values of KBatch to try, where the family can split K."""
        parameter = family.by_name.get("KBatch")
        values = self._pins.get(family, {}).get("KBatch", parameter.usual if parameter else ())
        return tuple(
            n
            for n in values
            if isinstance(n, int) and (not family.rounds_shares or self.allows_split(n))
        )

    def _usual_models(self, family: Family) -> list[StagedProblem]:
        """One model for each combination of pins, so that each combination is loosened alone. Where
        there are too many combinations, the lists of pins become the domains of one model."""
        lists = self._pins[family]
        if prod(map(len, lists.values())) <= _MOST_SOLVED_APART:
            choices = (dict(zip(lists, each, strict=True)) for each in product(*lists.values()))
            return [self._model(family, pins) for pins in choices]
        model = self._model(family, {})
        asked_for = FACTS | lists.keys()
        rules = (r for r in model.rules if r.kind is not Kind.ADVICE or set(r.over) - asked_for)
        domains = {**model.domains, **lists}
        return [
            replace(model, rules=tuple(rules), domains=domains, listed=model.listed | set(lists))
        ]

    def _model(self, family: Family, pins: Values) -> StagedProblem:
        facts = {"signature": family.signature(self.problem), "target": self.target}
        domains = {p.name: p.usual for p in family.parameters if p.name not in pins}
        limited = {"KBatch": self.splits(family)} if "KBatch" in domains else {}
        rules = (*tree_rules(family), *(self.wrapper.all_rules if self.wrapper else family.rules))
        return StagedProblem(
            family,
            tuple(r for r in rules if self._has_problem or r.kind is not Kind.PROBLEM),
            {**domains, **limited},
            StageCache({**facts, "problem": self.problem, **pins}, self._checkpoint),
            listed=frozenset(limited),
        )

    def honours_pins(self, instance: Instance) -> bool:
        """Whether the instance has the pinned values, and is as any consumer would build it."""
        lists = self._pins.get(instance.family)
        if lists is None or any(instance.params[name] not in lists[name] for name in lists):
            return False
        return not self.wrapper or self.wrapper.builds(instance, self.target, self.problem)

    def fitted(self, instance: Instance) -> Instance:
        """The same parameters, with the problem's types and specialisations."""
        if self.wrapper and self.wrapper.family is instance.family:
            return self.wrapper.fitted(instance, self.problem)
        return instance.fitted(self.problem)

    def cost(self, instance: Instance) -> float:
        return cost(instance.work(self.problem, self.target, self.chip), self.problem, self.chip)

    def _cost(self, family: Family, values: Values) -> float:
        self._checkpoint()
        return cost(family.work(values, self.problem, self.chip), self.problem, self.chip)

    def ranked(self) -> Iterator[Instance]:
        """The best instance of each tile, cheapest first; then each tile's other instances."""
        tiles = []
        for tile, best in self._ranked_tiles(self._models):
            tiles.append(tile)
            yield best
        yield from (each for tile in tiles for each in tile.instances() if each != tile.best)

    def shortlist(self, tiles: int, at_least: int) -> list[Instance]:
        """About `tiles` tiles with their nearest variations, and more instances if those are too
        few. The estimate compares families less well than tiles, so each family gets a share of the
        tiles."""
        share = -(-tiles // len(self.families))
        varied = (
            instance
            for family in self.families
            for models in [[model for model in self._models if model.family is family]]
            for tile, _ in islice(self._ranked_tiles(models), share)
            for instance in tile.variations(modes=8, each=2)
        )
        found = dict.fromkeys(sorted(varied, key=self.cost))
        more = (instance for instance in self.ranked() if instance not in found)
        return [*found, *islice(more, max(at_least - len(found), 0))]

    def sample(self, size: int, seed: int) -> list[Instance]:
        """Distinct instances at random: a tile, then a mode, then one solution of each part."""
        rng = random.Random(seed)
        tiles = list(self._tiles(self._models))
        drawn: dict[Instance, None] = {}
        while tiles and len(drawn) < size:
            index = rng.randrange(len(tiles))
            if instance := tiles[index].draw(rng):
                drawn[instance] = None
            else:
                del tiles[index]
        return list(drawn)

    def _tiles(self, models: list[StagedProblem]) -> Iterator[Tile]:
        def finish(instance: Instance) -> Instance:
            return self.fitted(instance) if self._has_problem else instance

        for model in models:
            limits = {"splits": self.splits(model.family)}
            costs = Costs(model, limits, partial(self._cost, model.family), self.cost)
            yield from (Tile(model, values, costs, finish) for values in model.tiles())

    def _ranked_tiles(self, models: list[StagedProblem]) -> Iterator[tuple[Tile, Instance]]:
        """A tile waits in the heap at a lower bound of its cost. Each time that the tile reaches
        the top, more of the tile is solved, and the tile returns at a higher bound."""
        rising = ((tile, tile.lower_bounds()) for tile in self._tiles(models))
        heap = [(next(each), order, each, tile) for order, (tile, each) in enumerate(rising)]
        heapq.heapify(heap)
        while heap and heap[0][0] < inf:
            _, order, each, tile = heapq.heappop(heap)
            if (higher := next(each, None)) is not None:
                heapq.heappush(heap, (higher, order, each, tile))
            elif tile.best:
                yield tile, tile.best


def _serving(problem: Problem, target: Target) -> list[Family]:
    try:
        return Space(problem, arch=target).families
    except (InputError, NotFoundError):
        return []


def resolve_problem(
    problem: Problem | str | None,
    op: str | None,
    family: str | None,
    dtype: str | None,
    layout: str | None,
    epilogue: str | None,
) -> Problem:
    """The problem, or a nominal problem that stands for the other arguments."""
    if dtype is not None and dtype not in DTYPE_BYTES:
        raise unknown("type", dtype, DTYPE_BYTES)
    if problem is None:
        named = [f.op for f in FAMILIES if f.name == str(family).lower()]
        with_layout = [name for name, each in OPS.items() if layout and each.usual_layout]
        first = find_families(op or [*with_layout, *named, *OPS][0], family)[0]
        own = OPS[first.op]
        signature = replace(first.short_form, dtype=dtype or first.short_form.dtype)
        problem = f"{own.name} {signature.dtype} {own.nominal(signature)}"
        problem += f" layout={layout or own.usual_layout}" if own.usual_layout else ""
    read = read_problem(str(problem), op=op, epilogue=epilogue)
    if dtype not in (None, read.dtype):
        raise InputError(f"the problem is {read.dtype}, but the type asked for is {dtype}")
    if layout not in (None, read.layout):
        raise InputError(f"the problem's layout is {read.layout}, not {quoted(str(layout))}")
    return read


def solve(
    problem: Problem | str | None = None, *, limit: int = 20, **options: Any
) -> list[Instance]:
    """Legal instances, best first. The `options` are those of `Space`, and include `arch`.

    Raises `ConflictError`, with the rules and the nearest pins that work, if no instance is legal.
    """
    with offering_nearest_pins():
        return list(islice(Space(problem, **options).ranked(), limit))
