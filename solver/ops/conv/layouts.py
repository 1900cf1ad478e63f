"""CK's names for a convolution's layouts, and which tensor is which operand of the GEMM."""

from typing import TypeVar

T = TypeVar("T")

DIRECTIONS = ("fwd", "bwd_data", "bwd_weight")
CHANNELS_LAST = "NHWGC_GKYXC_NHWGK"
GROUPS_FIRST = "GNHWC_GKYXC_GNHWK"
CHANNELS_FIRST = "NGCHW_GKCYX_NGKHW"


def layout_name(pattern: str, ndim: int) -> str:
    """CK's name for a layout in `ndim` dimensions, from its name in two."""
    return pattern.replace("HW", "DHW"[-ndim:]).replace("YX", "ZYX"[-ndim:])


def as_operands(direction: str, image: T, weight: T, output: T) -> tuple[T, T, T]:
    """A convolution's three tensors as the GEMM's A, B and result."""
    if direction == "fwd":
        return image, weight, output
    return (output, weight, image) if direction == "bwd_data" else (output, image, weight)
