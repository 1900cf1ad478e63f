"""The rules that CK's grouped forward convolutions share.

CK computes each group as a GEMM: M runs over the output pixels, N over the output channels, and K
over filter taps x input channels.
"""

from cktune.solver.family import Signature
from cktune.solver.problem import DTYPE_BYTES, Conv
from cktune.solver.rules import Complaint, Kind, RuleBook

TWO_GIB = 2**31
_TRANSFORM = "transform_conv_fwd_to_gemm.hpp"


def add_problem_rules(rules: RuleBook, m_and_n: tuple[str, str], gridwise: str) -> None:
    """`m_and_n` names the parameters that hold the tile's M and N."""

    @rules.add(Kind.PROBLEM, "signature", ("signature", "problem"))
    def _(signature: Signature, problem: Conv) -> Complaint:
        """The instance has the problem's type, dimensions, layout and epilogue."""
        wanted = Signature.of(problem)
        differences = [
            f"its {name} is {getattr(signature, name)}, the problem's is {getattr(wanted, name)}"
            for name in ("dtype", "ndim", "layout", "elementwise")
            if getattr(signature, name) != getattr(wanted, name)
        ]
        return bool(differences) and "the instance is for other problems: " + "; ".join(differences)

    @rules.add(Kind.PROBLEM, "specialization", ("signature", "problem"), _TRANSFORM)
    def _(signature: Signature, problem: Conv) -> Complaint:
        """A specialisation hard-codes the filter, stride or padding that it is named for."""
        best = Signature.of(problem).specialization
        fits = {
            "Filter1x1Stride1Pad0": best == "Filter1x1Stride1Pad0",
            "Filter1x1Pad0": best != "Default",
            "Filter3x3": set(problem.filter) == {3},
        }.get(signature.specialization, True)
        return not fits and f"{signature.specialization} does not describe {problem}"

    for axis, name in enumerate(m_and_n):
        _add_whole_tiles(rules, axis, name, gridwise)

    @rules.add(Kind.PROBLEM, "offsets-fit-32-bits", (m_and_n[0], "problem"), gridwise)
    def _(tile_m: int, problem: Conv) -> Complaint:
        """Byte offsets are 32 bits, and the top bit marks a store to drop. So each tensor, and
        the output with its padded rows, is at most 2 GiB."""
        image, weight, _ = problem.tensor_bytes
        row = problem.G * problem.K * DTYPE_BYTES[problem.dtype]
        output = -(-problem.gemm.m // tile_m) * tile_m * row
        size, name = max((image, "input"), (weight, "weight"), (output, "padded output"))
        return size > TWO_GIB and f"the {name} is {size:,} bytes, more than 2 GiB; split the batch"


def _add_whole_tiles(rules: RuleBook, axis: int, name: str, source: str) -> None:
    letter = "MN"[axis]

    @rules.add(
        Kind.PROBLEM, f"whole-tiles-{letter.lower()}", (name, "signature", "problem"), source
    )
    def _(tile: int, signature: Signature, problem: Conv) -> Complaint:
        """A GEMM dimension that the GemmSpecialization does not pad is a whole number of tiles."""
        length = problem.gemm[axis]
        return (letter not in signature.padding and length % tile != 0) and (
            f"{letter} is not padded, and the GEMM's {letter}={length} "
            f"is no multiple of {name}={tile}"
        )
