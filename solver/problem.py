"""A problem: one convolution, with its type, layout and epilogue."""

from dataclasses import dataclass, fields
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from cktune.solver.errors import InputError, unknown

OPS = ("conv-fwd", "conv-bwd-data", "conv-bwd-weight", "gemm")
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


def layout_name(pattern: str, ndim: int) -> str:
    """CK's name for a layout in `ndim` dimensions, from its name in two."""
    return pattern.replace("HW", "DHW"[-ndim:]).replace("YX", "ZYX"[-ndim:])


CHANNELS_LAST = "NHWGC_GKYXC_NHWGK"
GROUPS_FIRST = "GNHWC_GKYXC_GNHWK"
CHANNELS_FIRST = "NGCHW_GKCYX_NGKHW"


@dataclass(frozen=True, kw_only=True)
class Problem:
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
    dtype: str
    layout: str
    direction: str = "fwd"
    epilogue: str = "none"

    def __post_init__(self) -> None:
        for what, name, known in (
            ("type", self.dtype, DTYPE_BYTES),
            ("direction", self.direction, DIRECTIONS),
            ("epilogue", self.epilogue, EPILOGUES),
        ):
            if name not in known:
                raise unknown(what, name, known)
        if not 1 <= self.ndim <= 3:
            raise InputError(f"a convolution has 1 to 3 spatial dimensions, not {self.ndim}")
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, str):
                continue
            if isinstance(value, tuple) and len(value) != self.ndim:
                raise InputError(f"{field.name} has {len(value)} lengths, input has {self.ndim}")
            least = 0 if field.name.endswith("pads") else 1
            for number in value if isinstance(value, tuple) else (value,):
                if not least <= number <= LARGEST:
                    raise InputError(f"{field.name} must be from {least} to {LARGEST}: {number}")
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

    @cached_property
    def output(self) -> tuple[int, ...]:
        return tuple(
            (self.input[i] + self.left_pads[i] + self.right_pads[i] - reach) // self.strides[i] + 1
            for i in range(self.ndim)
            for reach in [self.dilations[i] * (self.filter[i] - 1) + 1]
        )

    @cached_property
    def gemm(self) -> Mnk:
        """The GEMM of one group: output pixels by output channels by filter taps x channels."""
        return Mnk(self.N * prod(self.output), self.K, self.C * prod(self.filter))

    @property
    def flops(self) -> int:
        return 2 * self.G * prod(self.gemm)

    @cached_property
    def tensor_bytes(self) -> tuple[int, int, int]:
        """The sizes of input, weight and output."""
        m, n, k = self.gemm
        each = self.G * DTYPE_BYTES[self.dtype]
        return each * self.N * prod(self.input) * self.C, each * n * k, each * m * n

    def __str__(self) -> str:
        """The short form. Equal problems print alike, and the text reads back as this problem."""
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


def _by(lengths: tuple[int, ...]) -> str:
    return "x".join(map(str, lengths))
