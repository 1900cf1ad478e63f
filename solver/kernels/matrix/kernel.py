"""A matrix-core kernel, put together from its tile, its copies, its loop and its shuffle."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import sqrt
from typing import Any

from cktune.solver.hardware.matrix_cores import GENERATIONS
from cktune.solver.hardware.targets import Chip, Target
from cktune.solver.kernels import common, matrix_cost
from cktune.solver.kernels.common import Grid, widest
from cktune.solver.kernels.matrix import block_transfer, shuffle, waves
from cktune.solver.kernels.matrix.block_transfer import Copy
from cktune.solver.kernels.matrix.shuffle import Shuffle
from cktune.solver.kernels.matrix.waves import MatrixTile
from cktune.solver.kernels.matrix_cost import BlockPlan, Buffers
from cktune.solver.kernels.type_support import ONE_TYPE, TypeSupport, type_rules
from cktune.solver.model.element_types import Pair
from cktune.solver.model.family import Family, Instance
from cktune.solver.model.parameter import Parameter, Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Complaint, Derived, RuleBook, Rules, evaluate, rule_set
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.model.work import Work

_IDEAL_GRIDWISE = matrix_cost.IDEAL_BUFFERS._replace(pipeline="gridwise")


@dataclass(frozen=True, kw_only=True)
class Loop:
    """The loop over K. Its parameters stand before (`leading`) and after the kernel's others."""

    leading: tuple[Parameter, ...] = ()
    trailing: tuple[Parameter, ...]
    stages: Derived  # steps under way
    buffers: Derived  # the `Buffers`, for the estimate
    ideal: Buffers = _IDEAL_GRIDWISE  # none costs less
    lds_buffers: Derived = common.ONE
    step_multiple: Derived = common.ONE  # the number of steps must be a multiple of this
    rules: Callable[["Kernel"], Rules]
    introduction: str | None


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A WMMA or XDL device op. `header` and `gridwise` name its files in CK."""

    header: str
    gridwise: str
    tile: MatrixTile
    copies: tuple[Copy, Copy]
    shuffle: Shuffle
    loop: Loop
    grid: Grid = common.PLAIN_GRID
    checks_dim: bool = True  # whether the device op checks what the loads run along
    types: TypeSupport = ONE_TYPE
    other_bytes: Derived = common.ZERO  # of memory traffic, in launches before and after this one
    least_other_bytes: Derived | None = None  # of any mode, where `other_bytes` reads the mode
    is_calibrated: bool = True  # as in `Work`

    def family(
        self,
        own_rules: Rules,
        *,
        introduction: Iterable[str | None],
        with_shuffle: tuple[Parameter, ...] = (),
        more: tuple[Parameter, ...] = (),
        multiples: common.Multiples = common.unpadded_multiples,
        **facts: Any,
    ) -> Family:
        """The op's own parameters come last: those that are solved `with_shuffle`, then `more`,
        which belong to the mode. `facts` go to `Family`."""
        tile, (a, b), loop, grid = self.tile, self.copies, self.loop, self.grid
        own, *others = introduction
        more = (*more, *grid.parameters)
        modal = [p.name for p in (*loop.leading, *loop.trailing, *more)]
        return Family(
            header=common.IMPLEMENTATIONS + self.header,
            introduction=common.paragraphs(
                *(own, waves.__doc__, tile.introduction, *others, grid.introduction),
                *(block_transfer.__doc__, loop.introduction, shuffle.__doc__),
            ),
            parameters=(
                *(self.shuffle.type_parameter, *loop.leading, *tile.parameters, *a.parameters),
                *(*b.parameters, *self.shuffle.parameters, *loop.trailing, *with_shuffle, *more),
            ),
            tile=tile.names,
            mode=(*tile.step, a.dim, b.dim, a.extra, b.extra, *modal),
            parts=(
                *(a.names, b.names),
                (shuffle.TYPE, *(p.name for p in (*self.shuffle.parameters, *with_shuffle))),
                *((name,) for name in tile.ignored),
            ),
            summary=(
                *("BlockSize", "MPerBlock", "NPerBlock", "KPerBlock"),
                *(tile.sizes[0], tile.repeats[0], loop.trailing[-1].name),
            ),
            rules=(*tile.rules, *own_rules, *_rules(self)),
            tile_lengths=lambda values: Mnk(*(values[f"{axis}PerBlock"] for axis in "MNK")),
            stages=partial(evaluate, loop.stages),
            thread_at=partial(waves.thread_at, tile.sides),
            work=self._work,
            multiples=partial(self._multiples, multiples),
            **facts,
        )

    def _work(self, values: Values, problem: Problem, chip: Chip) -> Work:
        block, m, n = values["BlockSize"], values["MPerBlock"], values["NPerBlock"]
        (a, b), grid, sides = self.copies, self.grid, evaluate(self.tile.sides, values)
        if "KPerBlock" in values:
            gemm, step = evaluate(grid.gemm, values), values["KPerBlock"]
            buffers = evaluate(self.loop.buffers, values)
            others = evaluate(grid.other_bytes, values), evaluate(self.other_bytes, values), 1
            share = gemm
        else:
            ideal, size = grid.ideal(values, problem, chip), min(problem.signature.sizes)
            share = evaluate(grid.gemm, {**values, **ideal})
            # The longest step that the advice `step-length` and `staging` allow.
            longest = min(self.tile.longest_step, 1 << (256 * block // (m + n)).bit_length() - 1)
            limits = max(longest // size, 1), (m + n) * size, self.loop.ideal
            gemm, step, buffers = matrix_cost.ideal_loop(share, *limits)
            least = self.least_other_bytes or self.other_bytes
            others = 0, evaluate(least, values), ideal.get("KBatch", 1)
        # The waves along N share a row of A, and the waves along M a column of B.
        on_a, on_b = (sides[1].waves, sides[0].waves) if sides else (sqrt(block / chip.wave),) * 2
        plan = BlockPlan(
            gemms=-(-problem.gemms * problem.gemm.k // share.k) * problem.gemm.n // gemm.n or 1,
            gemm=gemm,
            tile=Mnk(m, n, step),
            threads=block,
            instruction=values[self.tile.sizes[0]] * values[self.tile.sizes[1]],
            speed=GENERATIONS.get(chip.matrix, {}).get(problem.signature.computes.a, (1, 1))[1],
            operands=[a.plan(values, problem, step, on_a), b.plan(values, problem, step, on_b)],
            buffers=buffers,
            store=values.get(self.shuffle.store) or self._ideal_store(values, problem),
            rounds=self.shuffle.rounds(values, sides),
            atomic_bytes=others[0],
            transposed_bytes=others[1],
            ideal_split=others[2],
            is_calibrated=self.is_calibrated,
        )
        return matrix_cost.work(plan, problem, values["target"], chip)

    def _ideal_store(self, values: Values, problem: Problem) -> int:
        return widest(problem.signature.output_size, self.shuffle.widest_alignment.value(values))

    def _multiples(self, own: common.Multiples, instance: Instance) -> Iterator[tuple[str, int]]:
        values, signature = instance.params, instance.signature
        for copy in self.copies:
            if values[copy.dim] == copy.contiguous_dim(signature):
                yield signature.contiguous_name(copy.operand), values[copy.load]
        yield signature.contiguous_name(2), values[self.shuffle.store]
        yield from own(instance)
        yield f"steps of {instance.tile.k}", evaluate(self.loop.step_multiple, values)


@rule_set
def _rules(rules: RuleBook, kernel: Kernel) -> None:
    (a, b), loop, source = kernel.copies, kernel.loop, kernel.gridwise
    rules.include(type_rules(kernel.types, kernel.header))
    rules.include(kernel.grid.rules, loop.rules(kernel))
    rules.include(waves.tile_rules(kernel.tile, kernel.grid.gemm, source))
    rules.include(*(block_transfer.copy_rules(x, kernel.header, kernel.checks_dim) for x in (a, b)))
    takes = (a.lds_elements(a, b), b.lds_elements(b, a), loop.lds_buffers, "signature", "target")

    @rules.target("lds-size", takes, source)
    def _(in_a: int, in_b: int, buffers: int, signature: Signature, target: Target) -> Complaint:
        """A step's tiles of A and B, with their padding, fit in LDS: twice if the pipeline has two
        buffers."""
        types = Pair(a.lds_dtype(signature), b.lds_dtype(signature))
        size = buffers * (in_a * types.sizes[0] + in_b * types.sizes[1])
        return size > target.lds_bytes and (
            f"{buffers} x ({in_a} + {in_b}) {types} of A and B take {size} bytes of "
            f"LDS, but {target.name} has {target.lds_bytes}"
        )

    for copy in (x for x in (a, b) if x.can_be_in_lds and not x.may_skip_lds):

        @rules.target("lds-size", (copy.rows, copy.step, "signature", "target"), source)
        def _(rows: int, k: int, signature: Signature, target: Target, x: Copy = copy) -> Complaint:
            size = rows * k * DTYPE_BYTES[x.lds_dtype(signature)]
            return size > target.lds_bytes and f"{x.matrix} alone takes {size} bytes of LDS"

    rules.include(shuffle.shuffle_rules(kernel.shuffle, loop.lds_buffers, source))
