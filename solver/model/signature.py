"""A signature: the template arguments that say which problems an instance is for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from cktune.solver.model.tensor import DTYPE_BYTES

PADDINGS = ("", "M", "N", "K", "MN", "MK", "NK", "MNK")


@dataclass(frozen=True, kw_only=True)
class Signature(ABC):
    """Each op has a subclass. An operand is the GEMM's A (0), B (1) or result (2)."""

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
    def length_names(self) -> tuple[str, str, str]:
        """What the op calls the GEMM's M, N and K."""
        return "M", "N", "K"

    def is_image(self, operand: int) -> bool:
        """Whether a load must work out a pixel and a filter tap."""
        return False

    @abstractmethod
    def runs_along_k(self, operand: int) -> bool:
        """Whether K is the dimension of A or B that lies together in memory."""

    @abstractmethod
    def contiguous_name(self, operand: int) -> str:
        """What the op calls the length that lies together in memory."""
