"""A signature: the template arguments that say which problems an instance is for."""

from dataclasses import dataclass

from cktune.solver.model.problem import (
    CHANNELS_LAST,
    DTYPE_BYTES,
    EPILOGUES,
    Conv,
    Problem,
    as_operands,
)

PADDINGS = ("", "M", "N", "K", "MN", "MK", "NK", "MNK")


@dataclass(frozen=True, kw_only=True)
class Signature:
    """The defaults are what the short form of a convolution's instance line means."""

    dtype: str = "fp16"
    ndim: int = 2  # 0 for a GEMM
    layout: str = CHANNELS_LAST  # of A, B and the result, which tells the directions apart
    elementwise: str = "PassThrough"
    specialization: str = "Default"
    padding: str = "MNK"  # the GEMM dimensions that may end in a partial tile

    @classmethod
    def of(cls, problem: Problem) -> "Signature":
        specialization, layout = "Default", problem.layout
        if isinstance(problem, Conv):
            layout = "_".join(as_operands(problem.direction, *layout.split("_")))
            if problem.is_pointwise and set(problem.strides) == {1}:
                specialization = "Filter1x1Stride1Pad0"
            elif problem.is_pointwise and problem.direction == "fwd":
                specialization = "Filter1x1Pad0"
        return cls(
            dtype=problem.dtype,
            ndim=problem.ndim,
            layout=layout,
            elementwise=EPILOGUES[problem.epilogue],
            specialization=specialization,
        )

    @property
    def size(self) -> int:
        """Of one element, in bytes."""
        return DTYPE_BYTES[self.dtype]

    @property
    def direction(self) -> str:
        """Of a convolution."""
        a, b, _ = self.layout.split("_")
        return "fwd" if "C" in a else "bwd_weight" if "N" in b else "bwd_data"

    @property
    def problem_layout(self) -> str:
        """Of a convolution's input, weight and output."""
        names = dict(zip(as_operands(self.direction, 0, 1, 2), self.layout.split("_"), strict=True))
        return "_".join(name for _, name in sorted(names.items()))

    @property
    def is_channels_first(self) -> bool:
        return self.layout.startswith(("NGC", "NGK"))


def direction_of(of: Signature | Problem) -> str:
    """Empty for a GEMM."""
    return of.direction if isinstance(of, Conv | Signature) and of.ndim else ""


def runs_along_k(operand: int, of: Signature | Problem) -> bool:
    """Whether K is the dimension of A (0) or B (1) that lies together in memory."""
    if direction := direction_of(of):
        return direction == "fwd" or (direction, operand) == ("bwd_data", 0)
    return of.layout[operand] == "rc"[operand]
