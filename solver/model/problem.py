"""A problem: one convolution or GEMM, with its type, layout and epilogue."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from cktune.solver.errors import InputError, unknown
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES

# Each epilogue, with the CK element-wise operation that computes it.
EPILOGUES = {
    "none": "PassThrough",
    "bias": "Add",
    "bias_relu": "AddRelu",
    "residual_relu": "AddRelu",
}
LARGEST = 2**31 - 1  # CK holds every length in an int32


class Mnk(NamedTuple):
    """The three lengths of a GEMM, or of a tile of one."""

    m: int
    n: int
    k: int


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """What every op's problem has. Search, store and REST need no more than this."""

    dtype: str
    layout: str
    epilogue: str = "none"

    def __post_init__(self) -> None:
        if self.dtype not in DTYPE_BYTES:
            raise unknown("type", self.dtype, DTYPE_BYTES)
        if self.epilogue not in EPILOGUES:
            raise unknown("epilogue", self.epilogue, EPILOGUES)
        for field in fields(self):
            value = getattr(self, field.name)
            least = 0 if field.name.endswith("pads") else 1
            for number in value if isinstance(value, tuple) else (value,):
                if isinstance(number, int) and not least <= number <= LARGEST:
                    raise InputError(f"{field.name} must be from {least} to {LARGEST}: {number}")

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
        """The lengths of each."""

    @cached_property
    @abstractmethod
    def tensor_bytes(self) -> tuple[int, int, int]:
        """The sizes of the two inputs and the output."""

    @cached_property
    @abstractmethod
    def contiguous(self) -> tuple[int, int, int]:
        """For each of those, the length that lies together in memory. Vectors must divide it."""

    @cached_property
    def alignment(self) -> tuple[int, ...]:
        """For each of those, what the start of every such length is a multiple of."""
        return self.contiguous

    @abstractmethod
    def __str__(self) -> str:
        """The short form. Equal problems print alike, and the text reads back as this problem."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @property
    def flops(self) -> int:
        return 2 * self.gemms * prod(self.gemm)

    def gb_s(self, ms: float) -> float:
        """Counting both inputs and the output once, as ckProfiler does."""
        return sum(self.tensor_bytes) / ms / 1e6
