"""Split-K in CK's V3 GEMMs."""

from collections.abc import Iterator
from math import lcm

from cktune.solver.kernels import common
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.split_k import add_atomics_rules, shorten
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Kind
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import shared
from cktune.solver.ops.gemm.problem import Gemm


def _excused(signature: Signature) -> str:
    """A tile's rows beyond such a matrix are out of the buffer's range, and C is always padded."""
    return "".join(letter for operand, letter in enumerate("MN") if signature.runs_along_k(operand))


def least_padding(values: Values, problem: Problem) -> str:
    step = {"KPerBlock": values["KPerBlock"] * values["KBatch"]}
    needed = shared.least_padding({**values, **step}, problem)
    return "".join(letter for letter in needed if letter not in _excused(problem.signature))


def multiples(instance: Instance) -> Iterator[tuple[str, int]]:
    for name, length in common.unpadded_multiples(instance, _excused(instance.signature)):
        yield name, length * (instance.params["KBatch"] if name == "K" else 1)


def add(kernel: Kernel, source: str) -> None:
    shorten(kernel)
    rules = kernel.rules
    for letter in "MN":
        transposed = rules.where(["signature"], lambda s, x=letter: x not in _excused(s))
        common.add_whole_tiles(transposed, letter, source)

    takes = ["KBatch", "KPerBlock", *kernel.tile.k1, "signature", "problem"]

    @rules.add(Kind.PROBLEM, "whole-tiles-k", takes, source)
    def _(split: int, step: int, a: int, b: int, signature: Signature, problem: Gemm) -> Complaint:
        """Without padding, K is a multiple of KBatch x KPerBlock. With it, shares are rounded up to
        whole K1s, and must leave some of K for the last."""
        if "K" not in signature.padding:
            return problem.K % (split * step) != 0 and (
                f"K is not padded, and K={problem.K} is no multiple of KBatch={split} x "
                f"KPerBlock={step}"
            )
        each = common.rounded_up(-(-problem.K // split), lcm(a, b))
        return each * (split - 1) >= problem.K and (
            f"{split - 1} shares of {each} leave nothing of K={problem.K} for the last"
        )

    split = rules.where(["KBatch"], lambda count: count > 1)

    add_atomics_rules(split, kernel.shuffle.store, source)

    @split.add(Kind.PROBLEM, "packed-output", ["problem"], source)
    def _(problem: Gemm) -> Complaint:
        """With split-K, C has no gaps between its rows. CK clears the first M x N elements,
        whatever the stride, and so adds to what was there."""
        return problem.strides[2] != problem.N and (
            f"with KBatch above 1, stride_c={problem.strides[2]} must equal N={problem.N}"
        )
