"""How the XDL convolutions cut up a problem that 32-bit offsets cannot address."""

from dataclasses import replace
from functools import lru_cache
from math import isqrt
from typing import Any

from cktune.solver.kernels.common import TWO_GIB
from cktune.solver.model.problem import LARGEST
from cktune.solver.model.rules import Complaint
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import conv

MOST_CUTS = 15


def _spans(problem: Conv) -> tuple[int, int]:
    """The bytes from the first to the last element of one group, in the input and the output."""
    image, _, output = problem.tensor_bytes
    if problem.layout.startswith("G"):
        return image // problem.G, output // problem.G
    others, signature = problem.G - 1, problem.signature
    skipped = others * problem.C * signature.size, others * problem.K * signature.output_size
    return image - skipped[0], output - skipped[1]


def _images_at_once(batch: int, span: int) -> int:
    if span <= TWO_GIB:
        return batch
    divisors = range(-(-span // TWO_GIB), isqrt(batch) + 1)
    return next((batch // each for each in divisors if batch % each == 0), 1)


@lru_cache(maxsize=64)
def images_at_once(problem: Conv) -> int:
    return _images_at_once(problem.N, max(_spans(problem)))


def fits_in_launches(tile_m: int, problem: Conv) -> Complaint:
    """Byte offsets are 32 bits, and the top bit marks a store to drop. With channels last, CK
    shares the images out among launches of equal size. In each launch, every tensor, and the output
    with its padded rows, is at most 2 GiB. For a larger image there is `xdl-large`."""
    if problem.layout.startswith(("NGC", "G")):
        return conv.oversize(problem, problem.N, tile_m)
    batch, spans = images_at_once(problem), _spans(problem)
    if problem.epilogue.startswith("bias") and batch != _images_at_once(problem.N, spans[0]):
        return "the output is more than 2 GiB, and CK does not share a bias out with it"
    if batch < problem.N and max(spans) // problem.N * batch > LARGEST:
        return f"{batch} of the {problem.N} images are 2 GiB or more"
    return conv.oversize(problem, batch, tile_m)


def _with(piece: Conv, i: int, **numbers: int) -> Conv:
    """With new numbers in spatial dimension `i` of the named fields."""
    changes: dict[str, Any] = {}
    for name, number in numbers.items():
        changes[name] = (*getattr(piece, name)[:i], number, *getattr(piece, name)[i + 1 :])
    return replace(piece, **changes)


def _halves(piece: Conv) -> tuple[Conv, Conv] | None:
    """The two halves of `piece`, cut along the first dimension that can be cut so that each half
    keeps one side's padding."""
    for i, outputs in enumerate(piece.output):
        stride, left = piece.strides[i], piece.left_pads[i]
        reach = (piece.filter[i] - 1) * piece.dilations[i] + 1
        start, end = outputs // 2 * stride, (outputs // 2 - 1) * stride + reach
        if outputs > 1 and left < min(start, end) and max(start + 1, end) <= left + piece.input[i]:
            first = _with(piece, i, input=end - left, right_pads=0)
            return first, _with(piece, i, input=piece.input[i] - (start - left), left_pads=0)
    return None


@lru_cache(maxsize=64)
def _pieces(problem: Conv) -> tuple[Conv, ...] | None:
    """What the large-tensor op cuts one launch's images into. None if the op gives up."""
    waiting, done, cuts = [replace(problem, N=images_at_once(problem))], [], 0
    for piece in waiting:
        if max(_spans(piece)) <= TWO_GIB:
            done.append(piece)
        elif (cuts := cuts + 1) <= MOST_CUTS and (halves := _halves(piece)):
            waiting += halves
        else:
            return None
    return tuple(done)


def fits_in_pieces(tile_m: int, problem: Conv) -> Complaint:
    """At most 15 cuts bring each piece of the input, and of the output with its padded rows, down
    to 2 GiB. The weights are at most 2 GiB, and so is a whole tensor in GNHWC."""
    if problem.layout.startswith("G"):
        return conv.oversize(problem, problem.N, tile_m)
    pieces = _pieces(problem)
    if pieces is None:
        return f"{MOST_CUTS} cuts do not bring an image down to 2 GiB"
    return next(filter(None, (conv.oversize(piece, piece.N, tile_m) for piece in pieces)), False)
