"""A problem: one convolution or GEMM, with its type, layout and epilogue."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import product
from math import gcd, prod
from typing import Any, NamedTuple, TypeVar

from cktune.solver.errors import InputError, quoted, unknown

T = TypeVar("T")

OPS = ("conv-fwd", "conv-bwd-data", "conv-bwd-weight", "gemm")
MAJORS = {"r": "RowMajor", "c": "ColumnMajor"}  # CK's names for a matrix's layout
DIRECTIONS = ("fwd", "bwd_data", "bwd_weight")
DTYPE_BYTES = {"fp16": 2, "bf16": 2, "fp32": 4, "int8": 1, "fp8": 1, "bf8": 1}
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


def usual_output(dtype: str) -> str:
    """A GEMM's, where nothing says otherwise."""
    return "fp16" if dtype in ("fp8", "bf8") else dtype


def layout_name(pattern: str, ndim: int) -> str:
    """CK's name for a layout in `ndim` dimensions, from its name in two."""
    return pattern.replace("HW", "DHW"[-ndim:]).replace("YX", "ZYX"[-ndim:])


def as_operands(direction: str, image: T, weight: T, output: T) -> tuple[T, T, T]:
    """A convolution's three tensors as the GEMM's A, B and result."""
    if direction == "fwd":
        return image, weight, output
    return (output, weight, image) if direction == "bwd_data" else (output, image, weight)


CHANNELS_LAST = "NHWGC_GKYXC_NHWGK"
GROUPS_FIRST = "GNHWC_GKYXC_GNHWK"
CHANNELS_FIRST = "NGCHW_GKCYX_NGKHW"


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

    @property
    @abstractmethod
    def ndim(self) -> int:
        """Spatial dimensions. A GEMM has none."""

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


@dataclass(frozen=True, kw_only=True)
class Conv(Problem):
    """A grouped convolution. As in CK, `K` and `C` count the channels of one group.

    Spatial tuples are in [D,]H,W order. `layout` joins CK's names for input, weight and output.
    """

    G: int
    N: int
    K: int
    C: int
    filter: tuple[int, ...]
    input: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    left_pads: tuple[int, ...]
    right_pads: tuple[int, ...]
    direction: str = "fwd"

    def __post_init__(self) -> None:
        if self.direction not in DIRECTIONS:
            raise unknown("direction", self.direction, DIRECTIONS)
        if not 1 <= self.ndim <= 3:
            raise InputError(f"a convolution has 1 to 3 spatial dimensions, not {self.ndim}")
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, tuple) and len(value) != self.ndim:
                raise InputError(f"{field.name} has {len(value)} lengths, input has {self.ndim}")
        super().__post_init__()
        if min(self.output) < 1:
            raise InputError(
                f"the filter ({_by(self.filter)}, dilation {_by(self.dilations)}) is larger than "
                f"the padded input ({_by(self.input)} before padding), so there is no output"
            )

    @property
    def op(self) -> str:
        return "conv-" + self.direction.replace("_", "-")

    @property
    def ndim(self) -> int:
        return len(self.input)

    @property
    def is_pointwise(self) -> bool:
        """A filter of one tap, and no padding."""
        return set(self.filter) == {1} and set(self.left_pads + self.right_pads) == {0}

    @cached_property
    def output(self) -> tuple[int, ...]:
        return tuple(
            (self.input[i] + self.left_pads[i] + self.right_pads[i] - reach) // self.strides[i] + 1
            for i in range(self.ndim)
            for reach in [self.dilations[i] * (self.filter[i] - 1) + 1]
        )

    @cached_property
    def phases(self) -> dict[int, int]:
        """Backward data is a GEMM for each phase of the stride that a filter tap reaches. This
        counts them by their taps."""
        counts = Counter([1])
        for taps, stride, dilation in zip(self.filter, self.strides, self.dilations, strict=True):
            period = stride // gcd(stride, dilation)
            few, more = divmod(taps, period)
            own = Counter({few + 1: more, few: period - more if few else 0})
            pairs, counts = product(counts.items(), (+own).items()), Counter()
            for (so_far, count), (length, times) in pairs:
                counts[so_far * length] += count * times
        return dict(counts)

    def _phase_length(self, i: int) -> int:
        """How many of the input's positions CK gives one phase, some of them in the padding."""
        stride, dilation, left = self.strides[i], self.dilations[i], self.left_pads[i]
        first = max(left - dilation * (stride // gcd(stride, dilation) - 1), 0) // stride
        reached = self.output[i] - (-dilation * (self.filter[i] - 1) // stride)
        return min(reached, 1 - (1 - left - self.input[i]) // stride) - first

    @cached_property
    def gemm(self) -> Mnk:
        """The GEMM of one group. For backward data, that of the phase with the most taps."""
        pixels, taps = self.N * prod(self.output), prod(self.filter)
        if self.direction == "bwd_data":
            rows = self.N * prod(map(self._phase_length, range(self.ndim)))
            return Mnk(rows, self.C, self.K * max(self.phases))
        if self.direction == "bwd_weight":
            return Mnk(self.K, self.C * taps, pixels)
        return Mnk(pixels, self.K, self.C * taps)

    @property
    def gemms(self) -> int:
        return self.G * (sum(self.phases.values()) if self.direction == "bwd_data" else 1)

    @property
    def flops(self) -> int:
        return 2 * self.G * self.N * self.K * self.C * prod(self.output) * prod(self.filter)

    @cached_property
    def contiguous(self) -> tuple[int, int, int]:
        return as_operands(self.direction, self.C, self.C, self.K)

    @cached_property
    def tensor_bytes(self) -> tuple[int, int, int]:
        each = self.G * DTYPE_BYTES[self.dtype]
        return as_operands(
            self.direction,
            each * self.N * self.C * prod(self.input),
            each * self.K * self.C * prod(self.filter),
            each * self.N * self.K * prod(self.output),
        )

    def __str__(self) -> str:
        words = [
            f"{self.op} {self.dtype} G={self.G} N={self.N} C={self.C} K={self.K}",
            f"input={_by(self.input)} filter={_by(self.filter)} pad={_by(self.left_pads)}",
        ]
        for name, value, usual in (
            ("right_pad", _by(self.right_pads), self.right_pads == self.left_pads),
            ("stride", _by(self.strides), set(self.strides) == {1}),
            ("dilation", _by(self.dilations), set(self.dilations) == {1}),
            ("layout", self.layout, self.layout == layout_name(CHANNELS_LAST, self.ndim)),
            ("epilogue", self.epilogue, self.epilogue == "none"),
        ):
            if not usual:
                words.append(f"{name}={value}")
        return " ".join(words)

    def to_json(self) -> dict[str, Any]:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return {"op": "conv", **own, "output": self.output, "text": str(self)}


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

    @property
    def ndim(self) -> int:
        return 0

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


def _by(lengths: tuple[int, ...]) -> str:
    return "x".join(map(str, lengths))
