"""The signature of a convolution's instances."""

from dataclasses import dataclass
from functools import cached_property

from cktune.solver.model.signature import Signature
from cktune.solver.ops.conv.layouts import CHANNELS_LAST, as_operands

_LENGTH_NAMES = {
    "fwd": ("output pixels", "K", "filter taps x C"),
    "bwd_data": ("the pixels of a phase", "C", "filter taps x K"),
    "bwd_weight": ("K", "filter taps x C", "output pixels"),
}


@dataclass(frozen=True, kw_only=True)
class ConvSignature(Signature):
    """The defaults are what the short form of a forward instance's line means."""

    ndim: int = 2
    layout: str = CHANNELS_LAST

    @cached_property
    def direction(self) -> str:
        """The order of the layouts tells the directions apart."""
        a, b, _ = self.layout.split("_")
        return "fwd" if "C" in a else "bwd_weight" if "N" in b else "bwd_data"

    @property
    def problem_layout(self) -> str:
        """Of the input, the weight and the output."""
        names = dict(zip(as_operands(self.direction, 0, 1, 2), self.layout.split("_"), strict=True))
        return "_".join(name for _, name in sorted(names.items()))

    @property
    def is_channels_first(self) -> bool:
        return self.layout.startswith(("NGC", "NGK"))

    @property
    def length_names(self) -> tuple[str, str, str]:
        return _LENGTH_NAMES[self.direction]

    def is_image(self, operand: int) -> bool:
        return operand == (self.direction == "bwd_weight")

    def runs_along_k(self, operand: int) -> bool:
        return self.direction == "fwd" or (self.direction, operand) == ("bwd_data", 0)

    def contiguous_name(self, operand: int) -> str:
        return ("CCK" if self.direction == "fwd" else "KCC")[operand]
