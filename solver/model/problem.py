"""A problem: one call of an op, with its lengths, types, layout and epilogue."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from math import gcd, log
from typing import Any, ClassVar, NamedTuple

from cktune.solver.errors import InputError, unknown
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES, Tensor

# Each epilogue, with the CK element-wise operation that computes it.
EPILOGUES = {
    "none": "PassThrough",
    "bias": "Add",
    "bias_relu": "AddRelu",
    "residual_relu": "AddRelu",
    "bias_gelu": "AddFastGelu",
}
LARGEST = 2**31 - 1  # CK holds every length in an int32


class Mnk(NamedTuple):
    """The three lengths of a GEMM, or of a tile of one."""

    m: int
    n: int
    k: int


@dataclass(frozen=True)
class Enumerator:
    """A value of a C++ enum: by name for a header, and by number for a harness."""

    cpp: str
    number: int

    @classmethod
    def of(cls, enum: str, name: str, names: Iterable[str]) -> "Enumerator":
        return cls(f"{enum}::{name}", list(names).index(name))


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """What every op's problem has. Search, store and REST need no more than this."""

    # The fields of the struct in the op's launch.hpp that holds the tensors, in their order.
    pointers: ClassVar[tuple[str, ...]] = (
        *("a", "b", "d", "e", "workspace", "workspace_bytes", "a_scale", "b_scale"),
    )
    epilogues: ClassVar[tuple[str, ...]] = tuple(EPILOGUES)

    dtype: str
    layout: str
    epilogue: str = "none"

    def __post_init__(self) -> None:
        if self.dtype not in DTYPE_BYTES:
            raise unknown("type", self.dtype, DTYPE_BYTES)
        if self.epilogue not in self.epilogues:
            raise unknown(f"{self.op} epilogue", self.epilogue, self.epilogues)
        for field in fields(self):
            value = getattr(self, field.name)
            least = 0 if field.name.endswith("pads") else 1
            for number in value if isinstance(value, tuple) else (value,):
                if type(number) is int and not least <= number <= LARGEST:
                    raise InputError(f"{field.name} must be from {least} to {LARGEST}: {number}")

    def _normalize(self, **values: str) -> None:
        """For `__post_init__`, where a field has several spellings."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @property
    @abstractmethod
    def op(self) -> str: ...

    @cached_property
    @abstractmethod
    def signature(self) -> Signature:
        """The signature of the instances for this problem, with every dimension padded."""

    @property
    @abstractmethod
    def gemms(self) -> int:
        """How many independent GEMMs it is made of: the groups, or the batch."""

    @cached_property
    @abstractmethod
    def gemm(self) -> Mnk:
        """The lengths of one such GEMM. In a chain of GEMMs, those of the last."""

    @cached_property
    def kernel_kind(self) -> str:
        """The problems of one kind run on like kernels, and share the estimate's constants."""
        return self.op

    @property
    def inner_k(self) -> int:
        """Where the kernel first computes that GEMM's A: the terms in each element of A."""
        return 0

    @cached_property
    @abstractmethod
    def tensors(self) -> tuple[Tensor, ...]:
        """A, B, any further inputs, and last the output."""

    @property
    def operands(self) -> tuple[Tensor, ...]:
        """A, B and the output; then any other matrices that a kernel loads in vectors."""
        return self.tensors[0], self.tensors[1], self.tensors[-1]

    @cached_property
    def tensor_bytes(self) -> tuple[int, ...]:
        """The size of each operand."""
        return tuple(tensor.bytes for tensor in self.operands)

    @cached_property
    def contiguous(self) -> tuple[int, ...]:
        """For each operand, the length that lies together in memory. Vectors must divide it."""
        return tuple(tensor.lengths[tensor.order[-1]] for tensor in self.operands)

    @cached_property
    def log_lengths(self) -> tuple[float, ...]:
        """Of the GEMM's M, N and K and of the number of GEMMs, for the distance between shapes."""
        return tuple(map(log, (*self.gemm, self.gemms)))

    @cached_property
    def alignment(self) -> tuple[int, ...]:
        """For each operand, what the start of every contiguous length is a multiple of."""
        pairs = zip(self.contiguous, self.operands, strict=True)
        return tuple(gcd(length, tensor.gap) for length, tensor in pairs)

    @property
    def keeps_integers(self) -> bool:
        """Whether whole numbers as inputs give whole numbers, so that a result can be exact."""
        return self.epilogue != "bias_gelu"

    @property
    def workspace_bytes(self) -> int:
        """The largest workspace that any instance needs."""
        return 0

    @property
    @abstractmethod
    def launch_fields(self) -> tuple[int | Enumerator | tuple[int, ...], ...]:
        """The problem as the fields of its struct in the op's launch.hpp."""

    @property
    def kind_fields(self) -> tuple[Enumerator, Enumerator, Enumerator]:
        """The type, the layout and the epilogue. A harness takes the layout from its instance."""
        return (
            Enumerator.of("Type", self.dtype, DTYPE_BYTES),
            Enumerator(f"Layout::{self.layout}", 0),
            Enumerator.of("Epilogue", self.epilogue, EPILOGUES),
        )

    def type_fields(self, *unusual: str) -> tuple[Enumerator, ...]:
        """Types that may be empty for the usual one, and then the compute types of A and B."""
        computes = self.signature.computes if self.signature.compute_dtype else ("", "")
        names = (*DTYPE_BYTES, "usual")
        return tuple(Enumerator.of("Type", x or "usual", names) for x in (*unusual, *computes))

    @property
    def is_resizable(self) -> bool:
        """Whether an instance that is right here stays right when only the GEMM's M changes."""
        return False

    @property
    def least_sibling(self) -> "Problem | None":
        """The problem with an M of 1, if an instance's padding and legality depend on this
        problem's M only by whether the tile divides M."""
        return None

    @abstractmethod
    def __str__(self) -> str:
        """The short form. Equal problems print alike, and the text reads back as this problem."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @property
    def flops(self) -> int:
        m, n, k = self.gemm
        return 2 * self.gemms * m * k * (n + self.inner_k)

    def gb_s(self, ms: float) -> float:
        """Counting each operand once, as ckProfiler does."""
        return sum(self.tensor_bytes) / ms / 1e6
