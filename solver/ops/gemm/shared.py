"""What CK's plain GEMMs share: C[M, N] = A[M, K] x B[K, N], with C row-major."""

from collections.abc import Iterator
from math import lcm

from cktune.solver.kernels import common, split_k
from cktune.solver.kernels.common import TWO_GIB, rounded_up
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, RuleBook, rule_set
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.problem import Gemm, usual_output
from cktune.solver.ops.gemm.signature import GemmSignature

STOCK = "library/src/tensor_operation_instance/gpu/"
SHORT_FORM = GemmSignature()
OPERATIONS = ("AElementwiseOperation", "BElementwiseOperation", "CElementwiseOperation", "GemmSpec")
V3_OPTIONAL = ("ComputeTypeA", "ComputeTypeB", "PermuteA", "PermuteB")


def fixed(accumulator: str) -> tuple[str, ...]:
    """The fixed arguments of the ops with a CShuffle stage."""
    types = ("ADataType", "BDataType", "CDataType", accumulator, "CShuffleDataType")
    return ("ALayout", "BLayout", "CLayout", *types, *OPERATIONS)


def least_padding(values: Values, problem: Problem) -> str:
    lengths = zip("MNK", problem.gemm, strict=True)
    return "".join(letter for letter, length in lengths if length % values[f"{letter}PerBlock"])


@rule_set
def gemm_rules(rules: RuleBook, source: str, rows: str = "MPerBlock") -> None:
    @rules.template("layout", ["signature"], source)
    def _(signature: Signature) -> Complaint:
        """C is row-major. A column-major C is the row-major product of the transposes, with A and
        B exchanged."""
        return not signature.layout.endswith("r") and "C is column-major; exchange A and B"

    rules.include(common.no_epilogue(source), common.same_signature())

    @rules.problem("one-plain-gemm", ["problem"], source)
    def _(problem: Gemm) -> Complaint:
        """The problem is not batched. The output has the inputs' type, or fp16 where the inputs are
        fp8."""
        if problem.batch > 1:
            return f"the problem is a batch of {problem.batch}, and this op computes one GEMM"
        if problem.scale != "none" or problem.preshuffle:
            return "this op has no scales and no preshuffled B"
        usual = usual_output(problem.dtype)
        return problem.out_dtype != usual and (
            f"the output is {problem.out_dtype}, but for {problem.dtype} inputs it must be {usual}"
        )

    def fits(tile_m: int, problem: Gemm) -> Complaint:
        """Byte offsets are 32 bits, and the top bit marks a store to drop. So each matrix, and C
        with its padded rows, is at most 2 GiB. CK does not always check this."""
        a, b, _ = problem.tensor_bytes
        c = rounded_up(problem.M, tile_m) * problem.strides[2] * DTYPE_BYTES[problem.out_dtype]
        size, name = max((a, "A"), (b, "B"), (c, "the padded C"))
        return size > TWO_GIB and f"{name} is {size:,} bytes, more than 2 GiB"

    rules.include(common.offsets_fit(fits, source, rows))


def _unpadded(signature: Signature) -> str:
    """Which of M and N a V3 GEMM need not pad. Where A or B runs along K, a tile's rows beyond
    that matrix are out of the buffer's range. C is always padded."""
    return "".join(letter for operand, letter in enumerate("MN") if signature.runs_along_k(operand))


def split_least_padding(values: Values, problem: Problem) -> str:
    needed = least_padding({**values, "KPerBlock": values["KPerBlock"] * values["KBatch"]}, problem)
    return "".join(letter for letter in needed if letter not in _unpadded(problem.signature))


def split_multiples(instance: Instance) -> Iterator[tuple[str, int]]:
    for name, length in common.unpadded_multiples(instance, _unpadded(instance.signature)):
        yield name, length * (instance.split if name == "K" else 1)


@rule_set
def split_rules(rules: RuleBook, kernel: Kernel) -> None:
    """For the V3 GEMMs, which can split K."""
    source, split = kernel.gridwise, rules.where([split_k.is_split])
    for letter in "MN":
        transposed = rules.where(["signature"], lambda s, x=letter: x not in _unpadded(s))
        transposed.include(common.whole_tiles(letter, source))
    takes = ["KBatch", "KPerBlock", *kernel.tile.k1, "signature", "problem"]

    @rules.problem("whole-tiles-k", takes, source)
    def _(split: int, step: int, a: int, b: int, signature: Signature, problem: Gemm) -> Complaint:
        """Without padding, K is a multiple of KBatch x KPerBlock. With padding, shares are rounded
        up to whole K1s, and must leave some of K for the last share."""
        if "K" not in signature.padding:
            return problem.K % (split * step) != 0 and (
                f"K is not padded, and K={problem.K} is no multiple of KBatch={split} x "
                f"KPerBlock={step}"
            )
        each = rounded_up(-(-problem.K // split), lcm(a, b))
        return each * (split - 1) >= problem.K and (
            f"{split - 1} shares of {each} leave nothing of K={problem.K} for the last"
        )

    split.include(split_k.atomics_rules(kernel.shuffle.store, source))

    @split.problem("packed-output", ["problem"], source)
    def _(problem: Gemm) -> Complaint:
        """With split-K, C has no gaps between its rows. CK clears the first M x N elements,
        whatever the stride, and so adds to what was there."""
        return problem.strides[2] != problem.N and (
            f"with KBatch above 1, stride_c={problem.strides[2]} must equal N={problem.N}"
        )
