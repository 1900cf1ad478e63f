"""How the XDL convolutions cut up a problem that 32-bit offsets cannot address."""

from dataclasses import replace
from functools import lru_cache
from math import isqrt

from cktune.solver.kernels.common import TWO_GIB
from cktune.solver.model.problem import LARGEST
from cktune.solver.model.rules import Complaint, Kind, RuleBook
from cktune.solver.model.tensor import DTYPE_BYTES
from cktune.solver.ops.conv.problem import Conv
from cktune.solver.ops.conv.shared import conv

MOST_CUTS = 15


def _spans(problem: Conv) -> tuple[int, int]:
    """The bytes from the first to the last element of one group, in the input and the output."""
    image, _, output = problem.tensor_bytes
    if problem.layout.startswith("G"):
        return image // problem.G, output // problem.G
    others = (problem.G - 1) * DTYPE_BYTES[problem.dtype]
    return image - others * problem.C, output - others * problem.K


def _images_at_once(batch: int, span: int) -> int:
    if span <= TWO_GIB:
        return batch
    divisors = range(-(-span // TWO_GIB), isqrt(batch) + 1)
    return next((batch // each for each in divisors if batch % each == 0), 1)


@lru_cache(maxsize=64)
def images_at_once(problem: Conv) -> int:
    return _images_at_once(problem.N, max(_spans(problem)))


def add_batch_rule(rules: RuleBook, source: str) -> None:
    def fits(tile_m: int, problem: Conv) -> Complaint:
        """Byte offsets are 32 bits, and the top bit marks a store to drop. With channels last, CK
        shares the images out among launches of equal size. In each, every tensor, and the output
        with its padded rows, is at most 2 GiB. For a larger image there is `xdl-large`."""
        if problem.layout.startswith("NGC") or problem.layout.startswith("G"):
            return conv.oversize(problem, problem.N, tile_m)
        batch = images_at_once(problem)
        if problem.epilogue.startswith("bias") and batch != _images_at_once(
            problem.N, _spans(problem)[0]
        ):
            return "the output is more than 2 GiB, and CK does not share a bias out with it"
        if batch < problem.N and max(_spans(problem)) // problem.N * batch > LARGEST:
            return f"{batch} of the {problem.N} images are 2 GiB or more"
        return conv.oversize(problem, batch, tile_m)

    rules.add(Kind.PROBLEM, "offsets-fit-32-bits", ("MPerBlock", "problem"), source)(fits)
    rules.add(Kind.PROBLEM, "offsets-fit-32-bits", ["problem"], source)(lambda p: fits(1, p))


def _halves(piece: Conv) -> tuple[Conv, Conv] | None:
    """Along the first dimension that can be cut so that each half keeps one side's padding."""
    for i, outputs in enumerate(piece.output):
        stride, left = piece.strides[i], piece.left_pads[i]
        reach = (piece.filter[i] - 1) * piece.dilations[i] + 1
        start, end = outputs // 2 * stride, (outputs // 2 - 1) * stride + reach
        if outputs > 1 and left < min(start, end) and max(start + 1, end) <= left + piece.input[i]:

            def at(lengths: tuple[int, ...], new: int, i: int = i) -> tuple[int, ...]:
                return (*lengths[:i], new, *lengths[i + 1 :])

            rest = piece.input[i] - (start - left)
            return (
                replace(
                    piece, input=at(piece.input, end - left), right_pads=at(piece.right_pads, 0)
                ),
                replace(piece, input=at(piece.input, rest), left_pads=at(piece.left_pads, 0)),
            )
    return None


@lru_cache(maxsize=64)
def pieces(problem: Conv) -> tuple[Conv, ...] | None:
    """What the large-tensor op cuts one launch's images into. None if it gives up."""
    waiting, done, cuts = [replace(problem, N=images_at_once(problem))], [], 0
    for piece in waiting:
        if max(_spans(piece)) <= TWO_GIB:
            done.append(piece)
        elif (cuts := cuts + 1) <= MOST_CUTS and (halves := _halves(piece)):
            waiting += halves
        else:
            return None
    return tuple(done)
