"""What CK's plain GEMMs share: C[M, N] = A[M, K] x B[K, N], with C row-major."""

from cktune.solver.kernels import common
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Kind, RuleBook
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.problem import Gemm, usual_output
from cktune.solver.ops.gemm.signature import GemmSignature

STOCK = "library/src/tensor_operation_instance/gpu/"
SHORT_FORM = GemmSignature()
OPERATIONS = ("AElementwiseOperation", "BElementwiseOperation", "CElementwiseOperation", "GemmSpec")
V3_OPTIONAL = ("ComputeTypeA", "ComputeTypeB", "PermuteA", "PermuteB")


def fixed(accumulator: str) -> tuple[str, ...]:
    """The fixed arguments of those with a CShuffle stage."""
    types = ("ADataType", "BDataType", "CDataType", accumulator, "CShuffleDataType")
    return ("ALayout", "BLayout", "CLayout", *types, *OPERATIONS)


def least_padding(values: Values, problem: Problem) -> str:
    lengths = zip("MNK", problem.gemm, strict=True)
    return "".join(letter for letter, length in lengths if length % values[f"{letter}PerBlock"])


def add_rules(rules: RuleBook, source: str, rows: str = "MPerBlock") -> None:
    @rules.add(Kind.TEMPLATE, "layout", ["signature"], source)
    def _(signature: Signature) -> Complaint:
        """C is row-major. A column-major C is the row-major product of the transposes, with A and
        B exchanged."""
        return not signature.layout.endswith("r") and "C is column-major; exchange A and B"

    @rules.add(Kind.TEMPLATE, "no-epilogue", ["signature"], source)
    def _(signature: Signature) -> Complaint:
        """The op has no place for a bias or a residual."""
        return signature.elementwise != "PassThrough" and "this GEMM has no bias and no residual"

    common.add_signature_rule(rules)

    @rules.add(Kind.PROBLEM, "one-plain-gemm", ["problem"], source)
    def _(problem: Gemm) -> Complaint:
        """The problem is not batched. Its output has the inputs' type, or for fp8 fp16."""
        if problem.batch > 1:
            return f"the problem is a batch of {problem.batch}, and this op computes one GEMM"
        usual = usual_output(problem.dtype)
        return problem.out_dtype != usual and (
            f"the output is {problem.out_dtype}, but for {problem.dtype} inputs it must be {usual}"
        )

    def fits(tile_m: int, problem: Gemm) -> Complaint:
        """Byte offsets are 32 bits, and the top bit marks a store to drop. So each matrix, and C
        with its padded rows, is at most 2 GiB. CK does not always check this."""
        a, b, _ = problem.tensor_bytes
        c = (
            common.rounded_up(problem.M, tile_m)
            * problem.strides[2]
            * DTYPE_BYTES[problem.out_dtype]
        )
        size, name = max((a, "A"), (b, "B"), (c, "the padded C"))
        return size > common.TWO_GIB and f"{name} is {size:,} bytes, more than 2 GiB"

    rules.add(Kind.PROBLEM, "offsets-fit-32-bits", (rows, "problem"), source)(fits)
    rules.add(Kind.PROBLEM, "offsets-fit-32-bits", ["problem"], source)(lambda p: fits(1, p))
