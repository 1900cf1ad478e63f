"""What every device op asks of a problem, and of a launch."""

from collections.abc import Iterator
from math import gcd

from cktune.solver.model.family import Instance
from cktune.solver.model.problem import Mnk, Problem
from cktune.solver.model.rules import Complaint, Derived, Kind, RuleBook, derived
from cktune.solver.model.signature import Signature
from cktune.solver.model.tensor import DTYPE_BYTES

TWO_GIB = 2**31
LAUNCH_BOUND = 256
VECTOR_LENGTHS = (1, 2, 4, 8, 16)  # that CK's buffer loads and stores are written for
WIDEST_ACCESS = 16  # bytes, in one instruction


@derived("problem")
def lengths(problem: Problem) -> Mnk:
    return problem.gemm


def rounded_up(length: int, unit: int) -> int:
    return -(-length // unit) * unit


def widest_vector(operand: int, run: int, problem: Problem) -> int:
    """The longest aligned vector of A (0), B (1) or C (2) that divides `run`, and that one
    instruction moves."""
    return gcd(run, problem.alignment[operand], WIDEST_ACCESS // DTYPE_BYTES[problem.dtype])


def load_cost(operand: int, problem: Problem) -> int:
    """In instructions. A load of an image also finds its pixel and filter tap, and tests the
    padding."""
    return 24 if problem.signature.is_image(operand) else 6


def add_launch_bound(rules: RuleBook) -> None:
    @rules.add(Kind.TARGET, "launch-bound", ["BlockSize"], "ck.hpp")
    def _(block: int) -> Complaint:
        """CK compiles the kernel with a launch bound of 256 threads. A larger block compiles, and
        then fails to launch."""
        return block > LAUNCH_BOUND and (
            f"BlockSize is {block}, above CK's launch bound of {LAUNCH_BOUND} threads"
        )


def add_signature_rule(rules: RuleBook) -> None:
    @rules.add(Kind.PROBLEM, "signature", ("signature", "problem"))
    def _(signature: Signature, problem: Problem) -> Complaint:
        """The instance has the problem's type, dimensions, layout and epilogue."""
        wanted = problem.signature
        differences = [
            f"its {name} is {getattr(signature, name)}, the problem's is {getattr(wanted, name)}"
            for name in ("dtype", "ndim", "layout", "elementwise")
            if getattr(signature, name) != getattr(wanted, name)
        ]
        return bool(differences) and "the instance is for other problems: " + "; ".join(differences)


def add_whole_tiles(rules: RuleBook, letter: str, source: str, gemm: Derived = lengths) -> None:
    name, axis = f"{letter}PerBlock", "MNK".index(letter)

    @rules.add(Kind.PROBLEM, f"whole-tiles-{letter.lower()}", (name, "signature", gemm), source)
    def _(tile: int, signature: Signature, whole: Mnk) -> Complaint:
        """A GEMM dimension that the GemmSpecialization does not pad is a whole number of tiles."""
        return (letter not in signature.padding and whole[axis] % tile != 0) and (
            f"{letter} is not padded, and the GEMM's {letter}={whole[axis]} "
            f"is no multiple of {name}={tile}"
        )


def unpadded_multiples(instance: Instance, excused: str = "") -> Iterator[tuple[str, int]]:
    names = instance.signature.length_names
    for letter, name, tile in zip("MNK", names, instance.tile, strict=True):
        if letter not in instance.signature.padding + excused:
            yield name, tile
