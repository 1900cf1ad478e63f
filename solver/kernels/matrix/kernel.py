"""Putting a matrix-core kernel together from its tile, its copies, its loop and its shuffle."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cktune.solver.hardware.targets import Chip, Target
from cktune.solver.kernels import common, matrix_cost
from cktune.solver.kernels.matrix import block_transfer, shuffle, waves
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.matrix.waves import MatrixTile
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Parameter, Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Complaint, Derived, Kind, RuleBook, derived, evaluate
from cktune.solver.model.signature import Signature

NONE, ONE = derived()(lambda: 0), derived()(lambda: 1)


@dataclass(frozen=True, kw_only=True)
class Loop:
    """The loop over K: its parameters, before and after the others, and what they come to."""

    leading: tuple[Parameter, ...] = ()
    trailing: tuple[Parameter, ...]
    stages: Derived  # steps under way
    register_buffers: Derived  # steps that a thread holds on their way to LDS
    lds_buffers: Derived = ONE
    operand_buffers: Derived = NONE  # whole steps of operands that a thread holds
    step_multiple: Derived = ONE  # of which the number of steps must be one
    introduction: str


@dataclass
class Kernel:
    """A device op adds its own rules to `rules`, and then asks for its `family`."""

    tile: MatrixTile
    copies: tuple[Copy, Copy]
    shuffle: Shuffle
    gridwise: str
    gemm: Derived = common.lengths  # what the blocks of one grid layer compute
    rules: RuleBook = field(default_factory=RuleBook)
    # For the estimate: the best guess at the parameters that `gemm` reads, and the memory traffic
    # beyond the three tensors.
    ideal_mode: Callable[[Values, Problem, Chip], Values] = lambda *_: {}
    other_bytes: Callable[[Values, Problem], float] = lambda *_: 0

    def family(
        self,
        loop: Loop,
        *,
        header: str,
        introduction: Iterable[str | None],
        with_shuffle: tuple[Parameter, ...] = (),
        more: tuple[Parameter, ...] = (),
        multiples: Callable[[Instance], Iterable[tuple[str, int]]] = common.unpadded_multiples,
        **facts: Any,
    ) -> Family:
        """The op's own parameters come last: those that are solved `with_shuffle`, then `more`.
        `facts` go to `Family`."""
        a, b = self.copies
        waves.add_rules(self.rules, self.tile, self.gridwise, self.gemm)
        for copy in self.copies:
            copy.add_rules(self.rules, header)
        self._add_lds_rule(loop)
        self.shuffle.add_rules(self.rules, loop.lds_buffers, self.gridwise)

        own, *others = introduction
        docs = (
            own,
            waves.__doc__,
            *others,
            block_transfer.__doc__,
            loop.introduction,
            shuffle.__doc__,
        )
        modal = [p.name for p in (*loop.leading, *loop.trailing, *more)]
        return Family(
            header=f"ck/tensor_operation/gpu/device/impl/{header}",
            introduction="\n\n".join(str(text).strip() for text in docs if text),
            parameters=(
                *(self.shuffle.type, *loop.leading, *self.tile.parameters),
                *(*a.parameters, *b.parameters, *self.shuffle.parameters, *loop.trailing),
                *(*with_shuffle, *more),
            ),
            tile=self.tile.names,
            mode=(*self.tile.step, a.dim, b.dim, a.extra, b.extra, *modal),
            parts=(
                a.names,
                b.names,
                (*self.shuffle.names, *(p.name for p in with_shuffle)),
                *([self.tile.ignored] * len(self.tile.ignored)),
            ),
            summary=(
                *("BlockSize", "MPerBlock", "NPerBlock", "KPerBlock"),
                *(self.tile.sizes[0], self.tile.repeats[0], loop.trailing[-1].name),
            ),
            rules=tuple(self.rules),
            tile_lengths=lambda values: Mnk(*(values[f"{axis}PerBlock"] for axis in "MNK")),
            stages=partial(evaluate, loop.stages),
            thread_at=self._thread_at,
            work=partial(matrix_cost.work, self, loop),
            multiples=partial(self._multiples, loop, multiples),
            **facts,
        )

    def _add_lds_rule(self, loop: Loop) -> None:
        a, b = self.copies
        takes = (a.lds_elements(b), b.lds_elements(a), loop.lds_buffers, "signature", "target")

        @self.rules.add(Kind.TARGET, "lds-size", takes, self.gridwise)
        def _(
            in_a: int, in_b: int, buffers: int, signature: Signature, target: Target
        ) -> Complaint:
            """A step's tiles of A and B, with their padding, fit in LDS: twice in pipeline v4."""
            size = buffers * (in_a + in_b) * signature.size
            return size > target.lds_bytes and (
                f"{buffers} x ({in_a} + {in_b}) {signature.dtype} of A and B take {size} bytes of "
                f"LDS, but {target.name} has {target.lds_bytes}"
            )

    def _thread_at(self, values: Values, target: Target, row: int, column: int) -> int:
        sides = evaluate(self.tile.sides, {**values, "target": target})
        return waves.thread_at(sides, target, row, column)

    def _multiples(
        self, loop: Loop, own: Callable[[Instance], Iterable[tuple[str, int]]], instance: Instance
    ) -> Iterator[tuple[str, int]]:
        values, signature = instance.params, instance.signature
        for copy in self.copies:
            if values[copy.dim] == copy.contiguous_dim(signature):
                yield signature.contiguous_name(copy.operand), values[copy.load]
        yield signature.contiguous_name(2), values[self.shuffle.store]
        yield from own(instance)
        yield f"steps of {instance.tile.k}", evaluate(loop.step_multiple, values)
