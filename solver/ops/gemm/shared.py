"""What CK's GEMMs share: C[M, N] = A[M, K] x B[K, N], with C row-major."""

from collections.abc import Callable, Iterator
from math import lcm

from cktune.solver.hardware.targets import Target
from cktune.solver.kernels import common, split_k
from cktune.solver.kernels.common import TWO_GIB, rounded_up
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.model.family import Instance
from cktune.solver.model.parameter import Values
from cktune.solver.model.problem import Problem
from cktune.solver.model.rules import Complaint, Operand, RuleBook, rule_set
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.problem import Gemm
from cktune.solver.ops.gemm.signature import GemmSignature

STOCK = "library/src/tensor_operation_instance/gpu/"
SHORT_FORM = GemmSignature()
OPERATIONS = ("AElementwiseOperation", "BElementwiseOperation", "CElementwiseOperation", "GemmSpec")
CDE_OPERATIONS = (*OPERATIONS[:2], "CDEElementwiseOperation", "GemmSpec")
BIAS_FOLDERS = ("gemm_add", "gemm_add_relu", "gemm_add_fastgelu")  # of CK's library
V3_OPTIONAL = ("ComputeTypeA", "ComputeTypeB", "PermuteA", "PermuteB")


def fixed(accumulator: str) -> tuple[str, ...]:
    """The fixed arguments of the ops with a CShuffle stage."""
    types = ("ADataType", "BDataType", "CDataType", accumulator, "CShuffleDataType")
    return ("ALayout", "BLayout", "CLayout", *types, *OPERATIONS)


def meant_for(*kinds: str) -> Callable[[Problem], bool]:
    return lambda problem: isinstance(problem, Gemm) and problem.kind in kinds


def least_padding(values: Values, problem: Problem) -> str:
    lengths = zip("MNK", problem.gemm, strict=True)
    return "".join(letter for letter, length in lengths if length % values[f"{letter}PerBlock"])


@rule_set
def plain_rules(rules: RuleBook, source: str, rows: str = "MPerBlock") -> None:
    """For an op with no D tensors."""
    rules.include(gemm_rules(source, rows), common.no_epilogue(source))
    rules.include(one_gemm(source), inputs_rule(source, ("none",)))


@rule_set
def inputs_rule(
    rules: RuleBook, source: str, scales: tuple[str, ...], preshuffle: bool = False
) -> None:
    @rules.template("inputs", ["signature"], source)
    def _(signature: GemmSignature) -> Complaint:
        """The device op is one for this kind of scales, and for a B that is preshuffled or not."""
        if signature.scale not in scales:
            return f"this op takes scale={' or '.join(scales)}, not scale={signature.scale}"
        return signature.preshuffle != preshuffle and (
            f"this op {'needs a' if preshuffle else 'takes no'} preshuffled B"
        )


@rule_set
def one_gemm(rules: RuleBook, source: str) -> None:
    @rules.problem("one-gemm", ["problem"], source)
    def _(problem: Gemm) -> Complaint:
        """The problem is not batched."""
        return problem.batch > 1 and (
            f"the problem is a batch of {problem.batch}, and this op computes one GEMM"
        )


@rule_set
def gemm_rules(rules: RuleBook, source: str, rows: str = "MPerBlock") -> None:
    @rules.template("layout", ["signature"], source)
    def _(signature: Signature) -> Complaint:
        """C is row-major. A column-major C is the row-major product of the transposes, with A and
        B exchanged."""
        return not signature.layout.endswith("r") and "C is column-major; exchange A and B"

    rules.include(common.same_signature())

    def fits(tile_m: int, problem: Gemm) -> Complaint:
        """Byte offsets are 32 bits, and the top bit marks a store to drop. So each matrix, and C
        with its padded rows, is at most 2 GiB. CK does not always check this."""
        a, b, _ = (size // problem.batch for size in problem.tensor_bytes)
        c = rounded_up(problem.M, tile_m) * problem.strides[2] * DTYPE_BYTES[problem.out_dtype]
        size, name = max((a, "A"), (b, "B"), (c, "the padded C"))
        return size > TWO_GIB and f"{name} is {size:,} bytes, more than 2 GiB"

    rules.include(common.offsets_fit(fits, source, rows))


def _unpadded(signature: Signature) -> str:
    """Which of M and N a V3 GEMM need not pad. Where A or B runs along K, a tile's rows beyond
    that matrix are out of the buffer's range. C is always padded."""
    return "".join(letter for operand, letter in enumerate("MN") if signature.runs_along_k(operand))


def v3_least_padding(values: Values, problem: Problem) -> str:
    step = values["KPerBlock"] * values.get("KBatch", 1)
    needed = least_padding({**values, "KPerBlock": step}, problem)
    return "".join(letter for letter in needed if letter not in _unpadded(problem.signature))


def v3_multiples(instance: Instance) -> Iterator[tuple[str, int]]:
    for name, length in common.unpadded_multiples(instance, _unpadded(instance.signature)):
        yield name, length * (instance.split if name == "K" else 1)


@rule_set
def v3_rules(rules: RuleBook, kernel: Kernel) -> None:
    """For the V3 GEMMs, of which most can split K."""
    source, can_split = kernel.gridwise, kernel.grid is split_k.GRID
    rules.include(_split_rules(kernel) if can_split else ())
    for letter in "MN":
        transposed = rules.where(["signature"], lambda s, x=letter: x not in _unpadded(s))
        transposed.include(common.whole_tiles(letter, source))
    shares: Operand = "KBatch" if can_split else common.ONE
    takes = [shares, "KPerBlock", *kernel.tile.k1, "signature", "problem"]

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


@rule_set
def _split_rules(rules: RuleBook, kernel: Kernel) -> None:
    source, split = kernel.gridwise, rules.where([split_k.is_split])
    split.include(split_k.atomics_rules(kernel.shuffle.store, source))

    @split.problem("packed-output", ["problem"], source)
    def _(problem: Gemm) -> Complaint:
        """With split-K, C has no gaps between its rows. CK clears the first M x N elements,
        whatever the stride, and so adds to what was there."""
        return problem.strides[2] != problem.N and (
            f"with KBatch above 1, stride_c={problem.strides[2]} must equal N={problem.N}"
        )


@rule_set
def atomic_length(rules: RuleBook, kernel: Kernel) -> None:
    """For the XDL V3 GEMMs that have a split-K kernel."""
    store = kernel.shuffle.store

    @rules.template("atomic-length", [store, "signature", "target"], kernel.gridwise)
    def _(vector: int, signature: Signature, target: Target) -> Complaint:
        """CK compiles the split-K kernel whatever KBatch is, and its atomic adds end at 16 bytes.
        gfx11 has no such kernel."""
        size = vector * signature.output_size
        return (size > 16 and target.matrix != "gfx11") and (
            f"{store}={vector} is {size} bytes, more than 16"
        )
