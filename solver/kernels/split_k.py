"""Split-K shares K out among KBatch blocks, which add their sums to the output atomically. That
fills the GPU where M and N are small. KBatch goes to `MakeArgument`, so every value shares one
type. Each block's sum is rounded to the output's type, and so is the sum after each atomic add.
In 16 bits, the error grows as the square root of KBatch, so `--max-error` limits what is proposed.
"""

from cktune.solver.hardware.targets import Chip, Target
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.model.parameter import Parameter, Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Complaint, Kind, Operand, RuleBook, derived
from cktune.solver.model.signature import Signature

K_BATCH = Parameter(
    "KBatch",
    "Blocks that share one tile's K. An argument at run time, not of the template.",
    (1, 2, 4, 8, 16, 32),
    cuda="split-K slices",
    is_runtime=True,
)


@derived("problem", "KBatch")
def share(problem: Problem, split: int) -> Mnk:
    """The GEMM of one block of the split."""
    return problem.gemm._replace(k=-(-problem.gemm.k // split))


def ideal(rows: int, columns: int, problem: Problem, chip: Chip) -> int:
    """The split that just fills the GPU with such tiles."""
    m, n, k = problem.gemm
    blocks = problem.gemms * -(-m // rows) * -(-n // columns)
    return max(min(chip.compute_units // blocks, k // 256), 1)


def _ideal_mode(values: Values, problem: Problem, chip: Chip) -> Values:
    return {"KBatch": ideal(values["MPerBlock"], values["NPerBlock"], problem, chip)}


def atomic_bytes(values: Values, problem: Problem) -> float:
    """Clearing C, and reading and writing it for each share."""
    return 2 * values["KBatch"] * problem.tensor_bytes[2] if values["KBatch"] > 1 else 0


def shorten(kernel: Kernel) -> None:
    """Before the loop is added, whose steps it shortens."""
    kernel.gemm, kernel.ideal_mode, kernel.other_bytes = share, _ideal_mode, atomic_bytes
    add_advice(kernel.rules, "MPerBlock", "NPerBlock")


def add_advice(rules: RuleBook, rows: str, columns: str) -> None:
    split = rules.where(["KBatch"], lambda count: count > 1)

    @split.add(Kind.ADVICE, "worth-splitting", ["KBatch", rows, columns, "problem", "target"])
    def _(count: int, m: int, n: int, problem: Problem, target: Target) -> Complaint:
        """K is split only until each compute unit has about two blocks, and into shares of 256 or
        more."""
        whole = problem.gemm
        blocks = problem.gemms * -(-whole.m // m) * -(-whole.n // n) * count
        return (blocks > 3 * target.chip.compute_units or 256 * count > whole.k) and "no gain"


def add_atomics_rules(rules: RuleBook, store: Operand, source: str) -> None:
    """`rules` apply where the kernel adds to its output."""

    @rules.add(Kind.TARGET, "atomics", ["signature", "target"], source)
    def _(signature: Signature, target: Target) -> Complaint:
        """Split-K needs atomic adds of the output's type. There are none for int8, none on gfx11,
        and for bf16 none before gfx942."""
        lacking = {"gfx11", *(("gfx908", "gfx90a") if signature.dtype == "bf16" else ())}
        return (signature.dtype == "int8" or target.matrix in lacking) and (
            f"split-K needs atomic adds of {signature.dtype}, which {target.name} lacks"
        )

    @rules.add(
        Kind.TEMPLATE, "atomic-pairs", [store, "signature"], "generic_memory_space_atomic.hpp"
    )
    def _(vector: int, signature: Signature) -> Complaint:
        """Atomic adds take 16-bit outputs in pairs at least. CK calls single ones
        supported, and then adds them as integers, or launches nothing."""
        return (signature.size == 2 and vector == 1) and f"with atomic adds, {store} cannot be 1"
