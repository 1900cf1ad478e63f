"""The combinations of types that a device op takes, beyond one type for everything."""

from dataclasses import dataclass

from cktune.solver.hardware.targets import Target
from cktune.solver.model.element_types import FLOAT8
from cktune.solver.model.rules import Complaint, RuleBook, rule_set
from cktune.solver.model.signature import Signature

WIDE_FLOATS = ("fp16", "bf16", "fp32")
_UNARY = "unary_element_wise_operation.hpp"
# The compute types that an input of each type can have, besides its own.
_CONVERSIONS = {
    "fp16": (*FLOAT8, "fp32"),
    "bf16": ("fp32",),
    "fp8": ("fp16",),
    "bf8": ("fp16",),
    "int8": ("fp16", "bf16"),
}


@dataclass(frozen=True)
class TypeSupport:
    b_differs: bool = False  # whether B may have another type than A
    converts: bool = False  # whether a compute type may differ from its input's type
    has_pairs: bool = False  # whether the instruction may multiply fp8 by bf8
    outputs: tuple[str, ...] = ()  # besides the usual output, which must be listed if it is FLOAT8


ONE_TYPE = TypeSupport()
ANY_WIDE_OUTPUT = TypeSupport(outputs=WIDE_FLOATS)


@rule_set
def type_rules(rules: RuleBook, support: TypeSupport, source: str) -> None:
    def same_inputs(signature: Signature) -> Complaint:
        """A and B have the same type."""
        a, b = signature.inputs
        return a != b and f"A is {a} and B is {b}, but this op takes one type for both"

    def unconverted(signature: Signature) -> Complaint:
        """The op multiplies A and B in their own type. In most GEMMs, an omitted compute type is
        the output's type."""
        return bool(signature.compute_dtype) and (
            f"the compute type is {signature.computes}, but this op multiplies "
            f"{signature.inputs} inputs in their own type"
        )

    def output(signature: Signature) -> Complaint:
        own = signature.output
        return (own not in support.outputs and bool(signature.out_dtype or own in FLOAT8)) and (
            f"this op gives no {own} output from {signature.inputs} inputs"
        )

    others = f"; or the output is one of {', '.join(support.outputs)}" if support.outputs else ""
    output.__doc__ = f"The output has the short form's default type and is no 8-bit float{others}."
    if not support.b_differs:
        rules.gap("same-inputs", ["signature"], source)(same_inputs)
    if support.converts:
        rules.include(_conversion_rules(support.has_pairs, source))
    else:
        rules.gap("compute-type", ["signature"], source)(unconverted)
    rules.gap("output-type", ["signature"], source)(output)
    rules.include(_output_rules(support.outputs) if support.outputs else ())


@rule_set
def _conversion_rules(rules: RuleBook, has_pairs: bool, source: str) -> None:
    @rules.gap("compute-type", ["signature"], _UNARY)
    def _(signature: Signature) -> Complaint:
        """An input is multiplied in its own type, or is converted first: fp16 to fp8, bf8 or fp32;
        bf16 to fp32; fp8 and bf8 to fp16; and an int8 B to fp16 or bf16. In most GEMMs, an omitted
        compute type is the output's type."""
        for matrix, own, compute in zip("AB", signature.inputs, signature.computes, strict=True):
            known = () if (matrix, own) == ("A", "int8") else _CONVERSIONS.get(own, ())
            if compute != own and compute not in known:
                return f"{matrix} is {own}, which cktune cannot multiply as {compute}"
        return False

    def same(signature: Signature) -> Complaint:
        a, b = signature.computes
        return (a != b and not (has_pairs and {a, b} == {*FLOAT8})) and (
            f"this op has no instruction that multiplies {a} by {b}"
        )

    same.__doc__ = f"A and B have the same compute type{', or fp8 and bf8' * has_pairs}."
    rules.template("compute-pair", ["signature"], source)(same)

    @rules.target("float8-format", ["signature", "target"], "amd_ck_fp8.hpp")
    def _(signature: Signature, target: Target) -> Complaint:
        """With an fp8 or bf8 tensor, the GPU is neither gfx908 nor gfx11. CK's build chooses no
        format of those types there."""
        used = next((x for x in (*signature.inputs, signature.output) if x in FLOAT8), "")
        return (bool(used) and target.matrix in ("gfx908", "gfx11")) and (
            f"CK has no format of {used} for {target.name}"
        )


@rule_set
def _output_rules(rules: RuleBook, outputs: tuple[str, ...]) -> None:
    @rules.template("conversion", ["signature"], _UNARY)
    def _(signature: Signature) -> Complaint:
        """Without scales, an int8 A gives an int8 output."""
        is_mixed = signature.dtype == "int8" != signature.output
        return (is_mixed and not signature.is_scaled) and (
            f"without scales, {signature.dtype} inputs give no {signature.output} output"
        )

    def plain(signature: Signature) -> Complaint:
        """An fp8 or bf8 output takes no bias and no residual, which CK cannot add to one."""
        return (signature.output in FLOAT8 and signature.elementwise != "PassThrough") and (
            f"CK has no {signature.elementwise} for an output of {signature.output}"
        )

    if "fp8" in outputs:
        rules.template("float8-output", ["signature"], "binary_element_wise_operation.hpp")(plain)
