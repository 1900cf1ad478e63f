"""A signature: the template arguments that say which problems an instance is for."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from cktune.solver.errors import InputError, quoted
from cktune.solver.model.cpp_names import DEVICE, ELEMENTWISE, PADDINGS, TYPES, Arguments
from cktune.solver.model.tensor import DTYPE_BYTES

ALWAYS_STORED = ("dtype", "ndim", "layout", "elementwise", "specialization", "padding")


@dataclass(frozen=True, kw_only=True)
class Signature(ABC):
    """Each op has a subclass. An operand is the GEMM's A (0), B (1) or result (2).

    The store holds the fields of `ALWAYS_STORED` for every instance. It holds the others only where
    they differ from their defaults, so that a new field changes no stored digest.
    """

    # From other names that the op's templates have, to the names that `arguments` uses.
    synonyms: ClassVar[Mapping[str, str]] = {}
    # The attributes in which an instance's signature must equal its problem's.
    identity: ClassVar[tuple[str, ...]] = ("dtype", "ndim", "layout", "elementwise")

    dtype: str = "fp16"
    ndim: int = 0  # spatial dimensions
    layout: str  # of A, B and the result
    elementwise: str = "PassThrough"
    specialization: str = "Default"
    padding: str = "MNK"  # the GEMM dimensions that may end in a partial tile

    @property
    def size(self) -> int:
        """Of one element, in bytes."""
        return DTYPE_BYTES[self.dtype]

    @property
    def output(self) -> str:
        """The output's type."""
        return self.dtype

    @property
    def output_size(self) -> int:
        return DTYPE_BYTES[self.output]

    @property
    def definition(self) -> str:
        """If an argument is a type that CK lacks, the file in codegen that defines the type."""
        return ""

    @property
    def length_names(self) -> tuple[str, str, str]:
        """What the op calls the GEMM's M, N and K."""
        return "M", "N", "K"

    @property
    def problem_layout(self) -> str:
        """The layout as a problem names it."""
        return self.layout

    @property
    def stock_table(self) -> object:
        """CK's library has one table of instances for all signatures that are equal in this."""
        return self.dtype, self.layout

    def arguments(self) -> dict[str, str]:
        """Fully qualified C++, by CK's names for the template's arguments."""
        data, accumulator = TYPES[self.dtype]
        padding = next(name for name, axes in PADDINGS.items() if axes == self.padding)
        same_type = "ADataType BDataType AComputeDataType BComputeDataType"
        return {
            **dict.fromkeys([*same_type.split(), "ComputeTypeA", "ComputeTypeB"], data),
            **dict.fromkeys(["CDataType", "EDataType"], TYPES[self.output][0]),
            **dict.fromkeys(["AccDataType", "GemmAccDataType"], accumulator),
            **{f"{x}ElementwiseOperation": ELEMENTWISE + "PassThrough" for x in "ABC"},
            "GemmSpec": f"{DEVICE}GemmSpecialization::{padding}",
        }

    def read(self, given: Arguments) -> Self:
        """The inverse of `arguments`. This signature supplies what `given` leaves out."""
        if "ADataType" not in given.values:
            raise InputError("ADataType is a template parameter here; put a type in its place")
        own = given.values.get("CElementwiseOperation", "PassThrough")
        if own != "PassThrough" and "CElementwiseOperation" not in given.explained:
            given.explained.add("CElementwiseOperation")
            given.note = f"judged with the epilogue PassThrough in place of {quoted(own)}"
        dtype = given.dtype("ADataType", "")
        return replace(self, dtype=dtype, padding=given.choice("GemmSpec", PADDINGS, self.padding))

    def other_layouts(self) -> tuple[Self, ...]:
        """What else a table's row may be for, if its layouts and specialisation are left open."""
        return ()

    def is_image(self, operand: int) -> bool:
        """Whether a load must work out a pixel and a filter tap."""
        return False

    @abstractmethod
    def runs_along_k(self, operand: int) -> bool:
        """Whether K is the dimension of A or B that lies together in memory."""

    @abstractmethod
    def contiguous_name(self, operand: int) -> str:
        """What the op calls the length that lies together in memory."""
