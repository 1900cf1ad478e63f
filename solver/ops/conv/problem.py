"""A grouped convolution, in any of its three directions."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import product
from math import gcd, prod
from typing import Any

from cktune.solver.errors import InputError, unknown
from cktune.solver.model.element_types import Pair, unusual_type
from cktune.solver.model.parameter import Lengths
from cktune.solver.model.problem import EPILOGUES, Enumerator, Mnk, Problem
from cktune.solver.model.short_form import unusual_fields
from cktune.solver.model.tensor import Tensor
from cktune.solver.ops.conv.layouts import CHANNELS_LAST, DIRECTIONS, as_operands, layout_name
from cktune.solver.ops.conv.signature import CONV_EPILOGUES, ConvSignature


@dataclass(frozen=True, kw_only=True)
class Conv(Problem):
    """A grouped convolution. As in CK, `K` and `C` count the channels of one group.

    Spatial tuples are in [D,]H,W order. `layout` joins CK's names for input, weight and output.

    `dtype` is the input's type, and also the weight's and the output's unless those have their
    own. A gradient has its tensor's type. With a `compute_dtype`, the GEMM's A and B are converted
    to that type, or each to its own as in "bf8_fp8", before they are multiplied.
    """

    epilogues = CONV_EPILOGUES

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
    weight_dtype: str = ""
    out_dtype: str = ""
    compute_dtype: str = ""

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
        self._normalize(
            weight_dtype=unusual_type("weight type", self.weight_dtype, self.dtype),
            out_dtype=unusual_type("output type", self.out_dtype, self.dtype),
        )
        self._normalize(compute_dtype=Pair(*self.types[:2]).unusual_compute(self.compute_dtype))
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
    def types(self) -> tuple[str, str, str]:
        """Of the GEMM's A, B and result."""
        weight, output = (own or self.dtype for own in (self.weight_dtype, self.out_dtype))
        return as_operands(self.direction, self.dtype, weight, output)

    @cached_property
    def signature(self) -> ConvSignature:
        specialization = "Default"
        if self.is_pointwise and set(self.strides) == {1}:
            specialization = "Filter1x1Stride1Pad0"
        elif self.is_pointwise and self.direction == "fwd":
            specialization = "Filter1x1Pad0"
        return ConvSignature(
            ndim=self.ndim,
            layout="_".join(as_operands(self.direction, *self.layout.split("_"))),
            elementwise=EPILOGUES[self.epilogue],
            specialization=specialization,
        ).with_types(*self.types, self.compute_dtype)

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
        """Backward data is a GEMM for each phase of the stride that a filter tap reaches. The
        result counts the phases by their numbers of taps."""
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
    def tensors(self) -> tuple[Tensor, ...]:
        def described(layout: str, letters: str, *lengths: int) -> tuple[Lengths, Lengths]:
            letters = letters[:3] + letters[-self.ndim :]
            return lengths, tuple(map(letters.index, layout))

        image, weight, output = self.layout.split("_")
        operands = as_operands(
            self.direction,
            described(image, "GNCDHW", self.G, self.N, self.C, *self.input),
            described(weight, "GKCZYX", self.G, self.K, self.C, *self.filter),
            described(output, "GNKDHW", self.G, self.N, self.K, *self.output),
        )
        typed = zip("abe", self.types, operands, strict=True)
        a, b, e = (Tensor(name, dtype, *each) for name, dtype, each in typed)
        if self.epilogue == "residual_relu":
            return a, b, replace(e, name="d", is_in_place=True), e
        bias = replace(e, name="d", lengths=(self.G, 1, e.lengths[2], *[1] * self.ndim))
        return (a, b, e) if self.epilogue == "none" else (a, b, bias, e)

    @cached_property
    def contiguous(self) -> tuple[int, ...]:
        """The channels, since CK transposes a tensor that has them first."""
        return as_operands(self.direction, self.C, self.C, self.K)

    @property
    def workspace_bytes(self) -> int:
        """With channels first, all three tensors are transposed. Backward weight in two stages has
        its sums in fp32, and asks for them once more for each of up to 64 merged groups. In slices
        it has them twice more. Each of these is aligned to 128."""
        size = sum(self.tensor_bytes) + 3 * 128 if self.layout.startswith("NGC") else 0
        if self.direction == "bwd_weight":
            merged = gcd(self.G, 64) if self.C == self.K == 1 else 1
            size += 4 * (merged + 2) * self.G * self.gemm.m * self.gemm.n + 3 * 128
        return size

    @property
    def launch_fields(self) -> tuple[int | Enumerator | Lengths, ...]:
        return (
            *(*self.kind_fields, self.G, self.N, self.K, self.C, self.filter, self.input),
            *(self.strides, self.dilations, self.left_pads, self.right_pads),
            Enumerator.of("Direction", self.direction, DIRECTIONS),
            *self.type_fields(self.weight_dtype, self.out_dtype),
        )

    @property
    def is_resizable(self) -> bool:
        """A backward convolution's size decides more than its M."""
        return self.direction == "fwd"

    def __str__(self) -> str:
        ones = _by((1,) * self.ndim)
        optional = (
            ("right_pad", _by(self.right_pads), _by(self.left_pads)),
            ("stride", _by(self.strides), ones),
            ("dilation", _by(self.dilations), ones),
            ("layout", self.layout, layout_name(CHANNELS_LAST, self.ndim)),
            ("weight", self.weight_dtype, ""),
            ("compute", self.compute_dtype, ""),
            ("out", self.out_dtype, ""),
            ("epilogue", self.epilogue, "none"),
        )
        return (
            f"{self.op} {self.dtype} G={self.G} N={self.N} C={self.C} K={self.K} "
            f"input={_by(self.input)} filter={_by(self.filter)} pad={_by(self.left_pads)}"
        ) + unusual_fields(optional)

    def to_json(self) -> dict[str, Any]:
        own = {x.name: value for x in fields(self) if (value := getattr(self, x.name)) != ""}
        return {"op": "conv", **own, "output": self.output, "text": str(self)}


def _by(lengths: tuple[int, ...]) -> str:
    return "x".join(map(str, lengths))
