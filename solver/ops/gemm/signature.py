"""The signature of a GEMM's instances."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

from cktune.solver.errors import quoted
from cktune.solver.model.cpp_names import ELEMENTWISE, LAYOUT, TYPES, Arguments, bare
from cktune.solver.model.element_types import FLOAT8
from cktune.solver.model.problem import EPILOGUES
from cktune.solver.model.signature import Signature

MAJORS = {"r": "RowMajor", "c": "ColumnMajor"}  # CK's names for a matrix's layout
SCALE_BLOCK = 128  # the length along N and K of the blocks that share a scale
_SCALED = {"PassThrough": ELEMENTWISE + "MultiplyMultiply", "Add": "cktune::MultiplyMultiplyAdd"}
_EPILOGUE_ARGUMENTS = ("CElementwiseOperation", "DsLayout", "DsDataType")


def usual_output(dtype: str) -> str:
    """A GEMM's, where nothing says otherwise."""
    return "fp16" if dtype in FLOAT8 else dtype


class DTensor(NamedTuple):
    """A further input of the epilogue. With a stride of 0, a row-major D has one value for each
    column, and a column-major D one for each row."""

    role: str
    dtype: str
    major: str


@dataclass(frozen=True, kw_only=True)
class GemmSignature(Signature):
    """The defaults are what the short form of a plain GEMM's instance line means. `elementwise` is
    what the epilogue does after any scales."""

    synonyms: ClassVar[Mapping[str, str]] = {
        "ELayout": "CLayout",
        "EDataType": "CDataType",
        "CDEElementwiseOperation": "CElementwiseOperation",
        "ComputeDataType": "ComputeTypeA",
    }
    identity = (*Signature.identity, "scale", "preshuffle")

    layout: str = "rcr"
    scale: str = "none"
    preshuffle: bool = False

    @property
    def usual_output(self) -> str:
        return usual_output(self.dtype)

    @property
    def is_scaled(self) -> bool:
        return self.scale != "none"

    @cached_property
    def ds(self) -> tuple[DTensor, ...]:
        """In the order that CK's library and AITER give them."""
        scales = DTensor("B's scales", "fp32", "r"), DTensor("A's scales", "fp32", "c")
        bias = () if self.elementwise == "PassThrough" else (DTensor("the bias", self.output, "r"),)
        return (*scales, *bias) if self.scale == "rowwise" else bias

    @property
    def scaling(self) -> Mapping[str, str]:
        return {"scale": self.scale}

    @property
    def scalings_per_k(self) -> float:
        return (self.scale == "block") / SCALE_BLOCK

    @property
    def definition(self) -> str:
        return "multiply_multiply_add.hpp" if len(self.ds) == 3 else ""

    @property
    def stock_table(self) -> object:
        return super().stock_table, self.scale, self.preshuffle

    def arguments(self) -> dict[str, str]:
        def major(letter: str) -> str:
            return f"{LAYOUT}gemm::{MAJORS[letter]}"

        scaled = _SCALED if self.scale == "rowwise" else {}
        return super().arguments() | {
            **{f"{x}Layout": major(letter) for x, letter in zip("ABC", self.layout, strict=True)},
            **dict.fromkeys(["PermuteA", "PermuteB"], "false"),
            **dict.fromkeys(["AScaleDataType", "BScaleDataType"], "float"),
            **{
                f"LDSType{x}": TYPES[dtype][0] for x, dtype in zip("AB", self.computes, strict=True)
            },
            "DsLayout": f"ck::Tuple<{', '.join(major(d.major) for d in self.ds)}>",
            "DsDataType": f"ck::Tuple<{', '.join(TYPES[d.dtype][0] for d in self.ds)}>",
            "CElementwiseOperation": scaled.get(self.elementwise, ELEMENTWISE + self.elementwise),
        }

    def read(self, given: Arguments) -> Self:
        for name, text in given.values.items():  # CK Tile has its own name for fp8
            given.values[name] = text.replace("fp8_t", "f8_t")
        majors = {name: letter for letter, name in MAJORS.items()}
        pairs = zip("ABC", self.layout, strict=True)
        layout = "".join(given.choice(f"{x}Layout", majors, letter) for x, letter in pairs)
        if has_ds := "DsLayout" in given.values:
            given.explained.update(_EPILOGUE_ARGUMENTS)
        signature = replace(super().read(given), layout=layout)
        return signature._with_epilogue(given) if has_ds else signature

    def _with_epilogue(self, given: Arguments) -> Self:
        """The tuning rules do not depend on what an epilogue computes. So an epilogue that cktune
        does not know gives way to the most alike one that has no more D tensors."""
        scales = ("block",) if self.scale == "block" else ("none", "rowwise")
        operations = dict.fromkeys(EPILOGUES.values())
        every = (replace(self, scale=s, elementwise=op) for s in scales for op in operations)
        own = {name: given.values[name] for name in _EPILOGUE_ARGUMENTS if name in given.values}

        def remoteness(signature: Self) -> tuple[bool, int]:
            ours = signature.arguments()
            differences = (own[name] != bare(ours[name]).replace(" ", "") for name in own)
            return len(signature.ds) > own["DsLayout"].count("Major"), sum(differences)

        nearest = min((x for x in every if not x.epilogue_fault), key=remoteness, default=self)
        if any(remoteness(nearest)):
            ours = bare(nearest.arguments()["CElementwiseOperation"])
            theirs = f"{own.get('CElementwiseOperation', '')} on {own.get('DsDataType', 'its Ds')}"
            given.note = f"judged with the epilogue {ours} in place of {quoted(theirs)}"
        return nearest

    @property
    def epilogue_fault(self) -> str:
        """Why no element-wise operation computes this epilogue in these types, or nothing."""
        if self.scale == "none":
            is_integer = self.ds and self.dtype == "int8"
            return "an int8 GEMM takes a bias only after scales" if is_integer else ""
        inputs = ("fp8",) if self.scale == "block" else (*FLOAT8, "int8")
        if other := next((dtype for dtype in self.inputs if dtype not in inputs), ""):
            return f"with scale={self.scale} the inputs are {' or '.join(inputs)}, not {other}"
        if self.output not in ("fp16", "bf16"):
            return f"with scales the output is fp16 or bf16, not {self.output}; give out=bf16"
        if self.scale == "block":
            return "with scale=block there is no bias" if self.ds else ""
        return "" if self.elementwise in _SCALED else "with scales, a bias takes no activation"

    def runs_along_k(self, operand: int) -> bool:
        return self.layout[operand] == "rc"[operand]

    def contiguous_name(self, operand: int) -> str:
        return ("KM", "NK", "NM")[operand][self.layout[operand] == "c"]
