"""A signature: the template arguments that say which problems an instance is for."""

from dataclasses import dataclass

from cktune.solver.problem import CHANNELS_LAST, DTYPE_BYTES, EPILOGUES, Conv, Problem

PADDINGS = ("", "M", "N", "K", "MN", "MK", "NK", "MNK")


@dataclass(frozen=True, kw_only=True)
class Signature:
    """The defaults are what the short form of a convolution's instance line means."""

    dtype: str = "fp16"
    ndim: int = 2  # 0 for a GEMM
    layout: str = CHANNELS_LAST
    elementwise: str = "PassThrough"
    specialization: str = "Default"
    padding: str = "MNK"  # the GEMM dimensions that may end in a partial tile

    @classmethod
    def of(cls, problem: Problem) -> "Signature":
        specialization = "Default"
        if isinstance(problem, Conv) and problem.is_pointwise:
            unit_stride = set(problem.strides) == {1}
            specialization = "Filter1x1Stride1Pad0" if unit_stride else "Filter1x1Pad0"
        return cls(
            dtype=problem.dtype,
            ndim=problem.ndim,
            layout=problem.layout,
            elementwise=EPILOGUES[problem.epilogue],
            specialization=specialization,
        )

    @property
    def size(self) -> int:
        """Of one element, in bytes."""
        return DTYPE_BYTES[self.dtype]

    @property
    def is_channels_first(self) -> bool:
        return self.layout.startswith("NGC")


def runs_along_k(operand: int, of: Signature | Problem) -> bool:
    """Whether K is the dimension of A (0) or B (1) that lies together in memory."""
    return of.ndim > 0 or of.layout[operand] == "rc"[operand]
