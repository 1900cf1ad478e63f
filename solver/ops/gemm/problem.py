"""A matrix product."""

import re
from dataclasses import dataclass, fields
from functools import cached_property
from math import gcd
from typing import Any

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.model.problem import EPILOGUES, Mnk, Problem
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.signature import GemmSignature


def usual_output(dtype: str) -> str:
    """A GEMM's, where nothing says otherwise."""
    return "fp16" if dtype in ("fp8", "bf8") else dtype


@dataclass(frozen=True, kw_only=True)
class Gemm(Problem):
    """C[M, N] = A[M, K] x B[K, N], `batch` times.

    `layout` has a letter for each of A, B and C: r for row-major, c for column-major. `strides` are
    their leading dimensions, in elements.
    """

    M: int
    N: int
    K: int
    strides: tuple[int, int, int]
    out_dtype: str
    batch: int = 1

    @staticmethod
    def packed_strides(layout: str, m: int, n: int, k: int) -> tuple[int, int, int]:
        if not re.fullmatch("[rc]{3}", layout):
            raise InputError(f"a GEMM's layout is r or c for each of A, B, C, not {quoted(layout)}")
        a, b, c = (letter == "r" for letter in layout)
        return k if a else m, n if b else k, n if c else m

    def __post_init__(self) -> None:
        for name, stride, least in zip("abc", self.strides, self.contiguous, strict=True):
            if stride < least:
                raise InputError(f"stride_{name} is {stride}, but must be at least {least}")
        super().__post_init__()
        if self.out_dtype not in DTYPE_BYTES:
            raise unknown("output type", self.out_dtype, DTYPE_BYTES)

    @property
    def op(self) -> str:
        return "gemm"

    @cached_property
    def signature(self) -> GemmSignature:
        return GemmSignature(
            dtype=self.dtype, layout=self.layout, elementwise=EPILOGUES[self.epilogue]
        )

    @property
    def gemms(self) -> int:
        return self.batch

    @cached_property
    def gemm(self) -> Mnk:
        return Mnk(self.M, self.N, self.K)

    @cached_property
    def contiguous(self) -> tuple[int, int, int]:
        return self.packed_strides(self.layout, *self.gemm)

    @cached_property
    def alignment(self) -> tuple[int, ...]:
        return tuple(map(gcd, self.contiguous, self.strides))

    @cached_property
    def tensor_bytes(self) -> tuple[int, int, int]:
        elements = (self.M * self.K, self.K * self.N, self.M * self.N)
        dtypes = (self.dtype, self.dtype, self.out_dtype)
        a, b, c = (
            self.batch * count // length * stride * DTYPE_BYTES[dtype]
            for count, length, stride, dtype in zip(
                elements, self.contiguous, self.strides, dtypes, strict=True
            )
        )
        return a, b, c

    def __str__(self) -> str:
        words = [f"gemm {self.dtype} M={self.M} N={self.N} K={self.K} layout={self.layout}"]
        for name, value, usual in (
            *zip(("stride_a", "stride_b", "stride_c"), self.strides, self.contiguous, strict=True),
            ("batch", self.batch, 1),
            ("out", self.out_dtype, usual_output(self.dtype)),
            ("epilogue", self.epilogue, "none"),
        ):
            if value != usual:
                words.append(f"{name}={value}")
        return " ".join(words)

    def to_json(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, letter, stride in zip("abc", self.layout, own.pop("strides"), strict=True):
            own |= {f"{name}_layout": "row" if letter == "r" else "col", f"stride_{name}": stride}
        return {"op": "gemm", **own, "text": str(self)}
