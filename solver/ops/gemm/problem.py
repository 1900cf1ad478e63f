"""A matrix product."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from cktune.solver.errors import InputError, quoted, unknown
from cktune.solver.kernels.common import TWO_GIB
from cktune.solver.model.element_types import Pair, known_type, unusual_type
from cktune.solver.model.parameter import FLAGS
from cktune.solver.model.problem import EPILOGUES, Enumerator, Mnk, Problem
from cktune.solver.model.short_form import read_fields, unusual_fields, whole_number
from cktune.solver.model.tensor import DTYPE_BYTES, Tensor
from cktune.solver.ops.gemm.signature import SCALE_BLOCK, GemmSignature, usual_output

EXAMPLE = "gemm fp16 M=3840 N=4096 K=4096 layout=rcr"
SCALES = ("none", "rowwise", "block")
PIECE = 16  # the length along N and K of a preshuffled B's pieces
_ORDERS = {"r": (0, 1, 2), "c": (0, 2, 1)}  # of a batch of matrices in memory
_LARGEST_PADDING = 4096  # of C, in bytes for each column
_STRIDES = ("stride_a", "stride_b", "stride_c")


@dataclass(frozen=True, kw_only=True)
class Gemm(Problem):
    """C[M, N] = A[M, K] x B[K, N], `batch` times.

    `layout` has a letter for each of A, B and C: r for row-major, c for column-major. `strides` are
    their leading dimensions, in elements. The matrices of a batch follow each other with no gap,
    and share one bias.

    `scale` says which fp32 factors the inputs have. With "rowwise", each row of A and each column
    of B has a factor. With "block", each 1 x 128 block of A and each 128 x 128 block of B has one.
    With `preshuffle`, B lies in memory in pieces of 16 x 16, and A's block scales are column-major.

    `dtype` is A's type, and B's unless there is a `b_dtype`. With a `compute_dtype`, A and B are
    converted to that type, or each to its own as in "bf8_fp8", before they are multiplied.
    """

    M: int
    N: int
    K: int
    strides: tuple[int, int, int]
    out_dtype: str
    batch: int = 1
    scale: str = "none"
    preshuffle: bool = False
    b_dtype: str = ""
    compute_dtype: str = ""

    @staticmethod
    def packed_strides(layout: str, m: int, n: int, k: int) -> tuple[int, int, int]:
        if not re.fullmatch("[rc]{3}", layout):
            raise InputError(f"a GEMM's layout is r or c for each of A, B, C, not {quoted(layout)}")
        a, b, c = (letter == "r" for letter in layout)
        return k if a else m, n if b else k, n if c else m

    def __post_init__(self) -> None:
        packed = self.packed_strides(self.layout, *self.gemm)
        for name, stride, least in zip("abc", self.strides, packed, strict=True):
            if stride < least:
                raise InputError(f"stride_{name} is {stride}, but must be at least {least}")
        super().__post_init__()
        known_type("output type", self.out_dtype)
        b_dtype = unusual_type("type of B", self.b_dtype, self.dtype)
        compute = Pair(self.dtype, b_dtype or self.dtype).unusual_compute(self.compute_dtype)
        self._normalize(b_dtype=b_dtype, compute_dtype=compute)
        if self.scale not in SCALES:
            raise unknown("scale", self.scale, SCALES)
        if self.preshuffle and (self.layout[1], self.strides[1]) != ("c", self.K):
            raise InputError("a preshuffled B is column-major, with no gaps; give layout=rcr")
        if self.preshuffle and (self.N % PIECE or self.K % PIECE):
            raise InputError(
                f"a preshuffled B is made of {PIECE} x {PIECE} pieces, which do not fill "
                f"N={self.N} x K={self.K}"
            )

    @property
    def op(self) -> str:
        return "gemm"

    @cached_property
    def signature(self) -> GemmSignature:
        return GemmSignature(
            layout=self.layout,
            elementwise=EPILOGUES[self.epilogue],
            scale=self.scale,
            preshuffle=self.preshuffle,
        ).with_types(self.dtype, self.b_dtype or self.dtype, self.out_dtype, self.compute_dtype)

    @cached_property
    def kernel_kind(self) -> str:
        scales, pieces = (
            ", block scales" * (self.scale == "block"),
            ", preshuffled" * self.preshuffle,
        )
        return self.op + scales + pieces

    @property
    def gemms(self) -> int:
        return self.batch

    @cached_property
    def gemm(self) -> Mnk:
        return Mnk(self.M, self.N, self.K)

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        def matrix(name: str, dtype: str, operand: int, *lengths: int) -> Tensor:
            order = _ORDERS[self.layout[operand]]
            gap = self.strides[operand] - lengths[order[-1] - 1]
            return Tensor(name, dtype, (self.batch, *lengths), order, gap)

        a = matrix("a", self.dtype, 0, self.M, self.K)
        b = matrix("b", self.b_dtype or self.dtype, 1, self.K, self.N)
        if self.preshuffle:
            lengths = (self.batch, self.K // PIECE, PIECE, self.N // PIECE, PIECE)
            b = Tensor("b", b.dtype, lengths, (0, 3, 1, 4, 2))
        e = matrix("e", self.out_dtype, 2, self.M, self.N)
        d = Tensor("d", self.out_dtype, (1, 1, self.N), (0, 1, 2))
        if self.epilogue == "residual_relu":
            d = replace(e, name="d", is_in_place=True)
        return (a, b, *self._scales(), *[d] * (self.epilogue != "none"), e)

    def _scales(self) -> Iterator[Tensor]:
        """Each is a matrix with the layout of its operand."""
        if self.scale == "none":
            return
        k, n = (-(-length // SCALE_BLOCK) for length in (self.K, self.N))
        shapes = ((self.M, k), (k, n)) if self.scale == "block" else ((self.M, 1), (1, self.N))
        majors = "cc" if self.preshuffle else self.layout
        for name, lengths, major in zip(("a_scale", "b_scale"), shapes, majors, strict=False):
            yield Tensor(name, "fp32", (self.batch, *lengths), _ORDERS[major], is_scale=True)

    @property
    def launch_fields(self) -> tuple[int | Enumerator, ...]:
        dtype, layout, epilogue = self.kind_fields
        out = Enumerator.of("Type", self.out_dtype, DTYPE_BYTES)
        more = self.batch, Enumerator.of("Scale", self.scale, SCALES), int(self.preshuffle)
        types = self.type_fields(self.b_dtype)
        return dtype, out, layout, epilogue, *self.gemm, *self.strides, *more, *types

    @property
    def kind(self) -> str:
        """What sets the problem apart from a plain GEMM the most, and so picks the device ops."""
        if self.batch > 1:
            return "batched"
        if self.preshuffle:
            return "preshuffled block" if self.scale == "block" else "preshuffled"
        if self.scale != "none":
            return self.scale
        return "plain" if self.epilogue == "none" else "biased"

    @property
    def is_resizable(self) -> bool:
        """A column-major A or C has vectors along M, and a stride that depends on M."""
        return "c" not in self.layout[::2]

    @property
    def least_sibling(self) -> "Gemm | None":
        """Near 2 GiB, M may also break a limit on the offsets."""
        largest = max(self.tensor_bytes) + _LARGEST_PADDING * self.strides[2]
        return replace(self, M=1) if self.is_resizable and largest <= TWO_GIB else None

    def __str__(self) -> str:
        packed = self.packed_strides(self.layout, *self.gemm)
        optional = (
            *zip(_STRIDES, self.strides, packed, strict=True),
            ("batch", self.batch, 1),
            ("scale", self.scale, "none"),
            ("preshuffle", int(self.preshuffle), 0),
            ("b", self.b_dtype, ""),
            ("compute", self.compute_dtype, ""),
            ("out", self.out_dtype, usual_output(self.dtype)),
            ("epilogue", self.epilogue, "none"),
        )
        lengths = f"M={self.M} N={self.N} K={self.K}"
        return f"gemm {self.dtype} {lengths} layout={self.layout}{unusual_fields(optional)}"

    def to_json(self) -> dict[str, Any]:
        own = {x.name: value for x in fields(self) if (value := getattr(self, x.name)) != ""}
        for name, letter, stride in zip("abc", self.layout, own.pop("strides"), strict=True):
            own |= {f"{name}_layout": "row" if letter == "r" else "col", f"stride_{name}": stride}
        return {"op": "gemm", **own, "scaled": self.scale != "none", "text": str(self)}


def read_gemm(words: list[str]) -> Gemm:
    optional = ("layout", *_STRIDES, "batch", "scale", "preshuffle", "epilogue")
    given = read_fields(words, ("M", "N", "K"), (*optional, "b", "compute", "out"), EXAMPLE)
    M, N, K = (whole_number(key, given[key]) for key in "MNK")
    layout = given.get("layout", "rrr")
    a, b, c = (
        whole_number(key, given[key]) if key in given else packed
        for key, packed in zip(_STRIDES, Gemm.packed_strides(layout, M, N, K), strict=True)
    )
    if (preshuffle := given.get("preshuffle", "0")) not in FLAGS:
        raise InputError(f"preshuffle is 0 or 1, not {quoted(preshuffle)}")
    return Gemm(
        M=M,
        N=N,
        K=K,
        strides=(a, b, c),
        batch=whole_number("batch", given.get("batch", "1")),
        scale=given.get("scale", "none"),
        preshuffle=bool(FLAGS[preshuffle]),
        dtype=given["the type"],
        b_dtype=given.get("b", ""),
        compute_dtype=given.get("compute", ""),
        out_dtype=given.get("out", usual_output(given["the type"])),
        layout=layout,
        epilogue=given.get("epilogue", "none"),
    )
