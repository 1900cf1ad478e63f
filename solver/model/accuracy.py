"""What split-K costs in accuracy. An error is an rms, as a multiple of the unsplit kernel's."""

from math import sqrt

from cktune.solver.errors import InputError

DEFAULT_MAX_ERROR = 2.0
LARGEST_MAX_ERROR = 1000


def split_error(dtype: str, split: int) -> float:
    """The error to expect from `split` shares of K.

    Each share is rounded to the output's type, and so is the running sum after each atomic add. A
    rounding's variance is in proportion to the part of K that the rounded value holds. An fp32
    output loses nothing, since the unsplit kernel rounds its sums to fp32 too.
    """
    return 1 if dtype == "fp32" else sqrt(1 + (split + 1) / 2 - 1 / split)


def checked_max_error(max_error: float | None) -> float:
    if max_error is None:
        return DEFAULT_MAX_ERROR
    if not 1 <= max_error <= LARGEST_MAX_ERROR:
        raise InputError(
            f"--max-error is a multiple of the unsplit kernel's error, from 1 to "
            f"{LARGEST_MAX_ERROR}, not {max_error:g}"
        )
    return max_error
