"""Two matrix products, the second of which takes the result of the first."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

from cktune.solver.errors import InputError, unknown
from cktune.solver.model.problem import Enumerator, Mnk, Problem
from cktune.solver.model.short_form import read_fields, unusual_fields, whole_number
from cktune.solver.model.tensor import Tensor
from cktune.solver.ops.gemm_gemm.signature import LAYOUTS, GemmGemmSignature

EXAMPLE = "gemm-gemm fp16 M=1024 N=1024 K=64 O=128 batch=4"
MATRICES = ("a0", "b0", "d0", "b1", "d1", "e1")  # in the order of CK's arguments
_STRIDES = tuple(f"stride_{name}" for name in MATRICES)


@dataclass(frozen=True, kw_only=True)
class GemmGemm(Problem):
    """E1[M, O] = relu(A0[M, K] x B0[K, N] + D0[M, N]) x B1[N, O] + D1[M, O], `batch` times.

    `layout` has a letter for each of A0, B0, B1 and E1, as a GEMM's has. D0 and D1 are row-major.
    `strides` are the leading dimensions of `MATRICES`, in elements. The matrices of a batch follow
    each other with no gap.
    """

    pointers: ClassVar[tuple[str, ...]] = (*MATRICES, "workspace", "workspace_bytes")
    epilogues: ClassVar[tuple[str, ...]] = ("none",)

    M: int
    N: int
    K: int
    O: int  # noqa: E741
    batch: int = 1
    strides: tuple[int, ...]

    @classmethod
    def of(
        cls,
        dtype: str,
        layout: str,
        lengths: tuple[int, ...],
        strides: tuple[int | None, ...] = (None,) * len(MATRICES),
    ) -> "GemmGemm":
        """`lengths` are M, N, K, O and the batch. A stride of None means packed."""
        m, n, k, o, batch = lengths
        pairs = zip(strides, _packed_strides(layout, n, k, o), strict=True)
        filled = tuple(packed if own is None else own for own, packed in pairs)
        return cls(dtype=dtype, layout=layout, M=m, N=n, K=k, O=o, batch=batch, strides=filled)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layout not in LAYOUTS:
            raise unknown("gemm-gemm layout", self.layout, LAYOUTS)
        for name, stride, least in zip(_STRIDES, self.strides, self.packed_strides, strict=True):
            if stride < least:
                raise InputError(f"{name} is {stride}, but must be at least {least}")

    @property
    def packed_strides(self) -> tuple[int, ...]:
        return _packed_strides(self.layout, self.N, self.K, self.O)

    @property
    def op(self) -> str:
        return "gemm-gemm"

    @cached_property
    def signature(self) -> GemmGemmSignature:
        return GemmGemmSignature(dtype=self.dtype, layout=self.layout)

    @property
    def gemms(self) -> int:
        return self.batch

    @cached_property
    def gemm(self) -> Mnk:
        return Mnk(self.M, self.O, self.N)

    @property
    def inner_k(self) -> int:
        return self.K

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        m, n, k, o = self.M, self.N, self.K, self.O
        shapes = ((m, k), (k, n), (m, n), (n, o), (m, o), (m, o))
        orders = ((0, 1, 2) if x == "r" else (0, 2, 1) for x in f"rcr{self.layout[2]}rr")
        matrices = zip(MATRICES, shapes, orders, self.strides, self.packed_strides, strict=True)
        return tuple(
            Tensor(name, self.dtype, (self.batch, *shape), order, stride - packed)
            for name, shape, order, stride, packed in matrices
        )

    @property
    def operands(self) -> tuple[Tensor, ...]:
        a0, b0, d0, b1, d1, e1 = self.tensors
        return a0, b0, e1, b1, d0, d1

    @property
    def launch_fields(self) -> tuple[int | Enumerator, ...]:
        return *self.kind_fields[:2], self.M, self.N, self.K, self.O, self.batch, *self.strides

    @property
    def is_resizable(self) -> bool:
        return True

    def __str__(self) -> str:
        optional = (
            ("layout", self.layout, LAYOUTS[0]),
            *zip(_STRIDES, self.strides, self.packed_strides, strict=True),
        )
        lengths = f"M={self.M} N={self.N} K={self.K} O={self.O} batch={self.batch}"
        return f"{self.op} {self.dtype} {lengths}{unusual_fields(optional)}"

    def to_json(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        strides = dict(zip(_STRIDES, own.pop("strides"), strict=True))
        return {"op": self.op, **own, **strides, "text": str(self)}


def _packed_strides(layout: str, n: int, k: int, o: int) -> tuple[int, ...]:
    return k, k, n, o if layout == LAYOUTS[0] else n, o, o


def read_gemm_gemm(words: list[str]) -> GemmGemm:
    given = {"batch": "1"} | read_fields(words, (*"MNKO",), ("batch", "layout", *_STRIDES), EXAMPLE)
    lengths = tuple(whole_number(key, given[key]) for key in (*"MNKO", "batch"))
    strides = tuple(whole_number(key, given[key]) if key in given else None for key in _STRIDES)
    return GemmGemm.of(given["the type"], given.get("layout", LAYOUTS[0]), lengths, strides)
