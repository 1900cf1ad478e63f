"""Split-K shares K out among KBatch blocks, which add their sums to the output atomically.
Splitting fills the GPU where M and N are small. KBatch goes to `MakeArgument`, so one C++ type
serves every value. Each block's sum is rounded to the output's type, and so is the sum after each
atomic add. In 16 bits, the error grows as the square root of KBatch, so `--max-error` limits what
is proposed.
"""

from cktune.solver.hardware.targets import Chip, Target
from cktune.solver.kernels.common import Grid
from cktune.solver.model.parameter import Parameter, Values
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Complaint, RuleBook, derived, rule_set
from cktune.solver.model.signature import Signature

K_BATCH = Parameter(
    "KBatch",
    "Blocks that share one tile's K. An argument at run time, not of the template.",
    (1, 2, 4, 8, 16, 32),
    cuda="split-K slices",
    is_runtime=True,
)
is_split = derived("KBatch")(lambda count: count > 1)


@derived("problem", "KBatch")
def share(problem: Problem, split: int) -> Mnk:
    """The GEMM of one share of K."""
    return problem.gemm._replace(k=-(-problem.gemm.k // split))


@derived("problem", "KBatch")
def atomic_bytes(problem: Problem, split: int) -> int:
    """The traffic of clearing C, and of reading and writing C for each share."""
    return 2 * split * problem.tensor_bytes[2] if split > 1 else 0


def ideal(rows: int, columns: int, problem: Problem, chip: Chip) -> int:
    """The split that just fills the GPU with tiles of `rows` x `columns`."""
    return max(min(chip.compute_units // _tiles(rows, columns, problem), problem.gemm.k // 256), 1)


def most(rows: int, columns: int, values: Values) -> int:
    """The largest split that the solver may choose for tiles of `rows` x `columns`."""
    problem, units = values["problem"], values["target"].chip.compute_units
    worthwhile = min(3 * units // _tiles(rows, columns, problem), problem.gemm.k // 256)
    splits = values.get("splits", K_BATCH.usual)
    return int(max((n for n in splits if n <= worthwhile), default=min(splits, default=1)))


def _tiles(rows: int, columns: int, problem: Problem) -> int:
    return problem.gemms * -(-problem.gemm.m // rows) * -(-problem.gemm.n // columns)


@rule_set
def advice(rules: RuleBook, rows: str, columns: str) -> None:
    split = rules.where([is_split])

    @split.advice("worth-splitting", ["KBatch", rows, columns, "problem", "target"])
    def _(count: int, m: int, n: int, problem: Problem, target: Target) -> Complaint:
        """K is split only until each compute unit has about two blocks, and into shares of 256 or
        more."""
        is_full = _tiles(m, n, problem) * count > 3 * target.chip.compute_units
        return (is_full or 256 * count > problem.gemm.k) and "no gain"


@rule_set
def atomics_rules(rules: RuleBook, store: str, source: str) -> None:
    """For a kernel that adds to its output. `store` names the length of one store."""

    @rules.target("atomics", ["signature", "target"], source)
    def _(signature: Signature, target: Target) -> Complaint:
        """Split-K needs atomic adds of the output's type. There are no such adds for 8-bit types,
        none on gfx11, and for bf16 none before gfx942."""
        lacking = {"gfx11", *(("gfx908", "gfx90a") if signature.output == "bf16" else ())}
        return (signature.output_size == 1 or target.matrix in lacking) and (
            f"split-K needs atomic adds of {signature.output}, which {target.name} lacks"
        )

    @rules.template("atomic-pairs", [store, "signature"], "generic_memory_space_atomic.hpp")
    def _(vector: int, signature: Signature) -> Complaint:
        """Atomic adds take 16-bit outputs in pairs at least. CK calls stores of single outputs
        supported, and then adds the outputs as integers, or launches nothing."""
        return (
            signature.output_size == 2 and vector == 1
        ) and f"with atomic adds, {store} cannot be 1"


GRID = Grid(
    gemm=share,
    parameters=(K_BATCH,),
    ideal=lambda values, *_: {"KBatch": most(values["MPerBlock"], values["NPerBlock"], values)},
    other_bytes=atomic_bytes,
    rules=advice("MPerBlock", "NPerBlock"),
    introduction=__doc__,
)
