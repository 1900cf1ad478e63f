"""The epilogue reads further inputs, the *D tensors*. A bias is a D with a stride of 0, so that all
rows read the same values. Row-wise scales are two such Ds: B's, and then A's, which is
column-major. A bias comes after those two.
"""

from typing import Any

from cktune.solver.kernels.common import VECTOR_LENGTHS
from cktune.solver.kernels.matrix.kernel import Kernel
from cktune.solver.kernels.matrix.shuffle import NARROW, TYPE, WIDE, Shuffle
from cktune.solver.kernels.matrix.waves import MatrixTile
from cktune.solver.model.aliases import Alias, with_aliases
from cktune.solver.model.family import Family
from cktune.solver.model.parameter import Lengths, Parameter, Values, show
from cktune.solver.model.rules import Complaint, RuleBook, Rules, derived, rule_set
from cktune.solver.model.signature import Signature
from cktune.solver.ops.gemm import shared
from cktune.solver.ops.gemm.signature import GemmSignature

_TRANSFER = "threadwise_tensor_slice_transfer_v7r3.hpp"
VECTORS = Parameter(
    "CDEShuffleBlockTransferScalarPerVectors",
    "Elements in a store, and then a number for each D tensor. For a D, 1 means one value for the "
    "whole store, and any other number means a vector as long as the store.",
    tuple(each for v in VECTOR_LENGTHS for each in ((v,), (v, v), (v, v, 1), (v, v, 1, v))),
    cuda="output alignment",
    is_ragged=True,
)
XDL_OPTIONAL = (
    *("BlkGemmPipeSched", "BlkGemmPipelineVer"),
    *("ComputeTypeA", "ComputeTypeB", "LDSTypeA", "LDSTypeB"),
)
ROWWISE = GemmSignature(dtype="fp8", out_dtype="bf16", scale="rowwise")


def fixed(*inputs: str) -> tuple[str, ...]:
    """The fixed arguments of the XDL V3 ops. `inputs` are the types before the Ds'."""
    types = ("DsDataType", "CDataType", "GemmAccDataType", TYPE)
    return ("ALayout", "BLayout", "DsLayout", "CLayout", *inputs, *types, *shared.OPERATIONS)


def shuffle(tile: MatrixTile, stem: str = "CShuffleBlockTransfer") -> Shuffle:
    return Shuffle(tile, stem, types=(WIDE, NARROW))


@rule_set
def epilogue_rules(rules: RuleBook, source: str) -> None:
    rules.include(shared.gemm_rules(source))

    @rules.template("epilogue-types", ["signature"], "element_wise_operation.hpp")
    def _(signature: GemmSignature) -> Complaint:
        """Row-wise scales are for fp8, bf8 or int8, and may be followed by a bias. Block scales
        are for fp8, and have no bias. With scales the output is fp16 or bf16. Without scales, an
        int8 A has no bias."""
        return signature.epilogue_fault or False


@rule_set
def _v3_rules(rules: RuleBook) -> None:
    @rules.template("scaled-sums", [TYPE, "signature"], "element_wise_operation.hpp")
    def _(kind: str, signature: GemmSignature) -> Complaint:
        """Row-wise scales multiply the sums in the accumulator's type."""
        return (signature.scale == "rowwise" and kind != WIDE) and (
            f"with row-wise scales, {TYPE} must be the accumulator's type"
        )

    rules.template("d-vectors", [VECTORS.name, "signature"], _TRANSFER)(_fault)

    @rules.advice("d-usual-vectors", [VECTORS.name, "signature"])
    def _(vectors: Lengths, signature: GemmSignature) -> Complaint:
        """Each D's number is 1 or the store's length, and there are no further numbers."""
        return vectors != usual_vectors(vectors[0], signature) and "a duplicate"


def _fault(vectors: Lengths, signature: GemmSignature) -> Complaint:
    """The sequence has a number for the output and one for each D. Unless stores are of single
    elements, a D's number is 1 exactly where the D is the same along a row. CK does not check
    this, and computes garbage."""
    name = f"{VECTORS.name}={show(vectors)}"
    if len(vectors) <= len(signature.ds):
        return f"{name} needs {len(signature.ds) + 1} numbers"
    for number, d in zip(vectors[1:], signature.ds, strict=False):
        if vectors[0] > 1 and (number == 1) != (d.major == "c"):
            return f"{name} has {number} for {d.role}, not {1 if number > 1 else vectors[0]}"
    return False


def usual_vectors(store: int, signature: GemmSignature) -> Lengths:
    return store, *(1 if d.major == "c" else store for d in signature.ds)


def _refit(values: Values, signature: Signature) -> Values:
    assert isinstance(signature, GemmSignature)
    vectors = values[VECTORS.name]
    is_wrong = _fault(vectors, signature)
    return {VECTORS.name: usual_vectors(vectors[0], signature)} if is_wrong else {}


def v3_family(kernel: Kernel, rules: Rules, **facts: Any) -> Family:
    """A V3 op with D tensors, which has `VECTORS` in the place of the store's length."""
    own, *others = facts.pop("introduction")
    facts = {"least_padding": shared.v3_least_padding, "multiples": shared.v3_multiples} | facts
    facts.setdefault("compute_default", "CDataType")
    family = kernel.family(
        RuleBook(epilogue_rules(kernel.header), shared.v3_rules(kernel), rules),
        op="gemm",
        introduction=(own, __doc__, *others),
        refit=_refit,
        **facts,
    )
    first = Alias(VECTORS, derived(VECTORS.name)(lambda vectors: vectors[0]), _v3_rules())
    return with_aliases(family, {kernel.shuffle.store: first})
