"""Solving: the instances worth proposing, best first or at random."""

import heapq
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, islice, product

from cktune.solver.conflicts import ConflictError, loosen
from cktune.solver.errors import InputError, unknown
from cktune.solver.estimate import cost
from cktune.solver.families import find_families
from cktune.solver.family import Family, Instance, Signature, Value, Values
from cktune.solver.model import Model
from cktune.solver.pins import Pins, pin_combinations
from cktune.solver.problem import DTYPE_BYTES, Problem
from cktune.solver.readers import read_problem
from cktune.solver.rules import Kind
from cktune.solver.targets import Chip, Target, find_target

# Ranks instances when no problem is given: large, and a whole number of every usual tile.
_NOMINAL = "N=96 C=256 K=768 input=64x64 filter=3 pad=1"


@dataclass(frozen=True)
class _Tile:
    """A tile, with the solutions of each of its parts, the most promising first."""

    model: Model
    values: Values
    parts: list[list[Values]]

    def instance(self, choice: tuple[Values, ...]) -> Instance:
        params = {**self.model.known, **self.values}
        for part in choice:
            params.update(part)
        return Instance.of(self.model.family, params["signature"], params)

    def best(self) -> Instance:
        return self.instance(tuple(part[0] for part in self.parts))

    def others(self) -> Iterator[Instance]:
        return map(self.instance, islice(product(*self.parts), 1, None))

    def variations(self, each: int) -> Iterator[Instance]:
        """The best instance, with one part swapped for one of its `each` runners-up."""
        best = [part[0] for part in self.parts]
        for i, part in enumerate(self.parts):
            for other in part[1 : 1 + each]:
                yield self.instance((*best[:i], other, *best[i + 1 :]))


class Space:
    """All that cktune would propose for one question. Raises `ConflictError` if that is nothing.

    With no `problem`, `op`, `dtype` and `epilogue` say what the instances are for. `chip` is the
    GPU to rank for, where that is not the target's usual one.
    """

    def __init__(
        self,
        problem: Problem | str | None = None,
        *,
        arch: Target | str,
        op: str | None = None,
        family: str | None = None,
        dtype: str | None = None,
        epilogue: str | None = None,
        pins: Pins | None = None,
        chip: Chip | None = None,
    ) -> None:
        self.target = find_target(arch)
        self.chip = chip or self.target.chip
        self.problem = _problem(problem, op, dtype, epilogue)
        self.families = find_families(self.problem.op, family)
        self._pins: list[tuple[Family, dict[str, Value]]] = [
            (each, values)
            for each in self.families
            for values in pin_combinations(each, pins or {})
        ]
        self._models: list[Model] = []
        conflicts = []
        for each, values in self._pins:
            try:
                self._models.append(loosen(self._model(each, values, problem is not None)))
            except ConflictError as conflict:
                conflicts.append(conflict)
        if not self._models:
            raise conflicts[0]

    def _model(self, family: Family, pins: Values, has_problem: bool) -> Model:
        facts = {"signature": Signature.of(self.problem), "target": self.target}
        return Model(
            family,
            tuple(rule for rule in family.rules if has_problem or rule.kind is not Kind.PROBLEM),
            {p.name: p.usual for p in family.parameters if p.name not in pins},
            {**facts, "problem": self.problem, **pins},
        )

    def honours_pins(self, instance: Instance) -> bool:
        return any(
            family is instance.family and pins.items() <= instance.params.items()
            for family, pins in self._pins
        )

    def cost(self, instance: Instance) -> float:
        return self._cost(instance.family, instance.params)

    def _cost(self, family: Family, values: Values) -> float:
        return cost(family.work(values, self.problem, self.chip), self.problem, self.chip)

    def ranked(self) -> Iterator[Instance]:
        """The best instance of each tile, cheapest first; then each tile's other instances."""
        tiles = []
        for tile in self._ranked_tiles():
            tiles.append(tile)
            yield tile.best()
        yield from chain.from_iterable(tile.others() for tile in tiles)

    def shortlist(self, tiles: int, at_least: int) -> list[Instance]:
        """The best `tiles` tiles with their nearest variations, and more if that is too few."""
        found = dict.fromkeys(
            instance
            for tile in islice(self._ranked_tiles(), tiles)
            for instance in (tile.best(), *tile.variations(each=2))
        )
        more = (instance for instance in self.ranked() if instance not in found)
        return [*found, *islice(more, max(at_least - len(found), 0))]

    def sample(self, size: int, seed: int) -> list[Instance]:
        """Distinct instances at random: a tile, then one solution of each part."""
        rng = random.Random(seed)
        tiles = [(model, values) for model in self._models for values in model.tiles()]
        drawn: dict[Instance, None] = {}
        unused: dict[int, list[Instance]] = {}
        live = list(range(len(tiles)))
        while live and len(drawn) < size:
            index = rng.choice(live)
            if index not in unused:
                tile = self._complete(*tiles[index])
                unused[index] = [tile.best(), *islice(tile.others(), 10_000)] if tile else []
                rng.shuffle(unused[index])
            if unused[index]:
                drawn[unused[index].pop()] = None
            else:
                live.remove(index)
        return list(drawn)

    def _ranked_tiles(self) -> Iterator[_Tile]:
        """A tile waits in the heap at its ideal cost. Only those that come to the top have their
        parts solved, and go back in at their real cost."""
        order = count()
        heap: list[tuple[float, int, _Tile | tuple[Model, Values]]] = [
            (self._cost(model.family, {**model.known, **tile}), next(order), (model, tile))
            for model in self._models
            for tile in model.tiles()
        ]
        heapq.heapify(heap)
        while heap:
            _, _, entry = heapq.heappop(heap)
            if isinstance(entry, _Tile):
                yield entry
            elif tile := self._complete(*entry):
                heapq.heappush(heap, (self.cost(tile.best()), next(order), tile))

    def _complete(self, model: Model, tile: Values) -> _Tile | None:
        parts = model.parts(tile)
        if parts is None:
            return None
        base = {**model.known, **tile}
        ranked = [
            sorted(part, key=lambda values: self._cost(model.family, {**base, **values}))
            for part in parts
        ]
        return _Tile(model, tile, ranked)


def _problem(
    problem: Problem | str | None, op: str | None, dtype: str | None, epilogue: str | None
) -> Problem:
    if dtype is not None and dtype not in DTYPE_BYTES:
        raise unknown("type", dtype, DTYPE_BYTES)
    if problem is None:
        op = find_families(op or "conv-fwd")[0].op
        problem = f"{op} {dtype or 'fp16'} {_NOMINAL}"
    read = read_problem(str(problem), op=op, epilogue=epilogue)
    if dtype not in (None, read.dtype):
        raise InputError(f"the problem is {read.dtype}, but the type asked for is {dtype}")
    return read


def solve(
    problem: Problem | str | None = None,
    *,
    arch: Target | str,
    op: str | None = None,
    family: str | None = None,
    dtype: str | None = None,
    epilogue: str | None = None,
    pins: Pins | None = None,
    limit: int = 20,
) -> list[Instance]:
    """Legal instances, best first. Raises `ConflictError`, naming the rules, if there is none."""
    space = Space(
        problem, arch=arch, op=op, family=family, dtype=dtype, epilogue=epilogue, pins=pins
    )
    return list(islice(space.ranked(), limit))
