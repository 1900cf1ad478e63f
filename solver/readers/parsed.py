"""What a line means, which may be more than a `Problem` can hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from cktune.solver.errors import InputError
from cktune.solver.model.problem import Problem
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.gemm.problem import SCALES, Gemm

_SHAPE_ONLY = "fp32"  # fills the place of a type that `unsupported` overrules
_OPEN = {"dtype": "--dtype", "a_layout": "--layout", "scale": "--scale"}
ONE_SCALE = "a scale for a whole tensor is read as rowwise: repeat it for each row and column"


@dataclass(frozen=True, eq=False)
class ParsedLine:
    """`unsupported` has the fields that overrule `shape` or add to it, with None where the line
    does not say. A line with such a field is listed as it stands, and never tuned as another
    problem."""

    shape: Problem
    unsupported: Mapping[str, object] = field(default_factory=dict)
    split_k: int | None = None  # how the line's tool ran it, which is no part of the problem
    calls: int = 1  # 0 for a line that names the problem without calling it
    log: str = ""  # the kind of log, where several kinds can record one call
    notes: tuple[str, ...] = ()  # what was assumed

    @cached_property
    def obstacle(self) -> str | None:
        """Why the line cannot be tuned."""
        if stated := [
            f"{key}={value}" for key, value in self.unsupported.items() if value is not None
        ]:
            return f"cktune has no kernel for {', '.join(stated)}"
        missing = " and ".join(option for key, option in _OPEN.items() if key in self.unsupported)
        return f"the line does not say which GEMM it is; give {missing}" if missing else None

    @property
    def problem(self) -> Problem:
        if self.unsupported:
            raise InputError(self.obstacle)
        return self.shape

    def with_epilogue(self, epilogue: str | None) -> "ParsedLine":
        own = self.shape.epilogue
        if epilogue in (None, own):
            return self
        if own != "none":
            raise two_epilogues({own, str(epilogue)})
        return replace(self, shape=replace(self.shape, epilogue=str(epilogue)))

    def noting(self, *notes: str) -> "ParsedLine":
        return replace(self, notes=(*self.notes, *filter(None, notes))) if any(notes) else self

    def to_json(self) -> dict[str, Any]:
        fields = self.shape.to_json() | dict(self.unsupported)
        if self.unsupported:
            fields |= {"text": None, "cannot_tune": self.obstacle}
        if "scale" in self.unsupported:
            fields["scaled"] = fields["scale"] and True
        fields |= {"call": self.calls > 0, "calls": self.calls, "notes": self.notes}
        return fields if self.split_k is None else fields | {"split_k": self.split_k}


def with_epilogue(readings: list[ParsedLine], epilogue: str | None) -> tuple[ParsedLine, ...]:
    """Only a line's first direction takes the epilogue: gradients do not repeat a layer's bias."""
    return (*(first.with_epilogue(epilogue) for first in readings[:1]), *readings[1:])


def two_epilogues(named: set[str]) -> InputError:
    return InputError("the problem is given two epilogues: " + " and ".join(sorted(named)))


def gemm_reading(
    lengths: tuple[int, int, int],
    layout: str | None,
    dtype: str | None,
    out_dtype: str | None,
    *,
    strides: tuple[int | None, ...] = (None, None, None),
    batch: int = 1,
    epilogue: str = "none",
    scale: str | None = "none",
    preshuffle: bool = False,
    b_dtype: str | None = "",
    compute_dtype: str = "",
    unsupported: Mapping[str, object] | None = None,
) -> ParsedLine:
    """A row-major GEMM of any type. A stride of None means packed."""
    unsupported = dict(unsupported or {})
    types = {"dtype": dtype, "out_dtype": out_dtype}
    types |= {} if b_dtype in ("", dtype) else {"b_dtype": b_dtype}
    unsupported |= {key: name for key, name in types.items() if name not in DTYPE_BYTES}
    if compute_dtype and not DTYPE_BYTES.keys() >= set(compute_dtype.split("_")):
        unsupported["compute_dtype"] = compute_dtype
    if scale not in SCALES:
        unsupported["scale"] = scale
    if layout is None:
        unsupported |= {key: None for x in "abc" for key in (f"{x}_layout", f"stride_{x}")}
        unsupported["layout"] = None
    packed = Gemm.packed_strides(layout or "rrr", *lengths)
    # A matrix of one row never steps by its leading dimension, which may then be anything.
    a, b, c = (
        least if own is None or (rows == 1 and own < least) else own
        for own, least, rows in zip(strides, packed, _rows(layout or "rrr", *lengths), strict=True)
    )
    for name, length in zip("MNK", lengths, strict=True):
        if length < 1:
            raise InputError(f"{name} is {length}, so there is nothing to compute")
    shape = Gemm(
        M=lengths[0],
        N=lengths[1],
        K=lengths[2],
        strides=(a, b, c),
        batch=batch,
        layout=layout or "rrr",
        dtype=held_type(dtype),
        out_dtype=held_type(out_dtype),
        b_dtype=b_dtype if b_dtype in DTYPE_BYTES else "",
        compute_dtype="" if "compute_dtype" in unsupported else compute_dtype,
        epilogue=epilogue,
        scale=scale if scale in SCALES else "none",
        preshuffle=preshuffle,
    )
    return ParsedLine(shape, unsupported)


def _rows(layout: str, m: int, n: int, k: int) -> tuple[int, int, int]:
    """How many times each matrix steps by its leading dimension."""
    return Gemm.packed_strides(layout.translate(str.maketrans("rc", "cr")), m, n, k)


def with_batch_strides(reading: ParsedLine, steps: Sequence[int | None]) -> ParsedLine:
    """`steps` lead from each matrix of a batch to the next, and None means no gap."""
    shape = reading.shape
    assert isinstance(shape, Gemm)
    if shape.batch == 1:
        return reading
    rows, packed = (each(shape.layout, *shape.gemm) for each in (_rows, Gemm.packed_strides))
    # Between matrices of one row, the step is the leading dimension.
    a, b, c = (
        step if count == 1 and step and step >= least else stride
        for step, count, least, stride in zip(steps, rows, packed, shape.strides, strict=True)
    )
    sizes = [count * stride for count, stride in zip(rows, (a, b, c), strict=True)]
    steps = [size if step is None else step for step, size in zip(steps, sizes, strict=True)]
    if steps != sizes:
        return replace(reading, unsupported={**reading.unsupported, "batch_strides": steps})
    return replace(reading, shape=replace(shape, strides=(a, b, c)))


def held_type(name: str | None) -> str:
    return name if name in DTYPE_BYTES else _SHAPE_ONLY


def column_major(
    transposes: str, lengths: tuple[int, ...], leading: tuple[int | None, ...]
) -> tuple[tuple[int, int, int], str, tuple[int | None, ...]]:
    """A BLAS call as the row-major lengths, layout and strides of the same memory: C' = B' x A'."""
    (m, n, k), (lda, ldb, ldc) = lengths, leading
    a, b = ("r" if letter in "nN" else "c" for letter in transposes)
    return (n, m, k), f"{b}{a}r", (ldb, lda, ldc)
