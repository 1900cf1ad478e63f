"""A signature: the template arguments that say which problems an instance is for."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from cktune.solver.errors import InputError, quoted
from cktune.solver.model.cpp_names import DEVICE, ELEMENTWISE, PADDINGS, TYPES, Arguments
from cktune.solver.model.element_types import Pair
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
    identity: ClassVar[tuple[str, ...]] = (
        *("dtype", "inputs", "computes", "output", "ndim", "layout", "elementwise"),
    )

    dtype: str = "fp16"  # of A
    # These three are empty where they are the usual ones. `with_types` sets them.
    b_dtype: str = ""
    compute_dtype: str = ""
    out_dtype: str = ""
    ndim: int = 0  # spatial dimensions
    layout: str  # of A, B and the result
    elementwise: str = "PassThrough"
    specialization: str = "Default"
    padding: str = "MNK"  # the GEMM dimensions that may end in a partial tile

    @property
    def size(self) -> int:
        """Of one element of A, in bytes."""
        return DTYPE_BYTES[self.dtype]

    @cached_property
    def inputs(self) -> Pair:
        """The types of A and B in memory."""
        return Pair(self.dtype, self.b_dtype or self.dtype)

    @cached_property
    def computes(self) -> Pair:
        """The types that A and B are converted to before they are multiplied."""
        return Pair.read(self.compute_dtype) if self.compute_dtype else self.inputs.usual_compute

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """Of one element of A and of B in memory, in bytes."""
        return self.inputs.sizes

    @property
    def usual_output(self) -> str:
        return self.dtype

    @property
    def output(self) -> str:
        """The output's type."""
        return self.out_dtype or self.usual_output

    def with_types(self, a: str, b: str, output: str, compute: str = "") -> Self:
        """An empty `compute` is the usual one."""
        unusual = Pair(a, b).unusual_compute(compute)
        typed = replace(self, dtype=a, b_dtype=b * (b != a), compute_dtype=unusual)
        return replace(typed, out_dtype=output * (output != typed.usual_output))

    @property
    def is_scaled(self) -> bool:
        """Whether the inputs come with factors."""
        return False

    @property
    def output_size(self) -> int:
        return DTYPE_BYTES[self.output]

    @property
    def scaling(self) -> Mapping[str, Any]:
        """The fields of a problem, besides its `epilogue`, that the epilogue's arguments set."""
        return {}

    @property
    def scalings_per_k(self) -> float:
        """How often the loop scales each sum, for one element of K."""
        return 0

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
        return self.inputs, self.computes, self.layout

    def arguments(self) -> dict[str, str]:
        """Fully qualified C++, by CK's names for the template's arguments."""
        names = ("ADataType", "BDataType", "ComputeTypeA", "ComputeTypeB")
        types = zip(names, (*self.inputs, *self.computes), strict=True)
        padding = next(name for name, axes in PADDINGS.items() if axes == self.padding)
        return {
            **{name: TYPES[dtype][0] for name, dtype in types},
            **dict.fromkeys(["CDataType", "EDataType"], TYPES[self.output][0]),
            **dict.fromkeys(["AccDataType", "GemmAccDataType"], TYPES[self.dtype][1]),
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
        padding = given.choice("GemmSpec", PADDINGS, self.padding)
        return replace(self._read_types(given), padding=padding)

    def _read_types(self, given: Arguments) -> Self:
        a = given.dtype("ADataType", "")
        inputs = Pair(a, given.dtype("BDataType", a))
        output = given.dtype("CDataType", given.dtype("EDataType", replace(self, dtype=a).output))
        # An argument that is written but has no value yet is not omitted.
        default = {"ADataType": a, "CDataType": output}.get(given.compute_default)
        if "ComputeTypeA" not in given.values and (
            "ComputeTypeA" in given.own_names or not default
        ):
            return self.with_types(*inputs, output)
        first = given.dtype("ComputeTypeA", default or a)
        compute = Pair(first, given.dtype("ComputeTypeB", first))
        return self.with_types(*inputs, output, str(compute))

    def other_layouts(self) -> tuple[Self, ...]:
        """What else a table's row may be for, if its layouts and specialisation are left open."""
        return ()

    @property
    def has_windows(self) -> bool:
        """Whether a row of the GEMM is a window of an image, and no plain row of a matrix."""
        return False

    def is_image(self, operand: int) -> bool:
        """Whether a load must work out a pixel and a filter tap."""
        return False

    @abstractmethod
    def runs_along_k(self, operand: int) -> bool:
        """Whether K is the dimension of A or B that lies together in memory."""

    @abstractmethod
    def contiguous_name(self, operand: int) -> str:
        """What the op calls the length that lies together in memory."""
